"""A trained model: scoring tables with it, and saving it."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from ..events import sources
from ..events.batch import Batch
from ..events.errors import Unreadable
from ..events.files import replacing
from ..events.jit import Array
from ..events.layout import Layout
from ..events.tables import table_of
from ..events.threads import spread, thread_count
from . import file
from .features import Features, Inputs, feature_hints
from .knn import Knn
from .logistic import Logistic
from .outputs import Label, Outputs
from .scorer import EXACT, Band, Scorer

_KINDS: dict[str, type[Scorer]] = {"logistic": Logistic, "knn": Knn}
#: The least work, in nanoseconds, that is worth handing to another thread.
_TASK = 1_000_000


class Model:
    """Get one from `train` or `load_model`."""

    def __init__(
        self, features: Features, scorer: Scorer, classes: list[Label], positive: int | None, card: Mapping[str, Any]
    ) -> None:
        self.features, self.scorer, self.classes, self.positive = features, scorer, classes, positive
        #: The options it was trained with, its features and its validation figures.
        self.card = card
        self.hints = feature_hints(features.names, features.formulas)
        self.outputs = Outputs(classes, positive)
        bind = partial(Inputs, names=features.names, formulas=features.formulas)
        self.bind: Callable[[Layout], Inputs] = lru_cache(maxsize=32)(bind)
        self._costs: dict[Band, float] = {}

    def __repr__(self) -> str:
        return f"<eventsieve {self.scorer.kind} model of {len(self.features.names)} features>"

    def score(self, events: sources.Source) -> pa.Table:
        """A row of outputs for each event, in order; nulls for one that cannot be scored."""
        return table_of(list(self.score_batches(events)))

    def score_batches(
        self, events: sources.Source, progress: sources.Progress | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Like `score`, a batch at a time."""
        batches = sources.batches(events, self.hints, progress)
        return (self.score_batch(part).arrow for batch in batches for part in batch.slices())

    def score_batch(self, batch: Batch) -> Batch:
        return self.outputs.batch(self.shares(batch))

    def cost(self, band: Band = EXACT) -> float:
        """Get ready to score in a band, and estimate the nanoseconds an event takes."""
        if band not in self._costs:
            self._costs[band] = self.scorer.prepare(band)
        return self._costs[band]

    def shares(self, batch: Batch, rows: Array | None = None, band: Band = EXACT) -> Array:
        """What `Scorer.shares` gives for some rows of a batch, computed on the thread pool if that pays."""
        inputs, count = self.bind(batch.layout), batch.rows if rows is None else len(rows)
        out = np.empty((count, 1 if len(self.classes) == 2 else len(self.classes)))
        if not count:
            return out
        slots, listed, _held = inputs.slots(batch, rows)
        tasks = min(int(count * self.cost(band) / _TASK), 8 * thread_count())
        if tasks <= 1 or thread_count() == 1:
            self.scorer.shares(slots, listed, 0, band, out)
        else:
            step = -(-count // tasks)
            spread(lambda at: self.scorer.shares(slots, listed, at, band, out[at : at + step]), range(0, count, step))
        return out

    def centred(self, batch: Batch, rows: Array) -> Array:
        """The unscaled features of some events, a row for each feature."""
        slots, listed, _held = self.bind(batch.layout).slots(batch, rows)
        return self.features.centred(slots, listed, 0, len(rows))

    def explain(self, batch: Batch) -> dict[str, Any]:
        """The outputs for the first event, with each feature's part in its logit, or its nearest training events."""
        first = np.zeros(1, np.int64)
        (outputs,) = self.outputs.batch(self.shares(batch, first)).arrow.to_pylist()
        details = {} if outputs["score"] is None else self.scorer.explain(self.centred(batch, first)[:, 0])
        for neighbour in details.get("neighbours", ()):
            neighbour["label"] = self.classes[neighbour["label"]]
        return dict(outputs) | details

    def _contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        features = self.features
        facts = {
            "kind": self.scorer.kind,
            "features": features.names,
            "formulas": list(features.formulas),
            "classes": self.classes,
            "positive": self.positive,
        }
        arrays = {"centre": features.centre, "residue": features.residue, "scale": features.scale}
        return facts, arrays | self.scorer.arrays()

    @cached_property
    def digest(self) -> str:
        """A hash of everything that its scores depend on."""
        facts, arrays = self._contents()
        digest = xxhash.xxh3_128(repr(facts).encode())
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        facts, arrays = self._contents()
        return file.dump(facts | {"card": dict(self.card)}, arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as sink:
            sink.write(self.to_bytes())

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        with file.checking():
            facts, arrays = file.parse(data)
            centre, residue, scale = (arrays[name].astype(np.float64) for name in ("centre", "residue", "scale"))
            if not centre.shape == residue.shape == scale.shape == (len(facts.features),):
                raise ValueError("its scaling does not match its features")
            if facts.kind not in _KINDS:
                raise Unreadable(f'this eventsieve has no models of kind "{facts.kind}"; upgrade it')
            features = Features(facts.features, centre, residue, scale, facts.formulas)
            scorer = _KINDS[facts.kind].restore(features, len(facts.classes), arrays)
            return cls(features, scorer, list(facts.classes), facts.positive, facts.card)


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a file that `Model.save` wrote."""
    return Model.from_bytes(Path(path).read_bytes())
