"""Turning a parsed expression into nodes, once it is known what its names mean."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrow.arrays import strings
from ..arrow.layout import Layout
from ..errors import Invalid, no_such
from .access import Record, column
from .comparisons import EQUAL, GREATER, LESS, OUTCOMES, AgainstInteger, AgainstNumber, Between, membership, mirrored
from .functions import MATHS, REDUCTIONS
from .lists import Indexed, Masked, Paired, Reduced
from .nodes import Arithmetic, AsFloat, Bitwise, Fill, IsMissing, Junction, Literal, Mapped, Node, Not, Shared
from .syntax import column_name, show
from .times import parse_times, seconds_in
from .values import Kind, Values

_ARITHMETIC: dict[type, tuple[np.ufunc, Callable[..., Any]]] = {
    ast.Add: (np.add, operator.add),
    ast.Sub: (np.subtract, operator.sub),
    ast.Mult: (np.multiply, operator.mul),
    ast.Div: (np.divide, operator.truediv),
    ast.FloorDiv: (np.floor_divide, operator.floordiv),
    ast.Mod: (np.mod, operator.mod),
    ast.Pow: (np.power, lambda x, y: x**y if isinstance(y, int) and 0 <= y <= 64 else math.pow(x, y)),
    ast.USub: (np.negative, operator.neg),
    ast.UAdd: (np.positive, operator.pos),
}
_BITWISE: dict[type, np.ufunc] = {ast.BitAnd: np.bitwise_and, ast.BitOr: np.bitwise_or, ast.RShift: np.right_shift}
_HOLDS = (operator.lt, operator.eq, operator.gt)
_CONSTANTS = {"pi": math.pi}


class Binder:
    """Binds expressions to a layout. What is written the same way twice is one node."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._bound: dict[str, Node | Record] = {}

    def resolve(self, name: ast.Name) -> Node | Record:
        wanted = column_name(name)
        if wanted in self.layout.positions:
            return column(self.layout, wanted)
        if name.id in _CONSTANTS:
            return Literal(_CONSTANTS[name.id])
        raise Invalid(no_such("column", wanted, self.known_names()))

    def known_names(self) -> list[str]:
        return self.layout.names

    def bind(self, tree: ast.expr) -> Node | Record:
        if (text := ast.unparse(tree)) not in self._bound:
            node = self._bind(tree)
            # Work on lists is worth remembering; a plain cut is quicker to redo.
            over_lists = isinstance(node, Node) and any(operand.is_list for operand in node.operands)
            self._bound[text] = Shared(node) if isinstance(node, Node) and over_lists else node
        return self._bound[text]

    def values(self, tree: ast.expr) -> Node:
        if isinstance(node := self.bind(tree), Record):
            raise Invalid(f'{show(tree)} has fields or keys; pick one, as in {node.name}.name or {node.name}["name"]')
        return node

    def scalar(self, tree: ast.expr) -> Node:
        if (node := self.values(tree)).is_list:
            raise Invalid(f"{show(tree)} is a list; make one value of it with any, all, count, sum, max or an index")
        return node

    def number(self, tree: ast.expr) -> Node:
        """One float for each event."""
        return _number(tree, self.scalar(tree))

    def condition(self, tree: ast.expr) -> Node:
        """One truth value for each event."""
        return _truth(tree, self.scalar(tree))

    def _bind(self, tree: ast.expr) -> Node | Record:
        match tree:
            case ast.Name():
                return self.resolve(tree)
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return _literal(tree, lambda: value)
            case ast.Attribute(value=owner, attr=name):
                return self._field(owner, name)
            case ast.Subscript(value=owner, slice=key):
                return self._subscript(owner, key)
            case ast.BoolOp(op=op, values=values):
                return Junction([_truth(each, self.values(each)) for each in values], isinstance(op, ast.And))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return Not(_truth(operand, self.values(operand)))
            case ast.Compare(left=left, ops=[ast.In()], comparators=[ast.List(elts=choices)]):
                return self._member(tree, self.values(left), list(map(self.values, choices)))
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return _comparison(tree, self.values(left), OUTCOMES[type(comparison)], self.values(right))
            case ast.UnaryOp(op=sign, operand=operand):
                return _arithmetic(tree, *_ARITHMETIC[type(sign)], [self.values(operand)])
            case ast.BinOp(left=left, op=binary, right=right) if type(binary) in _BITWISE:
                return _bitwise(tree, type(binary), self.values(left), self.values(right))
            case ast.BinOp(left=left, op=binary, right=right):
                return _arithmetic(tree, *_ARITHMETIC[type(binary)], [self.values(left), self.values(right)])
            case ast.Call(func=ast.Name(id=name), args=arguments):
                return self._call(tree, name, arguments)
        raise AssertionError(ast.dump(tree))

    def _field(self, owner: ast.expr, name: str | int) -> Node | Record:
        if isinstance(record := self.bind(owner), Record):
            return record.field(name)
        if not record.vague:
            raise Invalid(f'{show(owner)} is {record.kind.value}, which has no field "{name}"')
        return record

    def _listed(self, tree: ast.expr, change: Callable[[Node], Node]) -> Node | Record:
        """Apply something that needs a list to one, or to each field of a list of structs."""
        bound = self.bind(tree)
        node = bound.presence() if isinstance(bound, Record) else bound
        if not (node.is_list or node.maybe_list):
            raise Invalid(f"{show(tree)} is not a list")
        return bound.through(change) if isinstance(bound, Record) else change(bound)

    def _subscript(self, owner: ast.expr, key: ast.expr) -> Node | Record:
        index, held = self.values(key), self.bind(owner)
        if not isinstance(index, Literal):
            mask = _truth(key, index)
            return self._listed(owner, lambda node: Masked(node, mask))
        if type(place := index.value) not in (str, int):
            raise Invalid(f"{show(key)} is no index; use a whole number, a key or a condition")
        if isinstance(place, str) or (isinstance(held, Record) and not held.presence().is_list):
            return self._field(owner, place if isinstance(place, str) else int(place))
        return self._listed(owner, lambda node: Indexed(node, int(place)))

    def _member(self, tree: ast.expr, node: Node, choices: list[Node]) -> Node:
        literals = [choice.value for choice in choices if isinstance(choice, Literal)]
        if len(literals) < len(choices) or not literals or isinstance(node, Literal):
            raise Invalid(f"{show(tree)} must ask whether a column's value is among some constants")
        if node.vague:
            return AgainstNumber(node, EQUAL, 0)
        if any(isinstance(value, str) != (node.kind is Kind.TEXT) for value in literals):
            raise Invalid(f"{show(tree)} mixes text and numbers")
        node = node if node.kind is Kind.TEXT else _number(tree, node, keep_integers=True)
        return Mapped(node, Kind.TRUTH, membership(literals, node.single))

    def _call(self, tree: ast.expr, name: str, arguments: list[ast.expr]) -> Node | Record:
        if name in ("first", "second"):
            return self._listed(arguments[0], lambda node: Paired(node, name == "second", show(tree)))
        if name in REDUCTIONS and len(arguments) == 1:
            if name != "count":
                self.values(arguments[0])
            reduced = self._listed(arguments[0], lambda node: _reduction(tree, name, node))
            return reduced.presence() if isinstance(reduced, Record) else reduced
        if name == "is_missing":
            return IsMissing(bound.presence() if isinstance(bound := self.bind(arguments[0]), Record) else bound)
        nodes = list(map(self.values, arguments))
        if name == "fill":
            return _fill(tree, *nodes)
        if name == "bit":
            shifted = _bitwise(tree, ast.RShift, *nodes)
            return AgainstInteger(_bitwise(tree, ast.BitAnd, shifted, Literal(1)), GREATER, 0)
        if name == "time":
            return as_time(tree, nodes[0])
        if name == "duration":
            return Literal(round(1e9 * seconds_in(str(getattr(nodes[0], "value", show(arguments[0]))))))
        return _arithmetic(tree, MATHS[name], lambda *args: float(MATHS[name](*map(float, args))), nodes)


