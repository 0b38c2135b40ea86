"""The nodes of an expression bound to a layout. Each computes its values for some rows of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import strings, wrap
from ..kernels.jit import Array
from .values import FALSE, TRUE, UNKNOWN, Frame, Kind, Rows, Values, aligned, either, owners, uneven


class Node:
    kind: Kind
    operands: Sequence["Node"] = ()
    is_list = False
    #: Whether its values are float32, which a literal beside it is then rounded to, or times, which text may name.
    single = is_time = False
    #: A column of nothing but nulls does not say what it holds, nor whether in lists, so it fits wherever it stands.
    vague = maybe_list = False
    #: Whether it is worth sparing every event that does not need it, as a model is.
    costly = False
    #: Why it can be unknown when its operands are known.
    fault = ""

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        """Its values. The caller must not write to them."""
        raise NotImplementedError

    def over(self, *operands: "Node") -> None:
        """Become a function of these, element by element."""
        self.operands, self.is_list = operands, any(operand.is_list for operand in operands)
        self.costly = any(operand.costly for operand in operands)
        self.maybe_list = any(operand.maybe_list for operand in operands)

    def like(self, other: "Node") -> None:
        """Hold values of the same sort as another."""
        self.kind, self.single, self.is_time, self.vague = other.kind, other.single, other.is_time, other.vague

    def unknown(self, frame: Frame, rows: Rows) -> Array:
        """The events for which it, or an element of it, is there but unknown."""
        values = self.evaluate(frame, rows)
        unknown = values.unknown() if values.absent is None else values.unknown() & ~values.absent
        if values.offsets is None:
            return unknown
        return np.bincount(owners(values.offsets)[unknown], minlength=len(values.offsets) - 1) > 0

    def causes(self, frame: Frame, rows: Array) -> Array:
        """For rows where it is unknown, the reason in words."""
        causes, open_ = np.full(len(rows), self.fault, object), np.arange(len(rows))
        lists = [operand.evaluate(frame, rows) for operand in self.operands if operand.is_list]
        if (differing := uneven(lists)) is not None:
            causes[differing], open_ = "it combines lists that differ in length", open_[~differing]
        for operand in self.operands:
            blamed = operand.unknown(frame, rows[open_]) if len(open_) else open_
            if blamed.any():
                causes[open_[blamed]] = operand.causes(frame, rows[open_[blamed]])
                open_ = open_[~blamed]
        return causes


class Literal(Node):
    def __init__(self, value: bool | int | float | str) -> None:
        self.value = value
        self.kind = Kind.TEXT if isinstance(value, str) else Kind.TRUTH if isinstance(value, bool) else Kind.FLOAT

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        count = frame.count(rows)
        if isinstance(self.value, str):
            return Values(strings([self.value]).take(wrap(np.zeros(count, np.int64))))
        if self.kind is Kind.TRUTH:
            return Values(np.full(count, TRUE if self.value else FALSE, np.uint8))
        return Values(np.full(count, float(self.value)))


class AsFloat(Node):
    """An integer or a condition in arithmetic."""

    kind = Kind.FLOAT

    def __init__(self, operand: Node) -> None:
        self.over(operand)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        data, missing, absent, offsets = self.operands[0].evaluate(frame, rows)
        if self.operands[0].kind is Kind.TRUTH:
            return Values(np.array([0, np.nan, 1]).take(data), offsets=offsets).spoiled(None, absent)
        return Values(
            data.astype(np.float64) if missing is None else np.where(missing, np.nan, data), None, absent, offsets
        )


class Arithmetic(Node):
    kind = Kind.FLOAT

    def __init__(self, function: np.ufunc, operands: Sequence[Node], text: str) -> None:
        self.over(*operands)
        self._function = function
        self._varying = [operand for operand in operands if not isinstance(operand, Literal)]
        self.single = function in (np.negative, np.positive, np.absolute) and operands[0].single
        self.fault = f"{text} is not a number"

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values, absent, offsets = aligned([operand.evaluate(frame, rows) for operand in self._varying])
        varying = iter(values)
        args = [float(x.value) if isinstance(x, Literal) else next(varying).data for x in self.operands]
        with np.errstate(all="ignore"):
            result = self._function(*args)
        if self._function in (np.power, np.hypot):  # IEEE makes numbers of NaN ** 0, 1 ** NaN and hypot(inf, NaN).
            result[np.isnan(args[0]) | np.isnan(args[1])] = np.nan
        return Values(result, None, absent, offsets)


class Bitwise(Node):
    """On whole numbers of any type, as 64 bits without a sign."""

    kind = Kind.INTEGER

    def __init__(self, function: np.ufunc, operands: Sequence[Node], text: str) -> None:
        self.over(*operands)
        self._function, self.fault = function, f"{text} needs whole numbers"

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        sides = [
            Values(np.full(frame.count(rows), int(x.value) % 2**64, np.uint64))
            if isinstance(x, Literal)
            else x.evaluate(frame, rows)
            for x in self.operands
        ]
        values, absent, offsets = aligned(sides)
        words, missing = [], None
        for data, nulls, _, _ in values:
            with np.errstate(invalid="ignore"):
                whole = data.astype(np.int64) if data.dtype.kind == "f" else data
            words.append(whole.view(np.uint64))
            missing = either(missing, whole != data if data.dtype.kind == "f" else nulls)
        return Values(self._function(*words), missing, absent, offsets)


class Not(Node):
    kind = Kind.TRUTH

    def __init__(self, operand: Node) -> None:
        self.over(operand)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        data, _, absent, offsets = self.operands[0].evaluate(frame, rows)
        return Values(TRUE - data, offsets=offsets).spoiled(None, absent if self.is_list else None)


class Junction(Node):
    """`and` or `or`: left to right, on the rows that are still open."""

    kind = Kind.TRUTH

    def __init__(self, operands: Sequence[Node], every: bool) -> None:
        self.over(*operands)
        self._settled = FALSE if every else TRUE
        self._combine: np.ufunc = np.minimum if every else np.maximum

    def evaluate(self, frame: Frame, rows: Rows, left: list[int] | None = None) -> Values:
        """`left` is given the number of rows still open before each operand but the first, until none is."""
        if self.is_list:
            values, absent, offsets = aligned([operand.evaluate(frame, rows) for operand in self.operands])
            truth = values[0].data
            for each in values[1:]:
                truth = self._combine(truth, each.data)
            return Values(truth, None, None if absent is None else absent & (truth == FALSE), offsets)
        truth = self.operands[0].evaluate(frame, rows).data.copy()
        for operand in self.operands[1:]:
            (open_,) = (truth != self._settled).nonzero()
            if left is not None:
                left.append(len(open_))
            if not len(open_):
                break
            # Picking out rows costs more than a plain cut does, so it is only done where it spares something.
            if len(open_) == len(truth) or (8 * len(open_) > len(truth) and not operand.costly):
                self._combine(truth, operand.evaluate(frame, rows).data, out=truth)
            else:
                more = operand.evaluate(frame, open_ if rows is None else rows[open_]).data
                truth[open_] = self._combine(truth[open_], more)
        return Values(truth)


class Shared(Node):
    """Computed at most once for an event, however many expressions use it."""

    def __init__(self, operand: Node) -> None:
        self.over(operand)
        self.like(operand)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        return frame.once(self, rows, self.operands[0].evaluate)


class IsMissing(Node):
    kind = Kind.TRUTH

    def __init__(self, operand: Node) -> None:
        self.over(operand)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values = self.operands[0].evaluate(frame, rows)
        gone: Any = either(values.unknown(), values.absent)
        return Values(gone.view(np.uint8) * np.uint8(TRUE), offsets=values.offsets)


class Known(Node):
    """True where a value is there; unknown where it is unknown or infinite, and false where it is absent."""

    kind = Kind.TRUTH

    def __init__(self, operand: Node, fault: str) -> None:
        self.over(operand)
        self.fault = fault

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values = self.operands[0].evaluate(frame, rows)
        unknown = ~np.isfinite(values.data) if self.operands[0].kind is Kind.FLOAT else values.unknown()
        return Values(np.where(unknown, np.uint8(UNKNOWN), np.uint8(TRUE))).spoiled(None, values.absent)


class Fill(Node):
    def __init__(self, operand: Node, filler: Node) -> None:
        self.over(operand, filler)
        self.like(operand)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        (values, filler), _, offsets = aligned([operand.evaluate(frame, rows) for operand in self.operands])
        gone: Any = either(values.unknown(), values.absent)
        missing, absent = (None if mask is None else mask & gone for mask in (filler.missing, filler.absent))
        if self.kind is Kind.TEXT:
            texts = pc.if_else(gone, filler.data.cast(pa.large_string()), values.data.cast(pa.large_string()))
            return Values(texts, None, absent, offsets)
        return Values(np.where(gone, filler.data.astype(values.data.dtype), values.data), missing, absent, offsets)


class Mapped(Node):
    """A function of one operand's values, element by element."""

    def __init__(self, operand: Node, kind: Kind, function: Callable[[Values], Values], fault: str = "") -> None:
        self.over(operand)
        self.kind, self._function, self.fault = kind, function, fault

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values = self.operands[0].evaluate(frame, rows)
        return self._function(values)._replace(offsets=values.offsets).spoiled(None, values.absent)
