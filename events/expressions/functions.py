"""The functions of the language. Each declares its arguments and its code here, once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from ..errors import Invalid
from . import arithmetic, collections, logic, physics, reductions, texts, times
from .collections import LARGEST_TUPLE, Collection, Element, as_collection
from .compiler.graph import Node
from .values import Item, Kind, Record, Value, as_number, literal, truth

MANY = 64
_ASCENDING = literal(False)


class Function(NamedTuple):
    """`apply` takes the call's text, for messages, and then the arguments."""

    apply: Callable[..., Item]
    least: int = 1
    most: int = 1
    #: What a column of a text file must hold if it is the first argument, or for numbers any argument.
    reads: Literal["numbers", "texts", "gaps", "anything"] = "numbers"
    keywords: Sequence[str] = ()


def broadcast(function: Callable[..., Item], records: bool = False) -> Callable[..., Item]:
    """A function of single values, or also of `records`, as one that goes through collections element by element."""

    def single(where: str, *operands: Item) -> Item:
        return function(where, *(operands if records else [value_of(where, operand) for operand in operands]))

    def apply(where: str, *operands: Item) -> Item:
        if not any(isinstance(operand, Collection) for operand in operands):
            return single(where, *operands)
        return collections.elementwise(where, lambda *items: Element(single(where, *items)), operands)

    return apply


def value_of(where: str, item: Item) -> Value:
    if isinstance(item, Record):
        raise Invalid(
            f'{where}: {item.name} has fields or keys; pick one, as in {item.name}.name or {item.name}["name"]'
        )
    if isinstance(item, Collection):
        raise Invalid(f"{where} is a list; make one value of it with any, all, count, sum, max or an index")
    if not isinstance(item, Value):
        raise Invalid(f"{where} has several values where one is needed; pick one by its index")
    return item


def _values(where: str, item: Item) -> Collection:
    return as_collection(where, item).map(lambda element: Element(value_of(where, element.item), element.keep))


def _maths(function: Callable[..., Node], count: int = 1) -> Function:
    return Function(broadcast(lambda where, *args: arithmetic.floats(where, function, *args)), count, count)


def _reduction(function: Callable[[str, Collection], Value]) -> Function:
    return Function(lambda where, item: function(where, _values(where, item)))


def _key(where: str, key: Callable[[Item], Item] | None) -> Callable[[Item], Value]:
    return lambda item: as_number(where, value_of(where, key(item) if key else item))


def _extreme(greatest: bool, where: str, *items: Item, key: Callable[[Item], Item] | None = None) -> Item:
    if key:
        return reductions.extreme(
            where, as_collection(where, items if items[1:] else items[0]), greatest, _key(where, key)
        )
    if len(items) == 1:
        return reductions.extreme(where, _values(where, items[0]), greatest)
    return broadcast(partial(arithmetic.extreme, greatest=greatest))(where, *items)


def _sorted(where: str, item: Item, key: Callable[[Item], Item] | None = None, reverse: Item = _ASCENDING) -> Item:
    if not isinstance(descending := value_of(where, reverse).literal, bool):
        raise Invalid(f"{where} needs reverse=True or reverse=False")
    return collections.listed(as_collection(where, item), _key(where, key), descending)


def _combinations(where: str, item: Item, size: Item) -> Item:
    count = value_of(where, size).literal
    if type(count) is not int or not 0 < count <= LARGEST_TUPLE:
        raise Invalid(f"{where} needs a number from 1 to {LARGEST_TUPLE} of elements to combine")
    return collections.combinations(as_collection(where, item), count)


def _length(where: str, item: Item) -> Value:
    if isinstance(item, Value) and item.kind is Kind.TEXT:
        return texts.length(where, item)
    if isinstance(item, Value) and item.kind is Kind.NULL and not item.maybe_list:
        return literal(0).masked(absent=item.absent)
    return reductions.length(as_collection(where, item))


def _bit(where: str, flags: Value, place: Value) -> Value:
    shifted = arithmetic.shift_right(where, flags, place)
    return truth((shifted.data & 1).equals(1), [shifted])


def _several(function: Callable[[str, Sequence[Collection]], Item]) -> Function:
    return Function(lambda where, *items: function(where, [as_collection(where, item) for item in items]), 1, MANY)


_IN_THE_C_LIBRARY = "exp log log2 log10 log1p sin cos tan sinh cosh tanh asin acos atan asinh"

FUNCTIONS: Mapping[str, Function] = {
    **{name: _maths(arithmetic.library(name)) for name in _IN_THE_C_LIBRARY.split()},
    **{name: _maths(arithmetic.primitive(name)) for name in ("sqrt", "floor", "ceil")},
    "round": _maths(arithmetic.primitive("rint")),
    "sign": _maths(arithmetic.sign),
    "atan2": _maths(arithmetic.library("atan2"), 2),
    "abs": Function(broadcast(arithmetic.absolute)),
    "hypot": Function(broadcast(arithmetic.hypot), 2, 2),
    "bit": Function(broadcast(_bit), 2, 2),
    "is_missing": Function(broadcast(lambda _, item: logic.is_missing(item), records=True), reads="gaps"),
    "fill": Function(broadcast(logic.fill), 2, 2, "gaps"),
    # Collections.
    "min": Function(partial(_extreme, False), 1, MANY, keywords=["key"]),
    "max": Function(partial(_extreme, True), 1, MANY, keywords=["key"]),
    "len": Function(_length, reads="texts"),
    "count": Function(lambda where, item: reductions.count(where, as_collection(where, item))),
    "sum": _reduction(reductions.total),
    "mean": _reduction(reductions.mean),
    "std": _reduction(reductions.deviation),
    "median": _reduction(reductions.median),
    "any": _reduction(reductions.any_holds),
    "all": _reduction(reductions.all_hold),
    "sorted": Function(_sorted, keywords=["key", "reverse"]),
    "combinations": Function(_combinations, 2, 2),
    "zip": _several(lambda _, sources: collections.zipped(sources)),
    "concat": _several(collections.concatenated),
    "first": Function(lambda where, item: collections.paired(as_collection(where, item), 0)),
    "second": Function(lambda where, item: collections.paired(as_collection(where, item), 1)),
    # Physics and the sky.
    "delta_phi": Function(broadcast(physics.delta_phi, records=True), 2, 2),
    "delta_r": Function(broadcast(physics.delta_r, records=True), 2, 2),
    "mass": Function(broadcast(physics.mass, records=True), 1, MANY),
    "pt": Function(broadcast(physics.pt, records=True), 1, MANY),
    "separation": Function(broadcast(physics.separation), 4, 4),
    # Text and times.
    "float": Function(broadcast(texts.to_float), reads="anything"),
    "matches": Function(broadcast(texts.matches), 2, 2, "texts"),
    "in_network": Function(broadcast(texts.in_network), 2, 2, "texts"),
    "time": Function(broadcast(times.time), 1, 2, "anything"),
    "duration": Function(broadcast(times.duration)),
    "hour": Function(broadcast(times.hour), reads="anything"),
    "weekday": Function(broadcast(times.weekday), reads="anything"),
}
#: Those of text. The text itself is their first argument.
METHODS: Mapping[str, Function] = {
    "startswith": Function(broadcast(texts.starts_with), 2, 2, "texts"),
    "endswith": Function(broadcast(texts.ends_with), 2, 2, "texts"),
    "lower": Function(broadcast(texts.lower), reads="texts"),
}
