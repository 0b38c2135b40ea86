"""One value from a collection. Absent elements are passed over, and an unknown one makes the result unknown."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from . import arithmetic
from .collections import Collection, Element, Indexed, first_cause, index, is_there, listed, positions
from .compiler import graph
from .compiler.graph import FALSE, FLOAT, INT, TRUE, ZERO, Loop, Node, constant, select
from .logic import both, negation
from .values import (
    Item,
    Kind,
    Value,
    as_float,
    as_kind,
    as_number,
    as_truth,
    literal,
    masked,
    only_if,
    presence,
    type_for,
    widened,
)

#: No list has more elements than this, since no batch has.
_LONGEST = 2**31


class _Pass(NamedTuple):
    """Loops over the elements of a collection that are there, and a value of each."""

    loops: list[Loop]
    item: Item
    value: Value
    #: Whether the element counts; unknown if it may not belong, or if its value is unknown.
    counts: Value

    @classmethod
    def of(cls, source: Collection, value_of: Callable[[Item], Value]) -> "_Pass":
        loops, (item, keep) = source.open()
        value = only_if(keep.extra, value_of(item))
        return cls(loops, item, value, both(keep, is_there(value)))

    def fold(self, first: list[Node], update: Callable[..., list[Node]]) -> tuple[list[Node], Node]:
        """Some values after the loops, and whether an element left them unknown."""
        *results, unknown = graph.fold(
            self.loops, [*first, FALSE], lambda *so_far: [*update(*so_far[:-1]), so_far[-1] | self.counts.unknown]
        )
        return results, FALSE if self.counts.unknown is FALSE else unknown

    def blamed(self, unknown: Node) -> Value:
        return Value(
            Kind.TRUTH, ~unknown, TRUE, fault=lambda: first_cause(self.loops, self.counts, self.counts.unknown)
        )

    def result(self, value: Value, unknown: Node, absent: Node = FALSE) -> Value:
        return value.masked(unknown, absent, self.blamed(unknown))


def _whole_count(data: Node) -> Value:
    return Value(Kind.WHOLE, data, high=_LONGEST)


def length(source: Collection) -> Value:
    if isinstance(source, Indexed) and (source.is_plain or source.decided is not None):
        decided = positions(source)[1]
        return _whole_count(source.size).masked(~decided.data, blame=decided)
    return total("", source.map(lambda element: Element(literal(1), element.keep)))


def count(where: str, source: Collection) -> Value:
    """Of conditions, those that hold; else the elements that are there."""
    example = source.example.item
    if isinstance(example, Value) and example.kind is Kind.TRUTH:
        return total(where, source)
    if presence(example).absent is FALSE:
        return length(source)

    def there(element: Element) -> Element:
        present = ~presence(element.item).absent
        return Element(element.item, both(element.keep, Value(Kind.TRUTH, present, present)))

    return length(source.map(there))


def total(where: str, source: Collection) -> Value:
    each = _Pass.of(source, lambda item: as_number(where, as_kind(item, Kind.WHOLE)))
    value, counts = each.value, each.counts.data
    if value.kind is Kind.FLOAT:
        # Masking the bits takes no branch on any CPU.
        term = graph.bits_as(graph.bits_as(value.data, INT) & -counts.to(INT), FLOAT)
        (sum_,), unknown = each.fold([constant(0, FLOAT)], lambda so_far: [so_far + term])
        return each.result(Value(Kind.FLOAT, sum_, fault="a sum of infinities is not a number"), unknown)
    low, high = min(value.low, 0) * _LONGEST, max(value.high, 0) * _LONGEST
    term = select(counts, widened(value, type_for(low, high)), 0)
    (sum_,), unknown = each.fold([constant(0, term.type)], lambda so_far: [so_far + term])
    return each.result(replace(arithmetic.whole(where, sum_, low, high), unsigned=value.unsigned), unknown)


def _floats(where: str, source: Collection) -> Collection:
    return source.map(lambda element: Element(as_float(where, element.item), element.keep))


def mean(where: str, source: Collection) -> Value:
    numbers = _floats(where, source)
    size = count(where, numbers)
    quotient = arithmetic.divide(where, total(where, numbers), size)
    return replace(quotient.masked(absent=size.data.equals(0) & ~size.unknown), is_time=numbers.example.item.is_time)


def deviation(where: str, source: Collection) -> Value:
    """That of the elements themselves, as NumPy's `std` gives it."""
    centre = replace(mean(where, source), is_time=False)

    def square(element: Element) -> Element:
        distance = arithmetic.floats(where, lambda x: x - centre.data, element.item)
        return Element(arithmetic.multiply(where, distance, distance), element.keep)

    variance = mean(where, source.map(square))
    return replace(arithmetic.floats(where, arithmetic.sqrt, variance), operands=[centre, variance])


def median(where: str, source: Collection) -> Value:
    ordered = listed(_floats(where, source), key=lambda value: value)
    places = (graph.maximum(ordered.size - less, 0) >> 1 for less in (1, 0))
    middle = [index(where, ordered, _whole_count(place)) for place in places]
    return arithmetic.floats(where, lambda x, y: select(x.equals(y), x, (x + y) * 0.5), *middle)


def any_holds(where: str, source: Collection) -> Value:
    loops, (item, keep) = source.open()
    holds = both(keep, as_truth(where, item))
    # Leaving early costs a branch that is hard to foresee, which only costly elements repay.
    leaves_early = holds.data.heavy_inside or len(loops) > 1
    sure, maybe = graph.fold(
        loops,
        [FALSE, FALSE],
        lambda sure, maybe: [sure | holds.data, maybe | holds.extra],
        lambda sure, _: sure if leaves_early else FALSE,
    )
    return Value(
        Kind.TRUTH,
        sure,
        sure if holds.unknown is FALSE else maybe,
        fault=lambda: first_cause(loops, holds, holds.unknown),
    )


def all_hold(where: str, source: Collection) -> Value:
    def fails(element: Element) -> Element:
        test = as_truth(where, element.item)
        return Element(negation(where, test).masked(absent=test.absent), element.keep)

    return negation(where, any_holds(where, source.map(fails)))


def extreme(where: str, source: Collection, greatest: bool, key: Callable[[Item], Item] | None = None) -> Item:
    """The first element with the least or the greatest value, or key."""
    each = _Pass.of(source, lambda item: as_number(where, key(item) if key else item))
    value = each.value
    indices = [loop.counter for loop in each.loops] if key else []

    def update(found: Node, best: Node, *places: Node) -> list[Node]:
        so_far = replace(value, data=best)
        beats = arithmetic.is_less(so_far, value) if greatest else arithmetic.is_less(value, so_far)
        takes = each.counts.data & (beats | ~found)
        return [
            found | takes,
            *(select(takes, *pair) for pair in zip([value.data, *indices], [best, *places], strict=True)),
        ]

    (found, best, *places), unknown = each.fold([FALSE, constant(0, value.data.type), *(ZERO for _ in indices)], update)
    if key:
        revisit = iter(places)
        item = source.walk(lambda *_: next(revisit)).item
    else:
        item = replace(
            value, data=best, extra=FALSE, absent=FALSE, maybe_list=False, literal=None, operands=(), fault=""
        )
    return masked(item, unknown, ~found, each.blamed(unknown))
