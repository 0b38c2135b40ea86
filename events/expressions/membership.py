"""`in`: among literals, among the elements of a list, or within text."""

from collections.abc import Sequence

import numpy as np

from ..errors import Invalid
from ..kernels.jit import Array
from . import reductions, texts
from .arithmetic import is_less
from .collections import Element, Indexed, as_collection
from .columns import Columns
from .compiler import graph
from .compiler.graph import FALSE, INT, ZERO, Loop, Node, select
from .functions import value_of
from .logic import EQUAL, compare, either, negation
from .values import Item, Kind, Value, any_of, as_number, derived, literal, to_single, truth

#: Up to so many literals are tried one by one.
_FEW = 8
#: Whole numbers that span less than this are looked up, and others are searched.
_NARROW = 1 << 20


def among_literals(where: str, columns: Columns, value: Value, choices: Sequence[Value]) -> Value:
    if value.kind is Kind.NULL:
        return truth(FALSE, [value])
    if not value.is_time and any((choice.kind is Kind.TEXT) != (value.kind is Kind.TEXT) for choice in choices):
        raise Invalid(f"{where} mixes text and numbers")
    if value.kind is Kind.TEXT:
        written = tuple(str(choice.literal) for choice in choices)
        texts.refuse_networks(where, written)
        if len(choices) > _FEW:
            return texts.is_among(where, value, written)
        return truth(any_of([texts.are_equal(value, choice) for choice in choices]), [value])
    number = as_number(where, value)
    # No array holds both negative numbers and those past int64.
    mixed = (
        number.low < 0
        and number.high >= 2**63
        and any(choice.unsigned or choice.kind is Kind.FLOAT for choice in choices)
    )
    if len(choices) <= _FEW or value.is_time or mixed:
        return either(*(compare(where, EQUAL, value, choice) for choice in choices))
    ordered = _held_by(number, [choice.literal for choice in choices])
    if not len(ordered):
        return truth(FALSE, [number])
    if number.kind is Kind.WHOLE and number.data.type is INT and int(ordered[-1]) - int(ordered[0]) < _NARROW:
        return truth(_look_up(columns, ordered, number), [number])
    return truth(_search(columns.numbers(ordered), len(ordered), number), [number])


def _held_by(number: Value, choices: Sequence[object]) -> Array:
    """The literals that a number could equal, ascending."""
    numbers: list[float] = list(choices)  # type: ignore[arg-type]
    if number.kind is Kind.FLOAT:
        return np.unique(
            np.array([to_single(n) for n in numbers] if number.single else [n for n in numbers if float(n) == n], float)
        )
    wholes = [int(n) for n in numbers if n == int(n) and number.low <= n <= number.high]
    return np.unique(np.array(wholes, np.int64 if number.low < 0 else np.uint64))


def _look_up(columns: Columns, ordered: Array, number: Value) -> Node:
    """In a bitmap of their range."""
    places = ordered - ordered[0]
    flags = np.zeros(int(places[-1]) // 32 * 32 + 32, bool)
    flags[places] = True
    words = columns.numbers(np.packbits(flags, bitorder="little").view(np.uint32))
    place = number.data - int(ordered[0])
    bits: Node = words.at(place >> 5).item.data
    return ((bits >> (place & 31)) & 1).equals(1)


def _search(ordered: Indexed, size: int, number: Value) -> Node:
    """A binary search, which takes the same steps for every number."""

    def halve(start: Node, length: Node) -> list[Node]:
        half = length >> 1
        beyond = is_less(number, ordered.at(start + half).item)
        return [select(beyond, start, start + half), length - half]

    steps = graph.word((size - 1).bit_length())
    place, _ = graph.fold([Loop(graph.variable(), ZERO, steps)], [ZERO, ordered.size], halve)
    nearest = ordered.at(place).item
    return ~(is_less(number, nearest) | is_less(nearest, number))


def within(where: str, value: Value, container: Item) -> Value:
    if isinstance(container, Value) and container.kind is Kind.TEXT:
        return texts.contains(where, container, value)
    if isinstance(container, Value) and container.kind is Kind.NULL:
        return literal(False)

    def equal(element: Element) -> Element:
        return Element(compare(where, EQUAL, value_of(where, element.item), value), element.keep)

    return reductions.any_holds(where, as_collection(where, container).map(equal))


def outside(where: str, inside: Value, *sides: Item) -> Value:
    """`not in` is a comparison, so it is false for what is absent."""
    opposite = negation(where, inside)
    return derived(
        Kind.TRUTH, opposite.data, opposite.extra, [*(side for side in sides if isinstance(side, Value)), opposite]
    )
