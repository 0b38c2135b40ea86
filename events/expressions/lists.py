"""Nodes that take lists apart: masks, indexing, pairs and reductions."""

from typing import cast

import numpy as np

from ..errors import TooLarge
from ..kernels.jit import Array, inline, kernel
from .nodes import Node
from .values import FALSE, TRUE, UNKNOWN, Frame, Kind, Rows, Values, aligned, owners

_MAX_PAIRS = 1 << 27
_COUNT, _SUM, _MEAN, _MIN, _MAX, _ANY, _ALL = range(7)
_REDUCTIONS = {"count": _COUNT, "sum": _SUM, "mean": _MEAN, "min": _MIN, "max": _MAX, "any": _ANY, "all": _ALL}
_NONE_ABSENT = np.empty(0, bool)


class _OfList(Node):
    def __init__(self, operand: Node, *others: Node) -> None:
        self.operands = (operand, *others)
        self.costly |= any(each.costly for each in self.operands)
        self.like(operand)

    def lists(self, frame: Frame, rows: Rows) -> tuple[Values, Array]:
        values = self.operands[0].evaluate(frame, rows)
        if values.offsets is None:  # A column of nulls, each of which is an empty list.
            values = values.elements(np.empty(0, np.int64), np.zeros(len(values.data) + 1, np.int64))
        return values, values.offsets  # type: ignore[return-value]


class Masked(_OfList):
    """The elements for which a condition holds. If it is unknown for one of an event's, all of them are unknown."""

    is_list = True

    def __init__(self, operand: Node, mask: Node) -> None:
        super().__init__(operand, mask)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values, _ = self.lists(frame, rows)
        if not self.operands[0].is_list:
            return values
        (values, mask), _, common = aligned([values, self.operands[1].evaluate(frame, rows)])
        source = cast(Array, common)
        offsets, places = np.empty(len(source), np.int64), np.empty(len(mask.data) + 1, np.int64)
        undecided = _choose(mask.data, source, offsets, places)
        chosen = values.elements(places[: offsets[-1]], offsets)
        if not undecided:
            return chosen
        return chosen.spoiled(np.isin(owners(offsets), owners(source)[mask.data == UNKNOWN]))


@kernel
def _choose(mask: Array, source: Array, offsets: Array, places: Array) -> bool:
    # `places` first holds how many are chosen before each element; neither loop then branches on a list's length.
    total = undecided = 0
    for i in range(len(mask)):
        places[i] = total
        total += mask[i] != FALSE
        undecided |= mask[i] & UNKNOWN
    places[len(mask)] = total
    for event in range(len(source)):
        offsets[event] = places[source[event]]
    total = 0
    for i in range(len(mask)):
        places[total] = i
        total += mask[i] != FALSE
    return undecided != 0


class Indexed(_OfList):
    """One element of each list, counted from its end if the index is negative."""

    def __init__(self, operand: Node, index: int) -> None:
        super().__init__(operand)
        self._index = max(min(index, 1 << 40), -(1 << 40))

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values, offsets = self.lists(frame, rows)
        places, absent = np.empty(len(offsets) - 1, np.int64), np.empty(len(offsets) - 1, bool)
        _pick(offsets, self._index, places, absent)
        return values.never_empty().elements(places).spoiled(None, absent)


@kernel
def _pick(offsets: Array, index: int, places: Array, absent: Array) -> None:
    for event in range(len(places)):
        place = index + (offsets[event] if index >= 0 else offsets[event + 1])
        there = (place >= offsets[event]) & (place < offsets[event + 1])
        places[event], absent[event] = place * there, not there


class Paired(_OfList):
    """For every pair of elements of a list, the first or the second of the two."""

    is_list = costly = True

    def __init__(self, operand: Node, second: bool, text: str) -> None:
        super().__init__(operand)
        self._second, self._text = second, text

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values, source = self.lists(frame, rows)
        sizes, offsets = source[1:] - source[:-1], np.zeros(len(source), np.int64)
        np.cumsum(sizes * (sizes - 1) >> 1, out=offsets[1:])
        if offsets[-1] > _MAX_PAIRS:
            raise TooLarge(f"{self._text} makes more than {_MAX_PAIRS:,} pairs in one batch; mask the list first")
        places = np.empty(offsets[-1], np.int64)
        _pairs(source, self._second, places)
        return values.elements(places, offsets)


@kernel
def _pairs(source: Array, second: bool, places: Array) -> None:
    total = 0
    for event in range(len(source) - 1):
        for i in range(source[event], source[event + 1] - 1):
            for j in range(i + 1, source[event + 1]):
                places[total] = j if second else i
                total += 1


