"""Comparisons. An operator is a set of the outcomes that satisfy it, so one piece of code serves all six."""

import ast
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..arrow.arrays import flags, strings
from ..kernels.jit import Array, kernel
from ..kernels.simd import LANES, load, splat, store, where_below, where_number
from .nodes import Node
from .values import FALSE, TRUE, UNKNOWN, Frame, Kind, Rows, Values, aligned, either

LESS, EQUAL, GREATER = 1, 2, 4
OUTCOMES: dict[type, int] = {
    ast.Lt: LESS,
    ast.LtE: LESS | EQUAL,
    ast.Gt: GREATER,
    ast.GtE: GREATER | EQUAL,
    ast.Eq: EQUAL,
    ast.NotEq: LESS | GREATER,
}
_NAMES = {1: "less", 2: "equal", 3: "less_equal", 4: "greater", 5: "not_equal", 6: "greater_equal"}


def mirrored(outcomes: int) -> int:
    """The operator with its sides swapped."""
    return (outcomes & EQUAL) | (LESS if outcomes & GREATER else 0) | (GREATER if outcomes & LESS else 0)


@kernel
def _against(values: Array, outcomes: int, bound: float, truth: Array) -> None:
    less, equal, greater = TRUE * (outcomes & 1), TRUE * (outcomes >> 1 & 1), TRUE * (outcomes >> 2)
    whole, edge = len(values) & -LANES, splat(bound)
    if_less, if_equal, if_greater = splat(np.uint8(less)), splat(np.uint8(equal)), splat(np.uint8(greater))
    for i in range(0, whole, LANES):
        lanes = load(values, i)
        if equal == greater:
            known = where_below(lanes, edge, if_less, if_greater)
        else:
            known = where_below(edge, lanes, if_greater, where_below(lanes, edge, if_less, if_equal))
        store(truth, i, where_number(lanes, known, splat(np.uint8(UNKNOWN))))
    for i in range(whole, len(values)):
        x = values[i]
        truth[i] = less if x < bound else greater if x > bound else equal if x == bound else UNKNOWN


def _truth(holds: Array, unknown: Array | None, absent: Array | None = None, offsets: Array | None = None) -> Values:
    return Values(holds.view(np.uint8) * np.uint8(TRUE), offsets=offsets).spoiled(unknown, absent)


class AgainstNumber(Node):
    """A number against a literal."""

    kind = Kind.TRUTH

    def __init__(self, operand: Node, outcomes: int, bound: float) -> None:
        self.over(operand)
        self._outcomes = outcomes
        with np.errstate(over="ignore"):
            self._bound = float(np.float32(bound) if operand.single else bound)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values, _, absent, offsets = self.operands[0].evaluate(frame, rows)
        truth = np.empty(len(values), np.uint8)
        _against(values, self._outcomes, self._bound, truth)
        if absent is not None:
            truth *= ~absent
        return Values(truth, None, absent, offsets)


class AgainstInteger(Node):
    """A 64-bit integer against a literal, exactly."""

    kind = Kind.TRUTH

    def __init__(self, operand: Node, outcomes: int, bound: float) -> None:
        self.over(operand)
        self._bound = math.floor(bound)
        if self._bound != bound:  # No integer equals it, and its floor counts as less.
            outcomes = (LESS | EQUAL if outcomes & LESS else 0) | (outcomes & GREATER)
        self._outcomes = outcomes

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        data, *rest = self.operands[0].evaluate(frame, rows)
        if self._outcomes not in _NAMES:
            return _truth(np.full(len(data), self._outcomes != FALSE), *rest)
        return _truth(getattr(np, _NAMES[self._outcomes])(data, self._bound), *rest)


class Between(Node):
    """Two texts, or two numbers of which neither is a literal."""

    kind = Kind.TRUTH

    def __init__(self, left: Node, outcomes: int, right: Node) -> None:
        self.over(left, right)
        self._function, self._mixed = _NAMES[outcomes], left.kind is not right.kind

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        sides, absent, offsets = aligned([operand.evaluate(frame, rows) for operand in self.operands])
        left, right, unknown = sides[0].data, sides[1].data, either(sides[0].unknown(), sides[1].unknown())
        if self.operands[0].kind is Kind.TEXT:
            holds = pc.call_function(self._function, [left, right])
            return _truth(flags(pc.and_kleene(holds, holds.is_valid())), unknown, absent, offsets)
        compare = getattr(np, self._function)
        holds = compare(left, right)
        if self._mixed:  # NumPy rounds the integer to a float, which can only mislead where they then are equal.
            close = np.flatnonzero((left == right) & (np.abs(left.astype(float)) >= 2**53))
            holds[close] = compare(left[close].astype(object), right[close].astype(object))
        return _truth(holds, unknown, absent, offsets)


def membership(choices: Sequence[Any], single: bool) -> Callable[[Values], Values]:
    """The test of whether values are among some literals, which are all text or all numbers."""
    if isinstance(choices[0], str):
        texts = strings(choices)
        return lambda values: _truth(flags(pc.is_in(values.data, texts.cast(values.data.type))), values.unknown())
    with np.errstate(over="ignore"):
        sets = {"f": np.array(choices, np.float32 if single else np.float64).astype(np.float64)}
    for letter, limits in [("i", np.iinfo(np.int64)), ("u", np.iinfo(np.uint64))]:
        sets[letter] = np.array(
            [int(x) for x in choices if x == int(x) and limits.min <= x <= limits.max], limits.dtype
        )
    return lambda values: _truth(np.isin(values.data, sets[values.data.dtype.kind]), values.unknown())
