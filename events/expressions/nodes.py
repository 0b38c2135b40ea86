"""The nodes of an expression bound to a layout. Each computes its values for some rows of a batch."""

import enum
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import plain, wrap
from ..batch import Batch
from ..columns import Numbers
from ..jit import Array
from ..layout import Layout
from ..slots import EVERY_ROW, UINT64, load_floats, load_words

# Truth values in this order make `and` a minimum, `or` a maximum and `not` a reflection.
FALSE, UNKNOWN, TRUE = 0, 1, 2

#: Ascending row numbers, at least one; None for the whole batch.
Rows = Array | None


class Kind(enum.Enum):
    TRUTH = "a condition"  # uint8
    FLOAT = "a number"  # float64, with NaN for unknown; it holds integers of up to 32 bits exactly
    INTEGER = "an integer"  # int64 or uint64
    TEXT = "text"  # an Arrow array


class Values(NamedTuple):
    data: Any
    #: The nulls of an INTEGER.
    missing: Array | None = None


class Frame:
    """A batch under evaluation, and what has been computed for it so far."""

    __slots__ = ("batch", "memory")

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.memory: dict[object, Any] = {}

    def count(self, rows: Rows) -> int:
        return self.batch.rows if rows is None else len(rows)

    def once(self, key: object, rows: Rows, compute: Callable[["Frame", Rows], Array]) -> Array:
        """The result of `compute`, which runs only on the rows that have not been asked for before."""
        values, done = self.memory.get(key, (None, None))
        if values is None:
            fresh = compute(self, rows)
            self.memory[key] = fresh, rows
            return fresh
        if done is None:
            return values if rows is None else values.take(rows, 0)  # type: ignore[no-any-return]
        if done is rows:
            return values  # type: ignore[no-any-return]
        if done.dtype != bool:  # So far the values of some rows: spread them over the batch.
            some, values = values, np.empty((self.batch.rows, *values.shape[1:]), values.dtype)
            values[done] = some
            done = np.bincount(done, minlength=self.batch.rows).astype(bool)
            self.memory[key] = values, done
        todo = np.flatnonzero(~done) if rows is None else rows[~done[rows]]
        if len(todo):
            values[todo] = compute(self, todo)
            done[todo] = True
        return values if rows is None else values.take(rows, 0)  # type: ignore[no-any-return]


class Node:
    kind: Kind
    operands: Sequence["Node"] = ()
    #: Whether its values are float32, which a literal beside it is then rounded to.
    single = False
    #: Why it can be unknown when its operands are known.
    fault = ""

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        """Its values. The caller must not write to them."""
        raise NotImplementedError

    def unknown(self, frame: Frame, rows: Rows) -> Array:
        data, missing = self.evaluate(frame, rows)
        if self.kind is Kind.TEXT:
            return np.asarray(data.is_null())
        if self.kind is Kind.INTEGER:
            return np.zeros(len(data), bool) if missing is None else missing
        return np.asarray(data == UNKNOWN if self.kind is Kind.TRUTH else np.isnan(data))

    def causes(self, frame: Frame, rows: Array) -> Array:
        """For rows where it is unknown, the reason in words."""
        causes, open_ = np.full(len(rows), self.fault, object), np.arange(len(rows))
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
        if self.kind is Kind.TRUTH:
            return Values(np.full(frame.count(rows), TRUE if self.value else FALSE, np.uint8))
        return Values(np.full(frame.count(rows), float(self.value)))

    def unknown(self, frame: Frame, rows: Rows) -> Array:
        return np.zeros(frame.count(rows), bool)


class NumberColumn(Node):
    def __init__(self, layout: Layout, name: str, kind: Kind, single: bool = False) -> None:
        self._numbers = Numbers(layout, [name])
        self.kind, self.single = kind, single
        self.fault = f'column "{name}" is null or NaN'

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        if self not in frame.memory:
            frame.memory[self] = self._numbers.slots(frame.batch)
        slot, count, listed = frame.memory[self][0][0], frame.count(rows), EVERY_ROW if rows is None else rows
        if self.kind is Kind.FLOAT:
            floats = np.empty(count)
            load_floats(slot, listed, 0, 0.0, 0.0, floats)
            return Values(floats)
        words, missing = np.empty(count, np.int64), np.empty(count, bool)
        nullable = load_words(slot, listed, words, missing)
        return Values(
            words.view(np.uint64) if self._numbers.codes[0] == UINT64 else words, missing if nullable else None
        )


class TextColumn(Node):
    kind = Kind.TEXT

    def __init__(self, layout: Layout, name: str) -> None:
        self._position = layout.position(name)
        self.fault = f'column "{name}" is null'

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        if self not in frame.memory:
            frame.memory[self] = plain(frame.batch.arrow.column(self._position))
        return Values(frame.memory[self] if rows is None else frame.memory[self].take(wrap(rows)))


class AsFloat(Node):
    """An integer or a condition in arithmetic."""

    kind = Kind.FLOAT

    def __init__(self, operand: Node) -> None:
        self.operands = (operand,)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        data, missing = self.operands[0].evaluate(frame, rows)
        if self.operands[0].kind is Kind.TRUTH:
            return Values(np.array([0, np.nan, 1]).take(data))
        return Values(data.astype(np.float64) if missing is None else np.where(missing, np.nan, data))


class Arithmetic(Node):
    kind = Kind.FLOAT

    def __init__(self, function: np.ufunc, operands: Sequence[Node], text: str) -> None:
        self._function, self.operands = function, operands
        self.single = function in (np.negative, np.positive, np.absolute) and operands[0].single
        self.fault = f"{text} is not a number"

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        args = [float(x.value) if isinstance(x, Literal) else x.evaluate(frame, rows).data for x in self.operands]
        with np.errstate(all="ignore"):
            result = self._function(*args)
        if self._function is np.power:  # IEEE makes 1 of NaN ** 0 and of 1 ** NaN.
            result[np.isnan(args[0]) | np.isnan(args[1])] = np.nan
        return Values(result)


class Not(Node):
    kind = Kind.TRUTH

    def __init__(self, operand: Node) -> None:
        self.operands = (operand,)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        return Values(TRUE - self.operands[0].evaluate(frame, rows).data)


class Junction(Node):
    """`and` or `or`: left to right, on the rows that are still open."""

    kind = Kind.TRUTH

    def __init__(self, operands: Sequence[Node], every: bool) -> None:
        self.operands = operands
        self._settled = FALSE if every else TRUE
        self._combine: np.ufunc = np.minimum if every else np.maximum

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        truth = self.operands[0].evaluate(frame, rows).data.copy()
        for operand in self.operands[1:]:
            (open_,) = (truth != self._settled).nonzero()
            if not len(open_):
                break
            if len(open_) == len(truth):
                self._combine(truth, operand.evaluate(frame, rows).data, out=truth)
            else:
                more = operand.evaluate(frame, open_ if rows is None else rows[open_]).data
                truth[open_] = self._combine(truth[open_], more)
        return Values(truth)


class Shared(Node):
    """A definition: computed at most once for an event, however many expressions use it."""

    def __init__(self, operand: Node) -> None:
        self.operands, self.kind, self.single = (operand,), operand.kind, operand.single

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        return Values(frame.once(self, rows, lambda frame, rows: self.operands[0].evaluate(frame, rows).data))