class Reduced(_OfList):
    """One value for each list, from the elements that are there. Of conditions, `count` counts those that hold."""

    def __init__(self, operand: Node, name: str) -> None:
        super().__init__(operand)
        self._operation, self.vague = _REDUCTIONS[name], False
        if self._operation not in (_MIN, _MAX):
            self.kind, self.single, self.is_time = Kind.TRUTH if self._operation >= _ANY else Kind.FLOAT, False, False
        self.fault = f"a {name} of infinities is not a number"

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        (values, offsets), operation, count = self.lists(frame, rows), self._operation, frame.count(rows)
        skipped = _NONE_ABSENT if values.absent is None else values.absent
        if self.operands[0].kind is Kind.TRUTH:
            counts, truth = np.empty(count if operation < _ANY else 0), np.empty(count, np.uint8)
            _tally(values.data, skipped, offsets, operation, np.empty(len(values.data) + 1, np.int64), counts, truth)
            return Values(counts if operation < _ANY else truth)
        if self.kind is Kind.INTEGER:
            return self._extreme_integer(values, offsets)
        data = values.data if self.operands[0].kind is Kind.FLOAT else np.where(values.unknown(), np.nan, 0)
        out, absent = np.empty(count), np.empty(count, bool)
        _reduce(data, skipped, offsets, operation, np.empty(len(data) + 1), out, absent)
        return Values(out, None, absent if operation >= _MEAN else None)

    def _extreme_integer(self, values: Values, offsets: Array) -> Values:
        there = np.ones(len(values.data), bool) if values.absent is None else ~values.absent
        events, count, limits = owners(offsets)[there], len(offsets) - 1, np.iinfo(values.data.dtype)
        out = np.full(count, limits.max if self._operation == _MIN else limits.min, values.data.dtype)
        (np.minimum if self._operation == _MIN else np.maximum).at(out, events, values.data[there])
        unknown = np.bincount(events[values.unknown()[there]], minlength=count) > 0
        return Values(out).spoiled(unknown, np.bincount(events, minlength=count) == 0)


@kernel
def _tally(truth: Array, absent: Array, offsets: Array, operation: int, sums: Array, counts: Array, out: Array) -> None:
    # Running sums, of the true in the low half and of the unknown in the high, spare a branch on each list's length.
    total = sums[0] = 0
    for i in range(len(truth)):
        value = TRUE if operation == _ALL and len(absent) and absent[i] else truth[i]
        total += (value >> 1) + (np.int64(value & UNKNOWN) << 32)  # type: ignore[assignment]
        sums[i + 1] = total
    for event in range(len(out)):
        both = sums[offsets[event + 1]] - sums[offsets[event]]
        true, unknown = both & 0xFFFFFFFF, both >> 32
        if operation == _ANY:
            out[event] = max(TRUE * (true > 0), unknown > 0)
        elif operation == _ALL:
            out[event] = (true + unknown == offsets[event + 1] - offsets[event]) * (TRUE - (unknown > 0))
        else:
            counts[event] = np.nan if unknown else true


@kernel
def _reduce(
    data: Array, skipped: Array, offsets: Array, operation: int, running: Array, out: Array, absent: Array
) -> None:
    ordinary = len(skipped) == 0
    for i in range(len(data)):
        ordinary &= abs(data[i]) < 1e290
    if ordinary:
        _run_through(data, offsets, operation, running)
    for event in range(len(out)):
        start, stop = offsets[event], offsets[event + 1]
        count, known, result = stop - start, True, running[stop]
        if not ordinary:
            count, result = 0, np.inf if operation == _MIN else -np.inf if operation == _MAX else 0.0
            for i in range(start, stop):
                if not (len(skipped) and skipped[i]):
                    x = data[i]
                    result = (
                        min(result, x) if operation == _MIN else max(result, x) if operation == _MAX else result + x
                    )
                    count, known = count + 1, known & (x == x)
        absent[event] = count == 0
        there = float(min(count, 1))  # As a factor and a divisor, it gives 0 and NaN for an empty list with no branch.
        if operation >= _MEAN:
            result = result * there / (count if operation == _MEAN else there)
        else:
            result = count if operation == _COUNT else result * there + 0.0
        out[event] = result if known else np.nan


@inline
def _run_through(data: Array, offsets: Array, operation: int, running: Array) -> None:
    """Put the result of each list so far after each of its finite elements, with no branch on where a list ends.

    `running` first holds what erases the result before at each list's start, and leaves it be elsewhere.
    """
    carry, erase = (np.inf, -np.inf) if operation == _MAX else (-np.inf, np.inf) if operation == _MIN else (1.0, 0.0)
    running[0], after, result = 0, running[1:], 0.0
    after[:] = carry
    for start in offsets:
        if start < len(data):
            after[start] = erase
    for i in range(len(data)):
        x = data[i]
        if operation == _MAX:
            result = result if result < after[i] else after[i]
            result = result if result > x else x
        elif operation == _MIN:
            result = result if result > after[i] else after[i]
            result = result if result < x else x
        else:
            result = result * after[i] + x
        after[i] = result
