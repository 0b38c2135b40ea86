"""Lowering a parsed expression to the graph, once it is known what its names mean."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..errors import Invalid, no_such
from . import arithmetic, collections, logic, membership
from .collections import Collection, Element, as_collection
from .columns import Columns
from .compiler.graph import Node
from .functions import FUNCTIONS, METHODS, broadcast, value_of
from .syntax import column_name, names
from .values import Item, Kind, Record, Value, as_float, as_number, as_truth, is_null, literal

#: What the `for` and `lambda` around an expression have named.
Scope = Mapping[str, Item]
_OUTERMOST: Scope = {}

#: Each operator's code for values, and for literals. Those stay exact, so that 2**64 - 1 can be compared with an id.
_OPERATORS: dict[type, tuple[Callable[..., Value], Callable[..., Any]]] = {
    ast.Add: (arithmetic.add, operator.add),
    ast.Sub: (arithmetic.subtract, operator.sub),
    ast.Mult: (arithmetic.multiply, operator.mul),
    ast.Div: (arithmetic.divide, operator.truediv),
    ast.FloorDiv: (arithmetic.floor_divide, operator.floordiv),
    ast.Mod: (arithmetic.modulo, operator.mod),
    ast.Pow: (arithmetic.power, lambda x, y: x**y if isinstance(y, int) and 0 <= y <= 64 else math.pow(x, y)),
    ast.USub: (arithmetic.negate, operator.neg),
    ast.UAdd: (as_number, operator.pos),
}
#: An expression within loops is lowered anew for each of them, which must not go on for ever.
_MOST_WORK = 500_000


class Binder:
    """Binds expressions to the columns of a layout. What is written the same way twice is one item."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self._bound: dict[str, Item] = {}
        self._texts: dict[ast.expr, tuple[str, set[str]]] = {}
        self._work = 0

    def resolve(self, name: ast.Name) -> Item:
        wanted = column_name(name)
        if wanted in self.columns:
            return self.columns.get(wanted)
        if name.id == "pi":
            return literal(math.pi)
        raise Invalid(no_such("column", wanted, self.known_names()))

    def known_names(self) -> list[str]:
        return self.columns.names()

    def where(self, tree: ast.expr) -> str:
        """An expression as messages quote it."""
        return f"`{self._described(tree)[0]:.200}`"

    def _described(self, tree: ast.expr) -> tuple[str, set[str]]:
        if tree not in self._texts:
            self._texts[tree] = ast.unparse(tree), {name.id for name, _ in names(tree)}
        return self._texts[tree]

    def scalar(self, tree: ast.expr, scope: Scope = _OUTERMOST) -> Value:
        return value_of(self.where(tree), self.bind(tree, scope))

    def number(self, tree: ast.expr) -> Value:
        return as_float(self.where(tree), self.scalar(tree))

    def condition(self, tree: ast.expr, scope: Scope = _OUTERMOST) -> Value:
        return as_truth(self.where(tree), self.scalar(tree, scope))

    def bind(self, tree: ast.expr, scope: Scope = _OUTERMOST) -> Item:
        self._work += 1
        if self._work > _MOST_WORK:
            raise Invalid("the expressions on lists are too complex to compile; simplify them")
        text, read = self._described(tree)
        if not read.isdisjoint(scope):
            return self._bind(tree, scope)
        if text not in self._bound:
            self._bound[text] = self._bind(tree, {})
        return self._bound[text]

    def _bind(self, tree: ast.expr, scope: Scope) -> Item:
        where, bind = self.where(tree), partial(self.bind, scope=scope)
        match tree:
            case ast.Name(id=name):
                return scope[name] if name in scope else self.resolve(tree)
            case ast.Constant(value=str(text)):
                return self.columns.text(text)
            case ast.Constant(value=bool() | int() | float() as number):
                return _folded(where, lambda: number)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                return tuple(map(bind, parts))
            case ast.Attribute(value=owner, attr=name):
                return _field(self.where(owner), bind(owner), name)
            case ast.Subscript(value=owner, slice=ast.Slice() as part):
                return self._slice(where, as_collection(where, bind(owner)), part, scope)
            case ast.Subscript(value=owner, slice=key):
                return _subscript(where, self.where(owner), bind(owner), bind(key))
            case ast.BoolOp(op=op, values=parts):
                return broadcast(partial(_junction, isinstance(op, ast.And), list(map(self.where, parts))))(
                    where, *map(bind, parts)
                )
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return broadcast(logic.negation)(self.where(operand), bind(operand))
            case ast.UnaryOp(op=sign, operand=operand):
                return broadcast(partial(_operation, type(sign)))(where, bind(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return broadcast(partial(_operation, type(op)))(where, bind(left), bind(right))
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as op], comparators=[right]):
                return broadcast(partial(self._member, bind(right), isinstance(op, ast.In)))(where, bind(left))
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return broadcast(lambda where, *sides: logic.compare(where, logic.OUTCOMES[type(op)], *sides))(
                    where, bind(left), bind(right)
                )
            case ast.IfExp(test=test, body=yes, orelse=no):
                return _conditional(where, self.where(test), bind(test), bind(yes), bind(no))
            case ast.GeneratorExp() | ast.ListComp():
                result = self._comprehension(tree.elt, tree.generators, scope)
                _ = result.example  # So that a mistake in it is found now.
                return result
            case ast.Call(func=ast.Attribute(value=owner, attr=name), args=arguments):
                return self._method(where, name, bind(owner), list(map(bind, arguments)))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
                options = {str(keyword.arg): self._option(keyword.value, scope) for keyword in keywords}
                return FUNCTIONS[name].apply(where, *self._arguments(arguments, scope), **options)
        raise AssertionError(ast.dump(tree))

    def _arguments(self, arguments: Sequence[ast.expr], scope: Scope) -> list[Item]:
        items = []
        for argument in arguments:
            if not isinstance(argument, ast.Starred):
                items.append(self.bind(argument, scope))
            elif isinstance(parts := self.bind(argument.value, scope), tuple):
                items += parts
            else:
                raise Invalid(f"{self.where(argument)} needs a tuple, such as one of `combinations`")
        return items

    def _option(self, tree: ast.expr, scope: Scope) -> Item:
        if isinstance(tree, ast.Lambda):
            return lambda item: self.bind(tree.body, {**scope, tree.args.args[0].arg: item})
        return self.bind(tree, scope)

    def _method(self, where: str, name: str, owner: Item, arguments: list[Item]) -> Item:
        if not (arguments and isinstance(arguments[0], tuple)):
            return METHODS[name].apply(where, owner, *arguments)
        tests = [METHODS[name].apply(where, owner, choice) for choice in arguments[0]]
        return broadcast(lambda _, *each: logic.either(*each))(where, *tests)

    def _member(self, container: Item, inside: bool, where: str, value: Value) -> Value:
        if isinstance(container, tuple) and all(getattr(choice, "literal", None) is not None for choice in container):
            holds = membership.among_literals(where, self.columns, value, container)
        else:
            holds = membership.within(where, value, container)
        return holds if inside else membership.outside(where, holds, value, container)

    def _slice(self, where: str, source: Collection, part: ast.Slice, scope: Scope) -> Collection:
        start, stop, step = (self.scalar(end, scope) if end else None for end in (part.lower, part.upper, part.step))
        stride = step.literal if step else 1
        if type(stride) is not int or not 0 < abs(stride) < 2**31:
            raise Invalid(f"{where} needs a whole number other than 0 as its step")
        return collections.sliced(where, source, start, stop, stride)

    def _comprehension(self, result: ast.expr, loops: Sequence[ast.comprehension], scope: Scope) -> Collection:
        loop, *inner = loops
        source = as_collection(f"`for` over {self.where(loop.iter)}", self.bind(loop.iter, scope))

        def scope_of(item: Item) -> Scope:
            return {**scope, **self._unpacked(loop.target, item)}

        def tested(element: Element) -> Element:
            tests = [self.condition(test, scope_of(element.item)) for test in loop.ifs]
            return Element(element.item, logic.both(element.keep, *tests))

        def finished(element: Element) -> Element:
            item = self.bind(result, scope_of(element.item))
            if isinstance(item, Collection):
                raise Invalid(f"{self.where(result)} makes lists within a list; use a second `for`, or a reduction")
            return Element(item, element.keep)

        source = source.map(tested) if loop.ifs else source
        if inner:
            return collections.nested(source, lambda item: self._comprehension(result, inner, scope_of(item)))
        return source.map(finished)

    def _unpacked(self, target: ast.expr, item: Item) -> dict[str, Item]:
        if isinstance(target, ast.Name):
            return {target.id: item}
        assert isinstance(target, ast.Tuple)
        parts = (item,) * len(target.elts) if is_null(item) else item
        if not isinstance(parts, tuple) or len(parts) != len(target.elts):
            raise Invalid(f"{self.where(target)} needs tuples of {len(target.elts)}, as `combinations` and `zip` give")
        return {
            name: each for pair in zip(target.elts, parts, strict=True) for name, each in self._unpacked(*pair).items()
        }


