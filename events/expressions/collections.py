"""Collections: an event's lists, and what is made of them. One is a recipe for loops, and holds no elements."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

from ..errors import Invalid
from .arithmetic import as_whole, is_less
from .compiler import graph
from .compiler.graph import FALSE, INT, TRUE, WIDE, ZERO, Loop, Node, constant, maximum, minimum, select
from .logic import both
from .values import (
    ALWAYS,
    Item,
    Kind,
    Value,
    choose,
    each,
    literal,
    masked,
    only_if,
    widened,
)

#: The most elements that `combinations` puts together. A collection that is unknown has at least so many.
LARGEST_TUPLE = 8
_UNEVEN = "it combines lists that differ in length"


class Element(NamedTuple):
    item: Item
    #: Whether it belongs. A collection that cannot be known has at least one element for which this is unknown.
    keep: Value = ALWAYS


#: Given the start and the stop of a loop, gives its index.
Enter = Callable[[Node, Node], Node]


class Collection:
    def __init__(self, walk: Callable[[Enter], Element], origin: str | None = None) -> None:
        """`walk` enters its loops, outermost first, and gives the element within them."""
        self.walk = walk
        #: The list of structs, or the prefix of columns, that it comes from.
        self.origin = origin

    def open(self) -> tuple[list[Loop], Element]:
        """New loops over it, and their element."""
        loops = []

        def enter(start: Node, stop: Node) -> Node:
            loops.append(Loop(graph.variable(stop=stop), start, stop))
            return loops[-1].counter

        return loops, self.walk(enter)

    @cached_property
    def example(self) -> Element:
        return self.open()[1]

    def map(self, change: Callable[[Element], Element]) -> "Collection":
        return Collection(lambda enter: change(self.walk(enter)), self.origin)


class Indexed(Collection):
    """It has an element for each ascending tuple of `order` indices below its size."""

    def __init__(self, size: Node, element: Callable[..., Element], origin: str | None = None, order: int = 1) -> None:
        super().__init__(self._walk, origin)
        self.size = size
        self.order = order
        self._element = element
        self._elements: dict[tuple[Node, ...], Element] = {}
        #: Whether it is sure of each element that it belongs; set where that is known without another loop.
        self.decided: Value | None = None

    def at(self, *indices: Node) -> Element:
        """Indices past its size give any element."""
        if indices not in self._elements:
            self._elements[indices] = self._element(*indices)
        return self._elements[indices]

    def _walk(self, enter: Enter) -> Element:
        indices: list[Node] = []
        for _ in range(self.order):
            indices.append(enter(indices[-1] + 1 if indices else ZERO, self.size))
        return self.at(*indices)

    def map(self, change: Callable[[Element], Element]) -> "Indexed":
        return Indexed(self.size, lambda *indices: change(self.at(*indices)), self.origin, self.order)

    @property
    def is_plain(self) -> bool:
        """Whether its nth element is at index n."""
        return self.order == 1 and self.example.keep.data is TRUE


def as_collection(where: str, item: Item) -> Collection:
    if isinstance(item, Collection):
        return item
    if isinstance(item, tuple):
        return Indexed(constant(len(item)), lambda index: Element(_one_of(where, index, item)))
    if isinstance(item, Value) and item.maybe_list:  # Each null is an empty list.
        element = replace(item, maybe_list=False)
        return Indexed(ZERO, lambda _: Element(element))
    raise Invalid(f"{where} needs a list")


def _one_of(where: str, index: Node, items: Sequence[Item]) -> Item:
    chosen = items[-1]
    for place in reversed(range(len(items) - 1)):
        chosen = choose(where, index.equals(place), items[place], chosen)
    return chosen


def filtered(element: Element, test: Value) -> Element:
    return Element(element.item, both(element.keep, test))


def nested(outer: Collection, inner: Callable[[Item], Collection]) -> Collection:
    """The elements of a collection for each element of another."""

    def walk(enter: Enter) -> Element:
        item, keep = outer.walk(enter)
        skipping = iter([keep.extra])
        own = inner(item).walk(lambda start, stop: enter(start, select(next(skipping, TRUE), stop, start)))
        return Element(own.item, both(keep, own.keep))

    return Collection(walk)


def listed(
    source: Collection, key: Callable[[Item], Value] | None = None, descending: bool = False, least: int = 0
) -> Indexed:
    """The elements that may belong, written down for each event, and perhaps sorted.

    A value of theirs is computed once however often it is read. With fewer than `least`, it may have none.
    """
    loops, (item, keep) = source.open()
    if least and len(loops) == 1:
        loops = [loops[0]._replace(stop=select(loops[0].stop < least, 0, loops[0].stop))]
    order = None
    if key:
        value = only_if(keep.extra, key(item))
        keep = both(keep, is_there(value))
        order = value.data if value.kind is Kind.FLOAT else widened(value, WIDE)
        order = select(value.unknown, 0, order)
    written = graph.List(loops, keep.extra, keep.unknown, order, descending)

    def element(index: Node) -> Element:
        def read(value: Value) -> Value:
            return value.moved(lambda parts: [written.at(index, part) for part in parts])

        if keep.unknown is FALSE:
            return Element(each(item, read))
        return Element(
            each(item, read),
            Value(Kind.TRUTH, written.at(index, keep.data), TRUE, fault=lambda: written.at(index, keep.cause)),
        )

    result = Indexed(written.size, element, source.origin)
    result.decided = ALWAYS
    if keep.unknown is not FALSE:
        result.decided = Value(Kind.TRUTH, ~written.flagged, TRUE, fault=lambda: first_cause(loops, keep, keep.unknown))
    return result


def is_there(value: Value) -> Value:
    """False where a value is absent, and unknown where it is unknown."""
    return Value(Kind.TRUTH, ~(value.unknown | value.absent), ~value.absent, operands=[value])


def first_cause(loops: Sequence[Loop], blamed: Value, unknown: Node) -> Node:
    """The cause of a value in the first pass through some loops in which it is to blame."""
    return graph.fold(loops, [FALSE, ZERO], lambda *_: [unknown, blamed.cause], lambda found, _: found)[1]


def shared(source: Collection) -> Collection:
    """The same collection, whose costly filter is applied once for an event."""
    is_single = isinstance(source, Indexed) and source.order == 1 and source.decided is None
    return listed(source) if is_single and source.example.keep.extra.heavy_inside else source


def flat(source: Collection) -> Indexed:
    """With one index. It is not known of every element that it belongs."""
    if isinstance(source, Indexed) and (source.is_plain or source.decided is not None):
        return source
    return listed(source)


def positions(source: Collection) -> tuple[Indexed, Value]:
    """With its nth element at index n; and whether that is so, which it is not if one may or may not belong."""
    source = flat(source)
    return source, source.decided or ALWAYS


def _unless_unknown(
    size: Node, element: Callable[..., Element], sound: Value, origin: str | None, order: int = 1
) -> Indexed:
    """A collection, which is unknown throughout where it is not `sound`."""
    if sound.data is TRUE:
        return Indexed(size, element, origin, order)

    def spoiled(*indices: Node) -> Element:
        item, keep = element(*indices)
        return Element(masked(item, ~sound.data, blame=sound), keep.masked(~sound.data, blame=sound))

    return Indexed(select(sound.data, size, maximum(size, LARGEST_TUPLE)), spoiled, origin, order)


def _as_index(where: str, value: Value) -> Node:
    """With any that is far beyond every list brought nearer."""
    far = 2**62
    return select(is_less(literal(far), value), far, value.data.to(INT)) if value.high > far else value.data.to(INT)


def index(where: str, source: Collection, place: Value) -> Item:
    """One element, counted from the end if its place is negative."""
    elements, sound = positions(source)
    place = as_whole(where, place)
    at = _as_index(where, place)
    at = select(at < 0, at + elements.size, at)
    item = masked(elements.at(at).item, absent=~at.below(elements.size) | place.absent)
    return masked(masked(item, place.undecided, blame=place), ~sound.data, blame=sound)


def sliced(where: str, source: Collection, start: Value | None, stop: Value | None, step: int) -> Indexed:
    elements, sound = positions(source)
    size = elements.size
    low, high = (ZERO, size) if step > 0 else (constant(-1), size - 1)
    ends = [low, high] if step > 0 else [high, low]
    for which, given in enumerate((start, stop)):
        if given is not None:
            bound = as_whole(where, given)
            at = _as_index(where, bound)
            ends[which] = minimum(maximum(select(at < 0, at + size, at), low), high)
            sound = both(
                sound, Value(Kind.TRUTH, ~bound.unknown, TRUE, operands=[bound], fault=f"{where} has an absent bound")
            )
    span = maximum(ends[1] - ends[0] if step > 0 else ends[0] - ends[1], 0)
    count = graph.make("udiv", INT, span + (abs(step) - 1), constant(abs(step)))
    return _unless_unknown(count, lambda at: Element(elements.at(ends[0] + at * step).item), sound, source.origin)


def zipped(sources: Sequence[Collection]) -> Indexed:
    parts, sounds = zip(*map(positions, sources), strict=True)
    size = reduce(minimum, [part.size for part in parts])
    return _unless_unknown(size, lambda at: Element(tuple(part.at(at).item for part in parts)), both(*sounds), None)


def concatenated(where: str, sources: Sequence[Collection]) -> Indexed:
    parts = list(map(flat, sources))

    def element(at: Node) -> Element:
        pieces = []
        for part in parts:
            pieces.append((at < part.size, part.at(at)))
            at = at - part.size
        chosen = pieces.pop()[1]
        for inside, piece in reversed(pieces):
            chosen = Element(*(choose(where, inside, *pair) for pair in zip(piece, chosen, strict=True)))
        return chosen

    result = Indexed(reduce(Node.__add__, [part.size for part in parts]), element)
    result.decided = both(*(part.decided or ALWAYS for part in parts))
    return result


def combinations(source: Collection, count: int) -> Indexed:
    """The elements are written down first, so that what a function works out of one is not redone for each pair."""
    members = listed(source, least=count)

    def element(*indices: Node) -> Element:
        items, keeps = zip(*map(members.at, indices), strict=True)
        return Element(items, both(*keeps))

    return Indexed(members.size, element, source.origin, count)


def paired(source: Collection, which: int) -> Indexed:
    """For every pair of elements, the first or the second of the two."""
    members = flat(source)

    def element(*indices: Node) -> Element:
        return Element(members.at(indices[which]).item, both(*(members.at(at).keep for at in indices)))

    return Indexed(members.size, element, source.origin, 2)


def elementwise(where: str, function: Callable[..., Element], operands: Sequence[Item]) -> Collection:
    """A function of each element of some collections. A single value goes with each."""
    sources = list(dict.fromkeys(operand for operand in operands if isinstance(operand, Collection)))
    origins = list(dict.fromkeys(source.origin for source in sources if source.origin))
    if len(origins) > 1:
        a, b = origins[:2]
        raise Invalid(
            f"{where} combines {a} and {b} element by element; for every pair write `for a in {a} for b in {b}`, "
            f"or to pair them by position `for a, b in zip({a}, {b})`"
        )

    def apply(elements: Sequence[Element], keep: Value) -> Element:
        items = dict(zip(sources, (element.item for element in elements), strict=True))
        item, test = function(*(items[each] if isinstance(each, Collection) else each for each in operands))
        return Element(item, both(keep, test))

    if len(sources) == 1:
        return sources[0].map(lambda element: apply([element], element.keep))
    parts, sound = _side_by_side(sources)

    def element(*indices: Node) -> Element:
        elements = [part.at(*indices) for part in parts]
        return apply(elements, elements[0].keep)

    sizes = list(dict.fromkeys(part.size for part in parts))
    for size in sizes[1:]:
        sound = both(sound, Value(Kind.TRUTH, size.equals(sizes[0]), TRUE, fault=_UNEVEN))
    return _unless_unknown(sizes[0], element, sound, next(iter(origins), None), parts[0].order)


def _side_by_side(sources: Sequence[Collection]) -> tuple[Sequence[Indexed], Value]:
    """Collections that the same indices run through, if they have the same size; and whether they can be trusted."""
    indexed = [source for source in sources if isinstance(source, Indexed)]
    if len(indexed) == len(sources) and len({source.order for source in indexed}) == 1:
        probe = [graph.variable() for _ in range(indexed[0].order)]
        keeps = {(source.at(*probe).keep.data, source.at(*probe).keep.extra) for source in indexed}
        if keeps == {(TRUE, TRUE)} or (len(keeps) == 1 and len({source.size for source in indexed}) == 1):
            return indexed, ALWAYS
    parts, sounds = zip(*map(positions, sources), strict=True)
    return parts, both(*sounds)