def _literal(tree: ast.expr, compute: Callable[[], Any]) -> Literal:
    try:
        with np.errstate(all="ignore"):
            value = compute()
        if isinstance(value, str):
            value.encode()
        elif not math.isfinite(value):
            raise OverflowError
    except (ArithmeticError, ValueError):
        raise Invalid(f"{show(tree)} has no finite value") from None
    return Literal(value)


def _truth(tree: ast.expr, node: Node) -> Node:
    if node.vague:
        return AgainstNumber(node, GREATER, 0)
    if node.kind is not Kind.TRUTH:
        raise Invalid(f"{show(tree)} is {node.kind.value}, not a condition; compare it with something")
    return node


def _number(tree: ast.expr, node: Node, keep_integers: bool = False) -> Node:
    if node.kind is Kind.TEXT:
        raise Invalid(f"{show(tree)} uses text where a number is needed")
    if isinstance(node, Literal):
        return Literal(int(node.value)) if node.kind is Kind.TRUTH else node
    return node if node.kind is Kind.FLOAT or (keep_integers and node.kind is Kind.INTEGER) else AsFloat(node)


def _as_text(node: Node) -> Node:
    return (
        Mapped(node, Kind.TEXT, lambda values: Values(pa.nulls(len(values.data), pa.string()))) if node.vague else node
    )