def _folded(where: str, compute: Callable[[], Any]) -> Value:
    try:
        number = compute()
        if math.isfinite(number):
            return literal(number)
    except (ArithmeticError, ValueError):
        pass
    raise Invalid(f"{where} has no finite value")


def _junction(every: bool, places: Sequence[str], _: str, *operands: Value) -> Value:
    return (logic.both if every else logic.either)(*map(as_truth, places, operands))


def _operation(op: type, where: str, *operands: Value) -> Value:
    if op is ast.RShift:
        return arithmetic.shift_right(where, *operands)
    if op in (ast.BitAnd, ast.BitOr):
        if any(operand.kind is Kind.TRUTH for operand in operands):
            return _junction(op is ast.BitAnd, [where, where], where, *operands)
        if all(map(is_null, operands)):  # They may be conditions.
            return operands[0]
        return arithmetic.bitwise(Node.__and__ if op is ast.BitAnd else Node.__or__)(where, *operands)
    on_values, on_literals = _OPERATORS[op]
    if all(isinstance(operand.literal, int | float) and not operand.is_time for operand in operands):
        return _folded(where, lambda: on_literals(*(operand.literal for operand in operands)))
    return on_values(where, *operands)


def _field(where: str, owner: Item, name: str | int) -> Item:
    if isinstance(owner, Collection):
        fields = owner.map(lambda element: Element(_field(where, element.item, name), element.keep))
        _ = fields.example
        return fields
    if isinstance(owner, Record):
        return owner.field(name)
    if not is_null(owner):
        raise Invalid(
            f'{where} is {owner.kind.value if isinstance(owner, Value) else "a tuple"}, which has no field "{name}"'
        )
    return owner


