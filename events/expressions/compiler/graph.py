"""The graph that expressions are lowered to: primitive operations on the values of one event.

Every operation gives some value for any operands, and every read of memory is bounded. So a node may be computed for
an event that does not need it, and the language's rules for nulls and overflow are ordinary nodes. Equal nodes are one
object, which is how paths share their work.
"""

import enum
import itertools
import operator
import struct
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, Union

T = TypeVar("T")
Operand = Union["Node", bool, int, float]


class Type(enum.Enum):
    BOOL = 1
    INT = 64
    WIDE = 128
    FLOAT = 0
    #: Several values, of which `pick` takes one.
    TUPLE = -1


BOOL, INT, WIDE, FLOAT, TUPLE = Type
#: These cannot run in a vector loop, and are worth sparing the events that do not need them.
HEAVY = {"call", "fold", "list", "external"}
#: Roughly in cycles; other operations take one.
_COSTS = {"div": 8, "sqrt": 10, "udiv": 20, "urem": 20}
_FOLDED: dict[str, Callable[[Any, Any], Any]] = {"<": operator.lt, "<=": operator.le, "==": operator.eq}
_FOLDED |= {"add": operator.add, "sub": operator.sub}
_NO_VARIABLES: frozenset["Node"] = frozenset()


class Node:
    """Integers wrap around, and compare with a sign. `>>` shifts zeros in. A comparison with NaN is false."""

    __slots__ = ("__weakref__", "args", "cost", "detail", "free", "heavy", "heavy_inside", "op", "type")

    def __init__(self, op: str, type_: Type, args: tuple["Node", ...], detail: Any, binds: Iterable["Node"] = ()):
        self.op = op
        self.type = type_
        self.args = args
        self.detail = detail
        free = _NO_VARIABLES.union(*[arg.free for arg in args if arg.free]).difference(binds)
        #: The loop variables that it depends on. Without any, it has one value for an event.
        self.free: frozenset[Node] = frozenset([self]) if op == "variable" else free
        self.heavy: bool = op in HEAVY or any(arg.heavy for arg in args)
        #: Whether it has heavy work that is done anew for each value of a loop variable.
        self.heavy_inside: bool = bool(free) and (op in HEAVY or any(arg.heavy_inside for arg in args))
        self.cost: int = 0 if op in HEAVY else min(_COSTS.get(op, 1) + max([a.cost for a in args], default=-1), 999)

    def _lift(self, other: Operand) -> "Node":
        return other if isinstance(other, Node) else constant(other, self.type)

    def _binary(self, op: str, other: Operand, type_: Type | None = None) -> "Node":
        other = self._lift(other)
        assert other.type is self.type
        if self.op == other.op == "constant" and op in _FOLDED:
            return constant(_FOLDED[op](self.detail, other.detail), type_ or self.type)
        return make(op, type_ or self.type, self, other)

    def __add__(self, other: Operand) -> "Node":
        return self._binary("add", other)

    def __sub__(self, other: Operand) -> "Node":
        return self._binary("sub", other)

    def __mul__(self, other: Operand) -> "Node":
        return self._binary("mul", other)

    def __truediv__(self, other: Operand) -> "Node":
        return self._binary("div", other)

    def __neg__(self) -> "Node":
        return make("negate", self.type, self)

    def __rshift__(self, other: Operand) -> "Node":
        return self._binary("shift", self._lift(other) & (self.type.value - 1))

    def __xor__(self, other: Operand) -> "Node":
        return self._binary("xor", other)

    def __and__(self, other: Operand) -> "Node":
        other = self._lift(other)
        if self.op == other.op == "constant":
            return constant(self.detail & other.detail, self.type)
        if self is FALSE or other is TRUE or self is other:
            return self
        return other if other is FALSE or self is TRUE else self._binary("and", other)

    def __or__(self, other: Operand) -> "Node":
        other = self._lift(other)
        if self is TRUE or other is FALSE or self is other:
            return self
        return other if other is TRUE or self is FALSE else self._binary("or", other)

    def __invert__(self) -> "Node":
        if self.op == "constant":
            return constant(not self.detail, BOOL)
        return self.args[0] if self.op == "not" else make("not", BOOL, self)

    def __lt__(self, other: Operand) -> "Node":
        return self._binary("<", other, BOOL)

    def __le__(self, other: Operand) -> "Node":
        return self._binary("<=", other, BOOL)

    def __gt__(self, other: Operand) -> "Node":
        return self._lift(other) < self

    def __ge__(self, other: Operand) -> "Node":
        return self._lift(other) <= self

    def equals(self, other: Operand) -> "Node":
        return TRUE if other is self and self.type is not FLOAT else self._binary("==", other, BOOL)

    def below(self, other: Operand) -> "Node":
        """Less, with both taken to have no sign."""
        other = self._lift(other)
        return TRUE if self.op == "variable" and self.detail is other else self._binary("below", other, BOOL)

    def to(self, type_: Type, signed: bool = True) -> "Node":
        """Converted. A float that does not fit an integer gives the nearest that does."""
        return self if type_ is self.type else make("convert", type_, self, detail=signed and self.type is not BOOL)