def as_time(tree: ast.expr, node: Node) -> Node:
    """Nanoseconds since 1970."""
    if node.is_time or node.vague:
        return node
    if node.kind is not Kind.TEXT:
        raise Invalid(f'{show(tree)} needs a time, or text such as "2026-01-31T12:00:00Z"')
    if isinstance(node, Literal):
        if (parsed := parse_times(strings([str(node.value)]))).missing is not None:
            raise Invalid(f'{node.value!r:.60} is no time; write one such as "2026-01-31T12:00:00Z"')
        node = Literal(int(parsed.data[0]))
    else:
        node = Mapped(node, Kind.INTEGER, lambda values: parse_times(values.data), f"{show(tree)} is no ISO 8601 time")
    node.is_time = True
    return node


def _arithmetic(tree: ast.expr, function: np.ufunc, fold: Callable[..., Any], operands: list[Node]) -> Node:
    operands = [_number(tree, operand) for operand in operands]
    constants = [operand.value for operand in operands if isinstance(operand, Literal)]
    if len(constants) == len(operands):  # Integers stay exact, so that 2**64 - 1 can be compared with an id.
        return _literal(tree, lambda: fold(*constants))
    if function is np.power and constants == [2] and isinstance(operands[1], Literal):
        return Arithmetic(np.square, operands[:1], show(tree))
    return Arithmetic(function, operands, show(tree))


def _bitwise(tree: ast.expr, op: type, *operands: Node) -> Node:
    if op is not ast.RShift and any(operand.kind is Kind.TRUTH for operand in operands):
        return Junction([_truth(tree, operand) for operand in operands], op is ast.BitAnd)
    if op is not ast.RShift and all(operand.vague for operand in operands):  # They may be conditions.
        return operands[0]
    return Bitwise(_BITWISE[op], [_number(tree, operand, keep_integers=True) for operand in operands], show(tree))


def _reduction(tree: ast.expr, name: str, node: Node) -> Node:
    if name in ("any", "all"):
        node = _truth(tree, node)
    elif name != "count" and not (name == "sum" and node.kind is Kind.TRUTH):
        node = _number(tree, node, keep_integers=name in ("min", "max"))
    return Reduced(node, name)


def _is_small_count(node: Node) -> bool:
    """Whether it is a literal that a float64, an int64 and a uint64 all hold."""
    return isinstance(node, Literal) and isinstance(node.value, int) and 0 <= node.value < 2**53


def _fill(tree: ast.expr, node: Node, filler: Node) -> Node:
    if Kind.TEXT in (node.kind, filler.kind):
        node, filler = _as_text(node), _as_text(filler)
    elif Kind.TRUTH in (node.kind, filler.kind):
        node, filler = _truth(tree, node), _truth(tree, filler)
    elif not (node.kind is Kind.INTEGER and _is_small_count(filler)):
        node, filler = _number(tree, node), _number(tree, filler)
    if (node.kind is Kind.TEXT) != (filler.kind is Kind.TEXT):
        raise Invalid(f"{show(tree)} mixes text and numbers")
    filled = Fill(node, filler)
    filled.vague = False
    return filled


def _comparison(tree: ast.expr, left: Node, outcomes: int, right: Node) -> Node:
    if Kind.TEXT in (left.kind, right.kind):
        left, right = (as_time(tree, x) if left.is_time or right.is_time else _as_text(x) for x in (left, right))
    if left.kind is not Kind.TEXT or right.kind is not Kind.TEXT:
        left, right = _number(tree, left, keep_integers=True), _number(tree, right, keep_integers=True)
    if isinstance(left, Literal):
        if isinstance(right, Literal):
            holding = zip((LESS, EQUAL, GREATER), _HOLDS, strict=True)
            return Literal(any(outcomes & outcome and holds(left.value, right.value) for outcome, holds in holding))
        left, outcomes, right = right, mirrored(outcomes), left
    if isinstance(right, Literal) and not isinstance(right.value, str):
        return (AgainstInteger if left.kind is Kind.INTEGER else AgainstNumber)(left, outcomes, right.value)
    return Between(left, outcomes, right)
