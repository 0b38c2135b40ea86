"""What expressions compute: a value, or a list of them, for each of some events."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import flags, wrap
from ..arrow.batch import Batch
from ..errors import TooLarge
from ..kernels.jit import Array, kernel

# Truth values in this order make `and` a minimum, `or` a maximum and `not` a reflection.
FALSE, UNKNOWN, TRUE = 0, 1, 2
_MAX_TEXT = 1 << 28

#: Ascending row numbers, at least one; None for the whole batch.
Rows = Array | None


class Kind(enum.Enum):
    TRUTH = "a condition"  # uint8
    FLOAT = "a number"  # float64, with NaN for unknown; it holds integers of up to 32 bits exactly
    INTEGER = "an integer"  # int64 or uint64
    TEXT = "text"  # an Arrow array, with null for unknown


class Values(NamedTuple):
    """A value is unknown if its input is null or NaN. It is absent if it is an element that is not there.

    An absent value is also unknown, except for a condition, which is then false.
    """

    data: Any
    #: Where an INTEGER is unknown.
    missing: Array | None = None
    absent: Array | None = None
    #: For lists: where each event's elements start in `data`, from 0, and where the last ends.
    offsets: Array | None = None

    def unknown(self) -> Array:
        if not isinstance(self.data, np.ndarray):
            return flags(self.data.is_null())
        if self.data.dtype == np.uint8:
            return np.asarray(self.data == UNKNOWN)
        if self.data.dtype.kind == "f":
            return np.asarray(np.isnan(self.data))
        return np.zeros(len(self.data), bool) if self.missing is None else self.missing

    def elements(self, places: Array, offsets: Array | None = None) -> "Values":
        """Some entries of `data`, as the lists that `offsets` describes."""
        data = self.data.take(places, 0) if isinstance(self.data, np.ndarray) else _texts_at(self.data, places)
        missing, absent = (None if mask is None else mask.take(places) for mask in (self.missing, self.absent))
        return Values(data, missing, absent, offsets)

    def never_empty(self) -> "Values":
        """Something that has an entry 0 to take, in place of elements that will then be spoiled."""
        if len(self.data):
            return self
        return Values(
            np.zeros(1, self.data.dtype) if isinstance(self.data, np.ndarray) else pa.nulls(1, self.data.type)
        )

    def of_rows(self, rows: Array) -> "Values":
        if self.offsets is None:
            return self.elements(rows)
        offsets, places = np.empty(len(rows) + 1, np.int64), np.empty(len(self.data), np.int64)
        return self.elements(places[: _spans(self.offsets, rows, offsets, places)], offsets)

    def spoiled(self, unknown: Array | None, absent: Array | None = None) -> "Values":
        """The same, but unknown or absent where those masks say."""
        gone, data, missing = either(unknown, absent), self.data, self.missing
        if gone is None:
            return self
        if not isinstance(data, np.ndarray):
            data = data.take(wrap(np.arange(len(data)), ~gone))
        elif data.dtype == np.uint8:
            data = np.where(gone, np.uint8(UNKNOWN), data)
            data[absent if absent is not None else []] = FALSE
        elif data.dtype.kind == "f":
            data = np.where(gone, np.nan, data)
        else:
            missing = either(missing, gone)
        before = self.absent if unknown is None or self.absent is None else self.absent & ~unknown
        return Values(data, missing, either(before, absent), self.offsets)


def _texts_at(texts: pa.Array, places: Array) -> pa.Array:
    """A text is copied for each element of a list that it meets, and for each pair."""
    indices = wrap(places)
    if len(places) * texts.get_total_buffer_size() > _MAX_TEXT:
        size = pc.sum(pc.binary_length(texts).take(indices)).as_py() or 0
        if size > max(_MAX_TEXT, texts.get_total_buffer_size()):
            raise TooLarge(f"an expression repeats text to more than {_MAX_TEXT:,} bytes; send smaller batches")
    return texts.take(indices)


def either(first: Array | None, second: Array | None) -> Array | None:
    return second if first is None else first if second is None else first | second


def owners(offsets: Array) -> Array:
    """The event of each element."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


