"""A trained model: scoring tables with it, and saving it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..events.arrow.batch import Batch
from ..events.arrow.column_pointers import EVERY_ROW
from ..events.arrow.layout import Layout
from ..events.arrow.tables import table_of
from ..events.errors import Unreadable
from ..events.files import replacing
from ..events.formats import sources
from ..events.formats.dialect import Dialect
from ..events.kernels.jit import Array
from ..events.kernels.threads import spread, thread_count
from . import file
from .basis import Basis
from .classes import Label
from .features import Features
from .inputs import Inputs, Reads
from .kinds.registry import SCORERS
from .outputs import ClassOutputs, NumberOutputs
from .pipeline import Pipeline
from .profile import Profile
from .scorer import EXACT, Band

#: The least work, in nanoseconds, that is worth handing to another thread.
_TASK = 1_000_000


class Model:
    """Get one from `train`, `load_model`, `from_sklearn` or `from_onnx`."""

    def __init__(
        self, reads: Reads, pipeline: Pipeline, classes: Sequence[Label] = (), positive: int | None = None
    ) -> None:
        self.reads = reads
        self.pipeline = pipeline
        self.classes = list(classes)
        self.positive = positive
        self.features = pipeline.features
        self.scorer = pipeline.scorer
        self.hints = reads.hints
        #: Its options, its features and its validation figures.
        self.card: Mapping[str, Any] = self.essentials()
        #: The curves of its report, and how its training events were spread. An imported model has neither.
        self.study: Mapping[str, Any] = {}
        self.profile: Profile | None = None
        self.outputs = ClassOutputs(self.classes, positive) if classes else NumberOutputs(self.scorer.fields)
        self.bind: Callable[[Layout], Inputs] = lru_cache(maxsize=32)(partial(Inputs, reads))
        self._costs: dict[Band, float] = {}

    def __repr__(self) -> str:
        return f"<eventsieve {self.scorer.kind} model of {len(self.reads.features)} features>"

    def essentials(self) -> dict[str, Any]:
        """The part of the card that others rely on, from the model itself."""
        return {"kind": self.scorer.kind} | self.reads.model_dump()

    def score(self, events: sources.Source, **dialect: Any) -> pa.Table:
        """A row of outputs for each event, in order; nulls for one that cannot be scored.

        `delimiter`, `decimal` and `header` describe a text file.
        """
        return table_of(list(self.score_batches(events, **dialect)))

    def score_batches(
        self, events: sources.Source, progress: sources.Progress | None = None, **dialect: Any
    ) -> Iterator[pa.RecordBatch]:
        """Like `score`, a batch at a time."""
        batches = sources.batches(events, self.hints.using(Dialect.of(**dialect)) if dialect else self.hints, progress)
        return (self.score_batch(part).arrow for batch in batches for part in batch.slices())

    def score_batch(self, batch: Batch) -> Batch:
        return self.outputs.batch(self.raw_scores(batch))

    def cost(self, band: Band = EXACT) -> float:
        """Get ready to score in a band, and estimate the nanoseconds an event takes."""
        if band not in self._costs:
            self._costs[band] = self.pipeline.prepare(band) + 30 * len(self.reads.categories)
        return self._costs[band]

    def raw_scores(
        self, batch: Batch, rows: Array | None = None, band: Band = EXACT, room: Array | None = None
    ) -> Array:
        """What `Scorer.score_into` gives for some rows of a batch, computed on the thread pool if that pays.

        A model that gives one number for an event writes to `room`, if it is given that.
        """
        inputs = self.bind(batch.layout)
        count = batch.rows if rows is None else len(rows)
        out = room[:, None] if room is not None and self.outputs.width == 1 else self.outputs.empty(count)
        pipeline = self.pipeline
        if not count:
            return out
        pointers, listed, _held = inputs.pointers(batch, rows)
        tasks = min(int(count * self.cost(band) / _TASK), 8 * thread_count())
        if tasks <= 1 or thread_count() == 1:
            pipeline.score_into(pointers, listed, 0, band, out)
        else:
            step = -(-count // tasks)

            def score_part(at: int) -> None:
                pipeline.score_into(pointers, listed, at, band, out[at : at + step])

            spread(score_part, range(0, count, step))
        if self.scorer.task == "regression":
            target = None
            if inputs.target:
                (target,), _held = inputs.target.pointers(batch)
            self.scorer.compare(target, EVERY_ROW if rows is None else rows, out)
        return out

    def _values(self, batch: Batch, rows: Array) -> Array:
        pointers, listed, _held = self.bind(batch.layout).pointers(batch, rows)
        return self.pipeline.values(pointers, listed, len(rows))

    def causes(self, batch: Batch, rows: Array) -> Array:
        """Why it cannot score some events, as an array of texts."""
        sizes = self.pipeline.sizes(self._values(batch, rows))
        faults = dict.fromkeys(self.reads.numbers, "is infinite or absurdly large")
        gap = "is null, NaN or declared missing" if self.card.get("missing") else "is null or NaN"
        other = "is infinite, absurdly large or in a list of the wrong length"
        texts = [[f'column "{name}" {fault}' for fault in (faults.get(name, other), gap)] for name in self.reads.names]
        causes: Array = np.array(texts, object)[sizes.argmax(0), np.isnan(sizes).any(0).astype(int)]  # NaN comes first.
        if self.scorer.task == "regression":
            target = f'its target "{self.reads.target}" is absent, null or absurd' if self.reads.target else None
            causes[~np.isnan(self.raw_scores(batch, rows)[:, 1])] = target or "it was imported without a target"
        return causes

    def bins(self, batch: Batch, rows: Array) -> Array:
        """For each name of the profile, the bins of some events."""
        if self.profile is None:
            raise ValueError("an imported model has no profile")
        scores = self.outputs.numbers(self.raw_scores(batch, rows), "score")
        return self.profile.bins(np.vstack([self._values(batch, rows), scores]))

    def explain(self, batch: Batch) -> dict[str, Any]:
        """The outputs for the first event, with each feature's part in them, or its nearest training events."""
        first = np.zeros(1, np.int64)
        (outputs,) = self.outputs.batch(self.raw_scores(batch, first)).arrow.to_pylist()
        scored = any(value is not None for value in outputs.values())
        details = self.pipeline.explain(self._values(batch, first)) if scored else {}
        for neighbour in details.get("neighbours", ()) if self.classes else ():
            neighbour["label"] = self.classes[neighbour["label"]]
        return dict(outputs) | details

    def _header(self) -> dict[str, Any]:
        reads = self.reads.model_dump()
        return {"kind": self.scorer.kind, "reads": reads, "classes": self.classes, "positive": self.positive}

    @cached_property
    def digest(self) -> str:
        """A hash of everything that its scores depend on."""
        digest = xxhash.xxh3_128(repr(self._header()).encode())
        for array in self.pipeline.arrays().values():
            digest.update(np.ascontiguousarray(array, None if array.dtype == np.uint8 else float).tobytes())
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        arrays = self.pipeline.arrays() | (self.profile.arrays() if self.profile else {})
        return file.dump(self._header() | {"card": dict(self.card), "study": dict(self.study)}, arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as sink:
            sink.write(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        with file.checking():
            header, arrays = file.parse(data)
            if header.kind not in SCORERS:
                raise Unreadable(f'this eventsieve has no models of kind "{header.kind}"; upgrade it')
            model = cls(header.reads, _pipeline(header, arrays), header.classes, header.positive)
            model.card = header.card | model.essentials()
            model.study = header.study
            if "profile_edges" in arrays:
                model.profile = Profile.restore([*header.reads.names, "score"], len(header.classes) or 1, arrays)
            return model


def _pipeline(header: file.Header, arrays: dict[str, Array]) -> Pipeline:
    names = header.reads.names
    centre, residue, scale = (arrays[name].astype(np.float64) for name in ("centre", "residue", "scale"))
    if not centre.shape == residue.shape == scale.shape == (len(names),):
        raise ValueError("its scaling does not match its features")
    features = Features(names, centre, residue, scale)
    basis = Basis.restore(header.reads, arrays) if "basis_degree" in arrays else None
    scorer = SCORERS[header.kind].restore(basis.features if basis else features, len(header.classes), arrays)
    if bool(scorer.fields) == bool(header.classes):
        raise ValueError("its classes do not match its kind")
    return Pipeline(features, basis, scorer)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote."""
    return Model.from_bytes(Path(path).read_bytes())
