"""What an expression gives for one event or element, as nodes of the graph.

A value is unknown if its input is null or NaN. It is absent if it is an element that is not there, and it is then
unknown too, except that an absent condition is false.
"""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from ..arrow.batch import Batch
from ..errors import Invalid
from ..kernels.jit import Array
from .compiler import graph
from .compiler.graph import FALSE, FLOAT, INT, NAN, TRUE, WIDE, ZERO, Node, constant, select

#: Whole numbers are exact from the least int64 to the greatest uint64.
LEAST, MOST = -(2**63), 2**64 - 1
#: A Value, a Record, a Collection, or a tuple of those.
Item: TypeAlias = Any


class Kind(enum.Enum):
    TRUTH = "a condition"
    FLOAT = "a number"
    WHOLE = "a whole number"
    TEXT = "text"
    #: A column of nothing but nulls does not say what it holds, so it fits wherever it stands.
    NULL = "null"


@dataclass(frozen=True)
class Fault:
    """Why a value is unknown, in words; or what finds the words for some rows of a batch."""

    reason: str | Callable[[Batch, Array], Array]


class TextFunction(NamedTuple):
    """One that pyarrow applies to a whole column of text, before the compiled code runs."""

    apply: Callable[..., pa.Array]
    gives: pa.DataType
    arguments: tuple[Any, ...] = ()
    #: Why it gives null for a text that is there.
    fault: str = ""


@dataclass(frozen=True, eq=False)
class Value:
    kind: Kind
    #: A condition: whether it surely holds. A float: NaN if unknown. Text: its address.
    data: Node
    #: A condition: whether it may hold. A whole number: whether it is unknown. Text: its length, or -1 if unknown.
    extra: Node = FALSE
    absent: Node = FALSE
    #: The bounds of a whole number. Its data has a sign if they fit int64, none if they fit uint64, and else 128 bits.
    low: int = 0
    high: int = 0
    #: Whether it comes from a float32, which a literal beside it is then rounded to; or from a uint64.
    single: bool = False
    unsigned: bool = False
    #: Whether it is a time, in nanoseconds.
    is_time: bool = False
    #: Whether it comes from a column of nulls, each of which may stand for an empty list.
    maybe_list: bool = False
    literal: bool | int | float | str | None = None
    #: For text: gives what a function makes of it.
    derive: Callable[[TextFunction], Item] | None = None
    #: If it is unknown, the first unknown operand is to blame, or else its own fault.
    operands: Sequence["Value"] = ()
    fault: str | Callable[[], Node] = ""

    @property
    def unknown(self) -> Node:
        if self.kind is Kind.TRUTH:
            return FALSE if self.extra is self.data else self.extra & ~self.data
        if self.kind is Kind.WHOLE:
            return self.extra
        return self.extra < 0 if self.kind is Kind.TEXT else graph.is_nan(self.data)

    @property
    def undecided(self) -> Node:
        """Whether it is there, but unknown."""
        return self.unknown & ~self.absent

    @cached_property
    def cause(self) -> Node:
        """The word of a `Fault`."""
        cause = self.fault() if callable(self.fault) else graph.word(Fault(self.fault))
        operands = list(self.operands)
        if operands and not self.fault:
            cause = operands.pop().cause
        for operand in reversed(operands):
            cause = select(operand.undecided, operand.cause, cause)
        return cause

    def moved(self, move: Callable[[Sequence[Node]], Sequence[Node]]) -> "Value":
        """The same value, with its nodes read from elsewhere."""
        data, extra, absent = move([self.data, self.extra, self.absent])
        return replace(self, data=data, extra=extra, absent=absent, operands=(), fault=lambda: move([self.cause])[0])

    def masked(self, unknown: Node = FALSE, absent: Node = FALSE, blame: "Value | str" = "") -> "Value":
        """The same, but unknown or absent where those say."""
        gone = unknown | absent
        if gone is FALSE:
            return self
        data, extra = self.data, self.extra
        if self.kind is Kind.TRUTH:
            data, extra = data & ~gone, (extra & ~absent) | unknown
        elif self.kind is Kind.WHOLE:
            extra = extra | gone
        elif self.kind is Kind.TEXT:
            extra = select(gone, -1, extra)
        else:
            data = select(gone, NAN, data)

        def cause() -> Node:
            return select(unknown, graph.word(Fault(blame)) if isinstance(blame, str) else blame.cause, self.cause)

        absent = (self.absent | absent) & ~unknown
        return replace(self, data=data, extra=extra, absent=absent, literal=None, operands=(), fault=cause)


