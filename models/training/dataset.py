"""A table as arrays to fit: features, labels, weights, and what splits go by."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import is_text
from ...events.arrow.batch import Batch
from ...events.arrow.column_pointers import CODE, EVERY_ROW, INT64, UINT64, load_floats, load_words
from ...events.arrow.columns import Numbers
from ...events.errors import Invalid
from ...events.expressions.times import parse_times
from ...events.kernels.jit import Array
from ..classes import Label
from ..features import Features
from ..inputs import Inputs, Reads
from ..kinds.registry import names_for
from ..options import AUTO, Options
from .choosing import choose_features, column_of
from .labels import ClassCodes, is_continuous, labels_of

#: Squares of larger values, summed over many events, would overflow.
_LARGEST = 1e140


@dataclass(frozen=True)
class Dataset:
    options: Options
    reads: Reads
    #: The columns that are not features, each with the reason.
    left_out: dict[str, str]
    #: With a scale of 1.
    features: Features
    #: A block of all events: centred, with NaN for each gap.
    points: Array
    #: As in `Steps`.
    sentinels: Array
    gaps: Array
    #: Each event's class; 0 where there are none.
    labels: Array
    classes: list[Label]
    positive: int | None
    targets: Array | None
    #: As given, so some may be negative; with a mean size of 1.
    weights: Array
    #: For each event, the number of its group, or of its time in order.
    keys: Array | None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def numbers(self) -> int:
        """How many of the inputs, which come first, are not categories."""
        return len(self.points) - len(self.reads.categories)

    @property
    def classifying(self) -> bool:
        return self.options.task == "classification"

    @property
    def outputs(self) -> int:
        """The probabilities that a classifier gives for each event: of two classes, only the positive one's."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def groups(self, rows: Array) -> Array | None:
        return self.keys[rows] if self.options.group and self.keys is not None else None

    def usable(self, rows: Array) -> Array:
        """The events among `rows` that a fit learns from."""
        return rows if self.options.weight is None else rows[self.fit_weights[rows] > 0]

    def random(self, purpose: int) -> np.random.Generator:
        """A stream of its own, because a simulation may have drawn these labels from the seed's plain stream."""
        return np.random.default_rng([0x5EED, self.options.seed, purpose])

    @cached_property
    def draws(self) -> Array:
        """A random number for each event, to draw samples by."""
        return self.random(1).random(len(self), np.float32)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.labels)

    @cached_property
    def fit_weights(self) -> Array:
        """Zero in place of a negative weight, balanced if that was asked for, and with a mean of 1 where not zero."""
        if self.options.weight is None and not self.options.balance:
            return self.weights
        weights = np.maximum(self.weights, 0)
        if self.options.balance:
            weights /= np.bincount(self.labels, weights)[self.labels]
        return weights * (np.count_nonzero(weights) / weights.sum())  # type: ignore[no-any-return]

    @classmethod
    def of(cls, table: pa.Table, options: Options) -> "Dataset":
        if not table.num_rows:
            raise Invalid("there are no events to train on")
        table, reads, left_out = choose_features(table, Batch.of(table.to_batches()[0]).layout, options)
        if options.kind == AUTO and options.positive is None and is_continuous(column_of(table, options.label or "")):
            options = Options.of(**options.model_dump() | {"kind": names_for("regression")[0]})
        labels = ClassCodes(np.zeros(table.num_rows, np.int32), [], None)
        targets = None
        if options.label and options.task == "regression":
            targets = _numbers(table, options.label, "target")
            reads = Reads.model_validate(reads.model_dump() | {"target": options.label})
        elif options.label:
            labels = labels_of(column_of(table, options.label), options)
        features, points = _centred(table, reads)
        numbers = len(points) - len(reads.categories)
        sentinels = _sentinels(options.missing, features)[:, :numbers]
        gaps = np.flatnonzero([_mark(reads.names[j], points[j], sentinels[:, j]) for j in range(numbers)])
        key = options.group or options.time
        keys = _keys(table, key, ordered=options.group is None) if key else None
        weights = _weights(table, options.weight, labels)
        return cls(options, reads, left_out, features, points, sentinels, gaps, *labels, targets, weights, keys)