_nodes: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_making = threading.Lock()


def make(op: str, type_: Type, *args: Node, detail: Hashable = None, binds: Iterable[Node] = ()) -> Node:
    # The key must not hold the operands, or a graph would be freed only a layer at a time.
    key = op, type_, struct.pack("d", detail) if isinstance(detail, float) else detail, *map(id, args)
    with _making:
        return _nodes.get(key) or _nodes.setdefault(key, Node(op, type_, args, detail, binds))


def constant(value: bool | int | float, type_: Type = INT) -> Node:
    if type_ in (INT, WIDE):
        half = 1 << type_.value - 1
        return make("constant", type_, detail=(int(value) + half) % (2 * half) - half)
    return make("constant", type_, detail=float(value) if type_ is FLOAT else bool(value))


FALSE = constant(False, BOOL)
TRUE = constant(True, BOOL)
ZERO = constant(0)
NAN = constant(float("nan"), FLOAT)
#: The number of the event in its batch, and in its block.
ROW = make("row", INT)
ROW_IN_BLOCK = make("row in block", INT)


def word(name: Hashable) -> Node:
    """64 bits that are the same for a whole batch, such as an address. An int names itself."""
    return make("word", INT, detail=name)


def parameter(value: float) -> Node:
    """A constant that is not part of the code, so that cuts which differ only in it are compiled once."""
    return bits_as(word(struct.unpack("q", struct.pack("d", value))[0]), FLOAT)


def bits_as(node: Node, type_: Type) -> Node:
    return make("bits", type_, node)


def is_nan(node: Node) -> Node:
    return ~node.equals(node)


def select(condition: Node, yes: Operand, no: Operand) -> Node:
    """One of the two must be a node."""
    yes, no = (yes, yes._lift(no)) if isinstance(yes, Node) else (no._lift(yes), no)  # type: ignore[union-attr]
    assert isinstance(no, Node)
    assert yes.type is no.type
    if condition is TRUE or yes is no:
        return yes
    return no if condition is FALSE else make("select", yes.type, condition, yes, no)


def minimum(x: Node, y: Operand) -> Node:
    return select(x < y, x, y)


def maximum(x: Node, y: Operand) -> Node:
    return select(x > y, x, y)


def load(dtype: str, address: Node, index: Node, allowed: Node = TRUE) -> Node:
    """An element of an array, of a NumPy type such as "f4" or "u2"; 0 unless it is `allowed`."""
    type_ = {"f": FLOAT, "b": BOOL}.get(dtype[0], WIDE if dtype == "i16" else INT)
    return make("load", type_, address, index, allowed, detail=dtype)


def call(name: str, type_: Type, *args: Node) -> Node:
    """A function of the C library that has no effects."""
    return make("call", type_, *args, detail=name)


def pick(values: Node, which: Hashable, type_: Type) -> Node:
    return make("pick", type_, values, detail=which)