class Record:
    """A struct, a map, or an element of a collection with fields."""

    def __init__(self, name: str, get: Callable[[Callable[[Any], Item]], Item]) -> None:
        """`get` applies a function to the fields where they lie, so that work on them can be kept with them."""
        self.name = name
        self.get = get

    def field(self, name: str | int) -> Item:
        return self.get(lambda fields: fields.member(name))

    @property
    def presence(self) -> Value:
        """A value that is known wherever the record is there."""
        return self.get(lambda fields: fields.presence)  # type: ignore[no-any-return]


class Fields(NamedTuple):
    member: Callable[[str | int], Item]
    presence: Value

    def record(self, name: str) -> Record:
        return Record(name, lambda function: function(self))


def each(item: Item, change: Callable[[Value], Value]) -> Item:
    """An item with every value in it changed."""
    if isinstance(item, tuple):
        return tuple(each(part, change) for part in item)
    if isinstance(item, Record):
        return Record(item.name, lambda function: each(item.get(function), change))
    if not isinstance(item, Value):
        raise Invalid("lists within lists cannot be used")
    changed = change(item)
    if changed is item or not (derive := item.derive):
        return changed
    return replace(changed, derive=lambda function: each(derive(function), change))


def masked(item: Item, unknown: Node = FALSE, absent: Node = FALSE, blame: Value | str = "") -> Item:
    return each(item, lambda value: value.masked(unknown, absent, blame))


def only_if(condition: Node, item: Item) -> Item:
    """The same item, which need not be computed where a condition does not hold."""

    def guarded(value: Value) -> Value:
        if not (value.data.heavy or value.extra.heavy):
            return value
        return value.moved(lambda parts: graph.only_if(condition, parts))

    return each(item, guarded)


def presence(item: Item) -> Value:
    if isinstance(item, tuple):
        return presence(item[0])
    return item.presence if isinstance(item, Record) else item


def derived(kind: Kind, data: Node, extra: Node, operands: Sequence[Value], fault: str = "", **facts: Any) -> Value:
    """A function of some operands. It is absent if one of them is, and a condition is then false."""
    absent = any_of([operand.absent for operand in operands])
    if kind is Kind.TRUTH:
        data, extra, absent = data & ~absent, extra & ~absent, FALSE
    maybe_list = any(operand.maybe_list for operand in operands)
    return Value(kind, data, extra, absent, maybe_list=maybe_list, operands=operands, fault=fault, **facts)


def truth(holds: Node, operands: Sequence[Value], unknown: Node = FALSE, fault: str = "") -> Value:
    """A condition that is unknown where an operand is."""
    unknown = any_of([unknown, *(operand.unknown for operand in operands)])
    return derived(Kind.TRUTH, holds & ~unknown, holds | unknown, operands, fault)


def any_of(nodes: Sequence[Node]) -> Node:
    result = FALSE
    for node in nodes:
        result = result | node
    return result


def type_for(low: int, high: int) -> graph.Type:
    """That of the data of a whole number within some bounds."""
    return INT if (low >= 0 and high <= MOST) or (low >= LEAST and high < 2**63) else WIDE


def widened(value: Value, type_: graph.Type) -> Node:
    return value.data.to(type_, signed=value.low < 0)


def literal(value: bool | int | float) -> Value:
    if isinstance(value, bool):
        holds = TRUE if value else FALSE
        return Value(Kind.TRUTH, holds, holds, literal=value)
    if isinstance(value, int) and LEAST <= value <= MOST:
        return Value(Kind.WHOLE, constant(value), low=value, high=value, unsigned=value >= 2**63, literal=value)
    return Value(Kind.FLOAT, graph.parameter(float(value)), literal=value)


ALWAYS = literal(True)


def as_kind(value: Value, kind: Kind) -> Value:
    """A null of no type as one of a kind."""
    if value.kind is not Kind.NULL or kind is Kind.NULL:
        return value
    if kind is Kind.TRUTH:
        return replace(value, kind=kind, data=FALSE, extra=~value.absent)
    if kind is Kind.TEXT:
        return replace(value, kind=kind, data=ZERO, extra=constant(-1), derive=lambda _: value)
    return replace(value, kind=kind, data=ZERO, extra=TRUE) if kind is Kind.WHOLE else replace(value, kind=kind)