def _centred(table: pa.Table, reads: Reads) -> tuple[Features, Array]:
    """The features, each centred on a middle one of its first values, and their block."""
    features = Features.about_zero(reads.names)
    points = np.empty((len(reads.names), table.num_rows))
    at = 0
    batches = [Batch.of(batch) for batch in table.to_batches() if batch.num_rows]
    inputs = Inputs(reads, batches[0].layout)
    uncentred = set(range(len(points) - len(reads.categories)))
    for part in (part for batch in batches for part in batch.slices()):
        pointers, _, _held = inputs.pointers(part, None)
        for j, pointer in enumerate(pointers):
            values = points[j, at : at + part.rows]
            centre = _middle(pointer, values) if j in uncentred else None
            if centre:
                features.centre[j], features.residue[j] = centre
                uncentred.remove(j)
            load_floats(pointer, EVERY_ROW, 0, features.centre[j], features.residue[j], values)
        at += part.rows
    return features, points


def _middle(pointer: Array, values: Array) -> tuple[float, float] | None:
    """As a float and a residue; None if there are only gaps. `values` is scratch space for the column."""
    load_floats(pointer, EVERY_ROW, 0, 0.0, 0.0, values)
    (usable,) = (np.abs(values) < 1e30).nonzero()
    if not len(usable):
        return None
    rows = usable[:: 1 + len(usable) // 2000].copy()
    exact = values[rows]
    if pointer[CODE] in (INT64, UINT64):
        exact = np.empty(len(rows), np.int64)
        load_words(pointer, rows, exact, np.empty(len(rows), bool))
        exact = exact.view(np.uint64 if pointer[CODE] == UINT64 else np.int64)
    middle = np.sort(exact)[len(exact) // 2].item()
    return float(middle), float(middle - int(float(middle))) if isinstance(middle, int) else 0.0


@np.errstate(over="ignore")
def _sentinels(missing: list[float], features: Features) -> Array:
    """A float32 column holds a sentinel rounded."""
    values = np.unique([*missing, *np.array(missing, np.float32)])
    return (values[np.isfinite(values), None] - features.centre) - features.residue  # type: ignore[no-any-return]


@np.errstate(over="ignore", invalid="ignore")
def _mark(name: str, values: Array, sentinels: Array) -> bool:
    """Turn sentinels into NaN, and say whether there are gaps."""
    for sentinel in sentinels:
        values[values == sentinel] = np.nan
    if values @ values < _LARGEST**2:
        return False
    bad = np.flatnonzero(np.abs(values) >= _LARGEST)
    if len(bad):
        raise Invalid(
            f'column "{name}" is infinite or absurdly large in {len(bad):,} of the events, first in row '
            f"{bad[0] + 1:,}; make those null, or exclude the column"
        )
    return bool(np.isnan(values).any())


def _numbers(table: pa.Table, name: str, role: str) -> Array:
    batch = Batch.of(pa.record_batch([column_of(table, name)], [name]))
    (pointer,), _held = Numbers(batch.layout, [name]).pointers(batch)
    values = np.empty(batch.rows)
    load_floats(pointer, EVERY_ROW, 0, 0.0, 0.0, values)
    bad = np.flatnonzero(~(np.abs(values) < 1e30))
    if len(bad):
        raise Invalid(
            f'the {role} "{name}" is null, NaN or absurdly large in {len(bad):,} of the events, first in row '
            f"{bad[0] + 1:,}; drop those"
        )
    return values


def _weights(table: pa.Table, name: str | None, labels: ClassCodes) -> Array:
    if name is None:
        return np.ones(table.num_rows)
    weights = _numbers(table, name, "weight")
    totals = np.bincount(labels.codes, weights)
    if totals.min() <= 0:
        whose = f' of class "{labels.classes[totals.argmin()]}"' if labels.classes else ""
        raise Invalid(f'the weights{whose} in "{name}" add up to {totals.min():g}; the sum must be positive')
    return weights / np.abs(weights).mean()  # type: ignore[no-any-return]


def _keys(table: pa.Table, name: str, ordered: bool) -> Array:
    column = column_of(table, name)
    gaps = column.is_null(nan_is_null=True).true_count
    if gaps:
        raise Invalid(f'column "{name}" is missing in {gaps:,} of the events, so they have no fold; drop those')
    if ordered and is_text(column.type):
        column = _times(name, column)
    try:
        return np.asarray(pc.rank(column, tiebreaker="dense"), np.int64) - 1
    except pa.ArrowException:
        raise Invalid(f'column "{name}" holds {column.type}, which events cannot be split by') from None


def _times(name: str, texts: pa.Array) -> pa.Array:
    times = parse_times(texts)
    if times.null_count:
        odd = texts.filter(times.is_null())[0].as_py()
        raise Invalid(f'the time "{name}" holds text such as {odd!r:.40}; write times as 2027-01-31T12:00:00')
    return times.cast(pa.int64())