@kernel
def _spans(source: Array, rows: Array, offsets: Array, places: Array) -> int:
    total = offsets[0] = 0
    for i, row in enumerate(rows):
        for place in range(source[row], source[row + 1]):
            places[total] = place
            total += 1
        offsets[i + 1] = total
    return total


def uneven(operands: Sequence[Values]) -> Array | None:
    """The events whose lists differ in length, if there are any."""
    first, *others = [operand.offsets for operand in operands if operand.offsets is not None] or [np.empty(0)]
    differing = [
        np.diff(offsets) != np.diff(first) for offsets in others if offsets is not first and (offsets != first).any()
    ]
    return np.logical_or.reduce(differing) if differing else None


def _evened(operands: Sequence[Values], events: Array) -> list[Values]:
    """The operands with some events' lists all as long as the longest, and unknown throughout."""
    sizes = np.max([np.diff(operand.offsets) for operand in operands if operand.offsets is not None], 0)
    offsets = np.append(0, sizes.cumsum())
    owner = owners(offsets)
    inside, spoilt = np.arange(offsets[-1]) - offsets[owner], events[owner]
    return [
        each
        if each.offsets is None
        else each.never_empty().elements((each.offsets[owner] + inside) * ~spoilt, offsets).spoiled(spoilt)
        for each in operands
    ]


def aligned(operands: Sequence[Values]) -> tuple[Sequence[Values], Array | None, Array | None]:
    """Operands made alike in shape, with where any is absent and their common offsets."""
    if operands[0].offsets is not operands[-1].offsets or len(operands) > 2:
        events = uneven(operands)
        operands = operands if events is None else _evened(operands, events)
    offsets, absent = next((operand.offsets for operand in operands if operand.offsets is not None), None), None
    if offsets is not None and any(operand.offsets is None for operand in operands):
        spread = owners(offsets)
        operands = [each.elements(spread, offsets) if each.offsets is None else each for each in operands]
    for operand in operands:
        absent = either(absent, operand.absent)
    return operands, absent, offsets


def joined(parts: Sequence[Values]) -> Values:
    """The events of several, one after another."""

    def mask(masks: list[Array | None]) -> Array | None:
        filled = [
            np.zeros(len(part.data), bool) if each is None else each for part, each in zip(parts, masks, strict=True)
        ]
        return None if all(each is None for each in masks) else np.concatenate(filled)

    data = (np.concatenate if isinstance(parts[0].data, np.ndarray) else pa.concat_arrays)(
        [part.data for part in parts]
    )
    sizes = [np.diff(part.offsets) for part in parts if part.offsets is not None]
    offsets = np.append(0, np.concatenate(sizes).cumsum()) if sizes else None
    return Values(data, mask([part.missing for part in parts]), mask([part.absent for part in parts]), offsets)


class Frame:
    """A batch under evaluation, and what has been computed for it so far."""

    __slots__ = ("batch", "memory")

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.memory: dict[object, Any] = {}

    def count(self, rows: Rows) -> int:
        return self.batch.rows if rows is None else len(rows)

    def once(self, key: object, rows: Rows, compute: Callable[["Frame", Rows], Values]) -> Values:
        """The result of `compute`, which runs only on the rows that have not been asked for before."""
        if key not in self.memory:
            values = compute(self, rows)
            self.memory[key] = values, rows
            return values
        values, done = cast(tuple[Values, Rows], self.memory[key])
        if done is rows:
            return values
        if done is None:
            return values if rows is None else values.of_rows(rows)
        place = np.full(self.batch.rows, -1)
        place[done] = np.arange(len(done))
        todo = np.flatnonzero(place < 0) if rows is None else rows[place[rows] < 0]
        if len(todo):
            place[todo] = len(done) + np.arange(len(todo))
            values, done = joined([values, compute(self, todo)]), np.append(done, todo)
            self.memory[key] = values, done
        if rows is None:
            values = values.of_rows(place)
            self.memory[key] = values, None
        return values if rows is None else values.of_rows(place[rows])
