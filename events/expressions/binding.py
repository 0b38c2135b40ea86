"""Turning a parsed expression into nodes, once it is known what its names mean."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import is_text, plain_type
from ..columns import numeric_type
from ..errors import Invalid
from ..layout import Layout
from .comparisons import GREATER, OUTCOMES, AgainstInteger, AgainstNumber, Between, BetweenTexts, mirrored
from .nodes import Arithmetic, AsFloat, Junction, Kind, Literal, Node, Not, NumberColumn, TextColumn
from .syntax import show

#: Gives the node for a name or a field.
Resolver = Callable[[ast.Name | ast.Attribute], Node]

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
    ast.Call: (np.absolute, abs),
}
_HOLDS = (operator.lt, operator.eq, operator.gt)


class Untyped(NumberColumn):
    """A column that holds nothing but nulls, or whose type is not known yet. It fits wherever it stands."""


def column(layout: Layout, name: str) -> Node:
    held = layout.types[layout.position(name)]
    kind = plain_type(held)
    if pa.types.is_null(kind):
        return Untyped(layout, name, Kind.FLOAT)
    if is_text(kind):
        return TextColumn(layout, name)
    if (numeric := numeric_type(kind)) is None:
        raise Invalid(f'column "{name}" holds {held}; an expression can use numbers, booleans and text')
    if pa.types.is_integer(numeric) and numeric.bit_width == 64:
        return NumberColumn(layout, name, Kind.INTEGER)
    node = NumberColumn(layout, name, Kind.FLOAT, single=pa.types.is_float32(numeric))
    return AgainstNumber(node, GREATER, 0) if pa.types.is_boolean(numeric) else node


def bind_condition(tree: ast.expr, resolve: Resolver) -> Node:
    node = bind(tree, resolve)
    if isinstance(node, Untyped):
        return AgainstNumber(node, GREATER, 0)
    if node.kind is not Kind.TRUTH:
        raise Invalid(f"{show(tree)} is {node.kind.value}, not a condition; compare it with something")
    return node


def bind(tree: ast.expr, resolve: Resolver) -> Node:
    match tree:
        case ast.Name() | ast.Attribute():
            return resolve(tree)
        case ast.Constant(value=bool() | int() | float() | str() as value):
            return _literal(tree, lambda: value)
        case ast.BoolOp(op=op, values=values):
            return Junction([bind_condition(value, resolve) for value in values], every=isinstance(op, ast.And))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return Not(bind_condition(operand, resolve))
        case ast.Compare(left=left, ops=[comparison], comparators=[right]):
            return _comparison(tree, bind(left, resolve), OUTCOMES[type(comparison)], bind(right, resolve))
        case ast.UnaryOp(op=sign, operand=operand):
            return _arithmetic(tree, type(sign), [bind(operand, resolve)])
        case ast.BinOp(left=left, op=binary, right=right):
            return _arithmetic(tree, type(binary), [bind(left, resolve), bind(right, resolve)])
        case ast.Call(args=[operand]):
            return _arithmetic(tree, ast.Call, [bind(operand, resolve)])
    raise AssertionError(ast.dump(tree))


def _literal(tree: ast.expr, compute: Callable[[], Any]) -> Literal:
    try:
        value = compute()
        if isinstance(value, str):
            value.encode()
        elif not math.isfinite(value):
            raise OverflowError
    except (ArithmeticError, ValueError):
        raise Invalid(f"{show(tree)} has no finite value") from None
    return Literal(value)


def _number(tree: ast.expr, node: Node, keep_integers: bool = False) -> Node:
    if node.kind is Kind.TEXT:
        raise Invalid(f"{show(tree)} uses text where a number is needed")
    if isinstance(node, Literal):
        return Literal(int(node.value)) if node.kind is Kind.TRUTH else node
    return node if node.kind is Kind.FLOAT or (keep_integers and node.kind is Kind.INTEGER) else AsFloat(node)


def _arithmetic(tree: ast.expr, op: type, operands: list[Node]) -> Node:
    function, fold = _ARITHMETIC[op]
    operands = [_number(tree, operand) for operand in operands]
    constants = [operand.value for operand in operands if isinstance(operand, Literal)]
    if len(constants) == len(operands):  # Integers stay exact, so that 2**64 - 1 can be compared with an id.
        return _literal(tree, lambda: fold(*constants))
    return Arithmetic(function, operands, show(tree))


def _comparison(tree: ast.expr, left: Node, outcomes: int, right: Node) -> Node:
    if Kind.TEXT in (left.kind, right.kind):
        for side in (left, right):
            if isinstance(side, Untyped):
                return AgainstNumber(side, outcomes, 0)
    if left.kind is not Kind.TEXT or right.kind is not Kind.TEXT:
        left, right = _number(tree, left, keep_integers=True), _number(tree, right, keep_integers=True)
    if isinstance(left, Literal):
        if isinstance(right, Literal):
            return Literal(any(outcomes >> i & 1 and holds(left.value, right.value) for i, holds in enumerate(_HOLDS)))
        left, outcomes, right = right, mirrored(outcomes), left
    if left.kind is Kind.TEXT:
        return BetweenTexts(left, outcomes, right)
    if isinstance(right, Literal) and not isinstance(right.value, str):
        return (AgainstInteger if left.kind is Kind.INTEGER else AgainstNumber)(left, outcomes, right.value)
    return Between(left, outcomes, right)