def _subscript(where: str, owner_where: str, owner: Item, key: Item) -> Item:
    place = key.literal if isinstance(key, Value) else None
    if isinstance(place, str) or (isinstance(owner, Record) and type(place) is int):
        return _field(owner_where, owner, place)
    if isinstance(owner, tuple) and type(place) is int:
        if not -len(owner) <= place < len(owner):
            raise Invalid(f"{where} is past the end of a tuple of {len(owner)}")
        return owner[place]
    source = as_collection(where, owner)
    if isinstance(place, float):
        raise Invalid(f"{where} has no index; use a whole number, a key or a condition")
    if is_null(key):  # It may be an index or a condition.
        return replace(key, maybe_list=True)
    if isinstance(key, Value) and key.kind in (Kind.WHOLE, Kind.FLOAT):
        return collections.index(where, source, key)
    if not isinstance(owner, Collection | tuple):
        return source
    chosen = collections.elementwise(
        where, lambda item, test: Element(item, as_truth(where, value_of(where, test))), [source, key]
    )
    _ = chosen.example
    return chosen


def _conditional(where: str, test_where: str, test: Item, yes: Item, no: Item) -> Item:
    def apply(where: str, test: Item, yes: Item, no: Item) -> Item:
        return logic.conditional(where, as_truth(test_where, value_of(test_where, test)), yes, no)

    if isinstance(test, Value) and any(
        isinstance(branch, Collection) for branch in (yes, no)
    ):  # One list or the other.
        holds = as_truth(test_where, test)
        options = [
            as_collection(where, branch).map(lambda element, wanted=wanted: collections.filtered(element, wanted))  # type: ignore[misc]
            for branch, wanted in ((yes, holds), (no, logic.negation(where, holds)))
        ]
        return collections.concatenated(where, options)
    return broadcast(apply, records=True)(where, test, yes, no)