def as_truth(where: str, value: Value) -> Value:
    """`where` is the expression, for messages."""
    value = as_kind(value, Kind.TRUTH)
    if value.kind is not Kind.TRUTH:
        what = "a number" if value.kind is Kind.WHOLE else value.kind.value
        raise Invalid(f"{where} is {what}, not a condition; compare it with something")
    return value


def as_number(where: str, value: Value) -> Value:
    """A float or a whole number. A condition counts as 0 or 1."""
    if value.kind is Kind.TEXT:
        raise Invalid(f"{where} uses text where a number is needed")
    if value.kind is not Kind.TRUTH:
        return as_kind(value, Kind.FLOAT)
    if value.literal is not None:
        return literal(int(value.literal))
    return derived(Kind.WHOLE, value.data.to(INT), value.unknown | value.absent, [value], high=1)


def as_float(where: str, value: Value) -> Value:
    value = as_number(where, value)
    if value.kind is Kind.FLOAT:
        return value
    if value.literal is not None:
        return literal(float(value.literal))
    data = select(value.unknown, math.nan, nearest_float(value))
    return derived(Kind.FLOAT, data, FALSE, [value], is_time=value.is_time)


def nearest_float(whole: Value) -> Node:
    data = whole.data
    if data.type is INT:
        return data.to(FLOAT, signed=whole.high < 2**63)
    return select(data < 0, data.to(INT).to(FLOAT), data.to(INT).to(FLOAT, signed=False))


def choose(where: str, condition: Node, yes: Item, no: Item) -> Item:
    """One of two items."""
    if isinstance(yes, tuple) and isinstance(no, tuple) and len(yes) == len(no):
        return tuple(choose(where, condition, *pair) for pair in zip(yes, no, strict=True))
    if isinstance(yes, Value) and isinstance(no, Value):
        return _choose_value(where, condition, yes, no)
    if not all(isinstance(item, Record) or is_null(item) for item in (yes, no)):
        raise Invalid(f"{where} mixes things of different sorts")

    def get(function: Callable[[Any], Item]) -> Item:
        return choose(where, condition, *(fields_of(item).get(function) for item in (yes, no)))

    return Record(yes.name if isinstance(yes, Record) else no.name, get)


def is_null(item: Item) -> bool:
    return isinstance(item, Value) and item.kind is Kind.NULL


def fields_of(item: Record | Value) -> Record:
    """A record as it is; a null of no type as one whose fields are all null."""
    return item if isinstance(item, Record) else Fields(lambda _: item, item).record("null")


def _choose_value(where: str, condition: Node, *options: Value) -> Value:
    kinds = {option.kind for option in options} - {Kind.NULL}
    if len(kinds) > 1 and Kind.TEXT in kinds:
        raise Invalid(f"{where} mixes text and numbers")
    kind = Kind.FLOAT if Kind.FLOAT in kinds else Kind.WHOLE if len(kinds) > 1 else kinds.pop() if kinds else Kind.NULL
    convert = {Kind.FLOAT: as_float, Kind.WHOLE: as_number}.get(kind, lambda _, value: value)
    yes, no = (convert(where, as_kind(option, kind)) for option in options)
    low, high = min(yes.low, no.low), max(yes.high, no.high)
    data = [widened(option, type_for(low, high)) if kind is Kind.WHOLE else option.data for option in (yes, no)]

    def derive(function: TextFunction) -> Item:
        return choose(where, condition, *(option.derive(function) for option in (yes, no)))  # type: ignore[misc]

    varying = [option for option in options if option.literal is None]
    return Value(
        kind,
        select(condition, *data),
        select(condition, yes.extra, no.extra),
        select(condition, yes.absent, no.absent),
        low,
        high,
        single=bool(varying) and all(option.single for option in varying) and all(map(_fits_single, options)),
        unsigned=yes.unsigned or no.unsigned,
        is_time=yes.is_time or no.is_time,
        maybe_list=yes.maybe_list or no.maybe_list,
        derive=derive if kind is Kind.TEXT else None,
        fault=lambda: select(condition, yes.cause, no.cause),
    )


def _fits_single(value: Value) -> bool:
    return value.literal is None or to_single(value.literal) == value.literal


@np.errstate(over="ignore")
def to_single(number: Any) -> float:
    return float(np.float32(number))