def only_if(condition: Node, parts: Sequence[Node]) -> list[Node]:
    """The same nodes, with a note that any value will do for them where a condition does not hold."""
    heavy = [part for part in dict.fromkeys(parts) if part.heavy]
    if condition is TRUE or not heavy:
        return list(parts)
    guarded = make("only if", TUPLE, condition, *heavy)
    return [pick(guarded, heavy.index(part), part.type) if part.heavy else part for part in parts]


def variable(type_: Type = INT, stop: Node | None = None) -> Node:
    """A new loop variable. One with a `stop` is never negative, and always less than that."""
    return Node("variable", type_, (), stop)


class Loop(NamedTuple):
    counter: Node
    start: Node
    stop: Node


def loops_of(node: Node) -> list[Loop]:
    """Of a fold or a list, outermost first."""
    return [Loop(*node.args[3 * n : 3 * n + 3]) for n in range(node.detail[0])]


def fold(
    loops: Sequence[Loop],
    first: Sequence[Node],
    update: Callable[..., Sequence[Node]],
    done: Callable[..., Node] = lambda *_: FALSE,
) -> list[Node]:
    """Some values, after `update` has been applied to them in nested loops. It ends early once they are `done`."""
    carried = [variable(each.type) for each in first]
    updated = update(*carried)
    args = [*itertools.chain(*loops), *carried, *first, *updated, done(*updated)]
    node = make(
        "fold", TUPLE, *args, detail=(len(loops), len(first)), binds=[*(loop.counter for loop in loops), *carried]
    )
    return [pick(node, number, each.type) for number, each in enumerate(first)]


def parts_of(node: Node) -> tuple[tuple[Node, ...], tuple[Node, ...], tuple[Node, ...], Node]:
    """A fold's carried variables, their first and their updated values, and whether it is done."""
    depth, count = node.detail
    rest = node.args[3 * depth :]
    return rest[:count], rest[count : 2 * count], rest[2 * count : -1], rest[-1]


class List(NamedTuple):
    """The passes through some loops for which `keep` holds, written down for one event at a time."""

    loops: Sequence[Loop]
    keep: Node
    #: `flagged` says whether it held in any pass that was kept.
    flag: Node
    #: If given, the list is sorted by it, and stably.
    key: Node | None = None
    descending: bool = False

    def _node(self, scope: Iterable[Node] = ()) -> Node:
        indices = [loop.counter for loop in self.loops]
        args = [*itertools.chain(*self.loops), self.keep, self.flag, self.key or ZERO, *sorted(scope, key=id)]
        detail = len(self.loops), self.key is not None, self.descending
        return make("list", TUPLE, *args, detail=detail, binds=indices)

    @property
    def size(self) -> Node:
        return pick(self._node(), 0, INT)

    @property
    def flagged(self) -> Node:
        return pick(self._node(), 1, BOOL)

    def at(self, index: Node, value: Node) -> Node:
        """What a node of the loops was in the pass at an index; 0 past the end."""
        if value.op == "constant":
            return value
        indices = [loop.counter for loop in self.loops]
        # A value that depends on more than the list does must be written down anew whenever that changes.
        node = self._node(value.free.difference(indices, self._node().free))
        return make("at", value.type, node, index, index.below(self.size), value, detail=len(indices), binds=indices)


def append(area: Node, keep: Node, parts: Sequence[Node]) -> Node:
    """Add a row of 16-byte cells to an area, which starts with its count and its room. Gives 1 if it is to be kept."""
    return make("append", INT, area, keep, *parts)


def walk(roots: Iterable[T], children: Callable[[T], Iterable[T]] = operator.attrgetter("args")) -> Iterator[T]:
    """Each node that can be reached, once, and after its children."""
    seen: set[T] = set()
    stack: list[tuple[T | None, Iterator[T]]] = [(None, iter(roots))]
    while stack:
        parent, rest = stack[-1]
        for node in rest:
            if node not in seen:
                seen.add(node)
                stack.append((node, iter(children(node))))
                break
        else:
            stack.pop()
            if parent is not None:
                yield parent
