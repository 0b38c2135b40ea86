"""Comparisons. An operator is a set of the outcomes that satisfy it, so one piece of code serves all six."""

import ast
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import strings
from ..jit import Array, kernel
from ..simd import LANES, load, splat, store, where_below, where_number
from .nodes import FALSE, TRUE, UNKNOWN, Frame, Kind, Literal, Node, Rows, Values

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


def _truth(holds: Array, *missing: Array | None) -> Values:
    truth = holds.view(np.uint8) * np.uint8(TRUE)
    for mask in missing:
        if mask is not None:
            truth[mask] = UNKNOWN
    return Values(truth)


class AgainstNumber(Node):
    """A number against a literal."""

    kind = Kind.TRUTH

    def __init__(self, operand: Node, outcomes: int, bound: float) -> None:
        self.operands, self._outcomes = (operand,), outcomes
        with np.errstate(over="ignore"):
            self._bound = float(np.float32(bound) if operand.single else bound)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values = self.operands[0].evaluate(frame, rows).data
        truth = np.empty(len(values), np.uint8)
        _against(values, self._outcomes, self._bound, truth)
        return Values(truth)


class AgainstInteger(Node):
    """A 64-bit integer against a literal, exactly."""

    kind = Kind.TRUTH

    def __init__(self, operand: Node, outcomes: int, bound: float) -> None:
        self.operands, self._bound = (operand,), math.floor(bound)
        if self._bound != bound:  # No integer equals it, and its floor counts as less.
            outcomes = (LESS | EQUAL if outcomes & LESS else 0) | (outcomes & GREATER)
        self._outcomes = outcomes

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        data, missing = self.operands[0].evaluate(frame, rows)
        if self._outcomes not in _NAMES:
            return _truth(np.full(len(data), self._outcomes != FALSE), missing)
        return _truth(getattr(np, _NAMES[self._outcomes])(data, self._bound), missing)


class Between(Node):
    """Two numbers, neither a literal."""

    kind = Kind.TRUTH

    def __init__(self, left: Node, outcomes: int, right: Node) -> None:
        self.operands, self._compare = (left, right), getattr(np, _NAMES[outcomes])
        self._mixed = left.kind is not right.kind

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        sides = [operand.evaluate(frame, rows) for operand in self.operands]
        missing = [np.isnan(data) if data.dtype.kind == "f" else mask for data, mask in sides]
        left, right = sides[0].data, sides[1].data
        holds = self._compare(left, right)
        if self._mixed:  # NumPy rounds the integer to a float, which can only mislead where they then are equal.
            close = np.flatnonzero((left == right) & (np.abs(left.astype(float)) >= 2**53))
            holds[close] = self._compare(left[close].astype(object), right[close].astype(object))
        return _truth(holds, *missing)


class BetweenTexts(Node):
    kind = Kind.TRUTH

    def __init__(self, left: Node, outcomes: int, right: Node) -> None:
        self.operands, self._function = (left, right), _NAMES[outcomes]

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        holds = pc.call_function(self._function, [self._side(operand, frame, rows) for operand in self.operands])
        return _truth(np.asarray(pc.and_kleene(holds, holds.is_valid())), np.asarray(holds.is_null()))

    @staticmethod
    def _side(operand: Node, frame: Frame, rows: Rows) -> Any:
        if isinstance(operand, Literal):
            return strings([str(operand.value)])[0]
        texts = operand.evaluate(frame, rows).data
        return texts.cast(pa.string()) if pa.types.is_null(texts.type) else texts
