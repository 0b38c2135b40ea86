"""Comparisons, and conditions that may be unknown."""

import ast
import math
from dataclasses import replace

from ..errors import Invalid
from . import texts, times
from .arithmetic import check_times, is_less
from .compiler import graph
from .compiler.graph import FALSE, FLOAT, INT, TRUE, WIDE, Node, select
from .values import (
    Item,
    Kind,
    Value,
    as_float,
    as_kind,
    as_number,
    as_truth,
    choose,
    derived,
    each,
    literal,
    nearest_float,
    only_if,
    presence,
    to_single,
    truth,
    widened,
)

LESS, EQUAL, GREATER = 1, 2, 4
#: An operator is the set of outcomes that satisfy it.
OUTCOMES: dict[type, int] = {
    ast.Lt: LESS,
    ast.LtE: LESS | EQUAL,
    ast.Gt: GREATER,
    ast.GtE: GREATER | EQUAL,
    ast.Eq: EQUAL,
    ast.NotEq: LESS | GREATER,
}
#: Floats hold every whole number up to this.
_EXACT = 2**53


def mirrored(outcomes: int) -> int:
    """The operator with its sides swapped."""
    return (outcomes & EQUAL) | (LESS if outcomes & GREATER else 0) | (GREATER if outcomes & LESS else 0)


def negation(where: str, operand: Value) -> Value:
    operand = as_truth(where, operand)
    return Value(Kind.TRUTH, ~operand.extra, ~operand.data, maybe_list=operand.maybe_list, operands=[operand])


def both(*operands: Value) -> Value:
    """`and`. Each condition is needed only where those before it may hold."""
    sure = maybe = TRUE
    for operand in operands:
        needed = only_if(maybe, operand)
        sure, maybe = sure & needed.data, maybe & needed.extra
    return Value(Kind.TRUTH, sure, maybe, maybe_list=any(each.maybe_list for each in operands), operands=operands)


def either(*operands: Value) -> Value:
    return negation("", both(*(negation("", operand) for operand in operands)))


def conditional(where: str, test: Value, yes: Item, no: Item) -> Item:
    chosen = choose(where, test.data, only_if(test.data, yes), only_if(~test.extra, no))
    return each(
        chosen,
        lambda value: replace(value.masked(test.unknown, blame=test), maybe_list=value.maybe_list or test.maybe_list),
    )


def is_missing(item: Item) -> Value:
    value = presence(item)
    gone = value.unknown | value.absent
    return Value(Kind.TRUTH, gone, gone, maybe_list=value.maybe_list)


def fill(where: str, value: Value, filler: Value) -> Value:
    if (value.kind is Kind.TRUTH) != (filler.kind is Kind.TRUTH) and Kind.NULL not in (value.kind, filler.kind):
        as_truth(where, filler if value.kind is Kind.TRUTH else value)
    if value.is_time and filler.kind is Kind.TEXT:
        filler = times.as_time(where, filler)
    if value.single and filler.literal is not None and filler.kind is not Kind.TEXT:
        filler = literal(to_single(filler.literal))  # So that it equals the same literal in a comparison.
    gone = is_missing(value).data
    return choose(where, gone, only_if(gone, filler), value)  # type: ignore[no-any-return]


def is_known(value: Value, fault: str) -> Value:
    """True where a value is there and finite; false where it is absent, and else unknown."""
    if value.kind is not Kind.FLOAT:
        return truth(TRUE, [value])
    return derived(Kind.TRUTH, graph.make("fabs", FLOAT, value.data) < math.inf, TRUE, [value], fault)


def compare(where: str, outcomes: int, left: Value, right: Value) -> Value:
    if Kind.TEXT in (left.kind, right.kind):
        if not (left.is_time or right.is_time):
            return _compare_texts(where, outcomes, as_kind(left, Kind.TEXT), as_kind(right, Kind.TEXT))
        left, right = (times.as_time(where, side) if side.kind is Kind.TEXT else side for side in (left, right))
    check_times(where, left, right)
    left, right = as_number(where, left), as_number(where, right)
    if left.literal is not None:
        if right.literal is not None:
            outcome = LESS if left.literal < right.literal else EQUAL if left.literal == right.literal else GREATER  # type: ignore[operator]
            return literal(bool(outcomes & outcome))
        left, outcomes, right = right, mirrored(outcomes), left
    if left.kind is Kind.WHOLE and right.kind is Kind.WHOLE:
        return truth(_holds(outcomes, is_less(left, right), is_less(right, left)), [left, right])
    if right.literal is not None and left.kind is Kind.FLOAT:
        bound = graph.parameter(float(right.literal))
        if left.single:
            bound = graph.make("single", FLOAT, bound)
        if left.single or float(right.literal) == right.literal:
            return _compare_floats(outcomes, left, replace(right, kind=Kind.FLOAT, data=bound))
    if all(side.kind is Kind.FLOAT or -_EXACT <= side.low <= side.high <= _EXACT for side in (left, right)):
        return _compare_floats(outcomes, as_float(where, left), as_float(where, right))
    if left.kind is Kind.FLOAT:
        left, outcomes, right = right, mirrored(outcomes), left
    return truth(_holds(outcomes, *_whole_against_float(left, right.data)), [left, right])


def _holds(outcomes: int, less: Node, greater: Node) -> Node:
    if outcomes & EQUAL:
        return ~((FALSE if outcomes & LESS else less) | (FALSE if outcomes & GREATER else greater))
    return (less if outcomes & LESS else FALSE) | (greater if outcomes & GREATER else FALSE)


def _compare_floats(outcomes: int, left: Value, right: Value) -> Value:
    """With NaN, neither a comparison nor its opposite surely holds."""
    x, y = left.data, right.data

    def surely(outcomes: int) -> Node:
        forms = {1: x < y, 2: x.equals(y), 3: x <= y, 4: y < x, 5: (x < y) | (y < x), 6: y <= x}
        return forms[outcomes]

    return derived(Kind.TRUTH, surely(outcomes), ~surely(7 - outcomes), [left, right])


def _whole_against_float(whole: Value, number: Node) -> tuple[Node, Node]:
    """Whether it is less, and whether greater. Rounding it to a float can mislead only where the two are then equal."""
    rounded = nearest_float(whole)
    tied = rounded.equals(number)
    exact = select(number < 0.0, number.to(INT).to(WIDE), number.to(INT, signed=False).to(WIDE, signed=False))
    exact = exact + (number >= 2.0**64).to(WIDE)
    data = widened(whole, WIDE)
    return (rounded < number) | (tied & (data < exact)), (number < rounded) | (tied & (exact < data))


def _compare_texts(where: str, outcomes: int, left: Value, right: Value) -> Value:
    """Times are compared as times, however they are written."""
    if left.kind is not right.kind:
        raise Invalid(f"{where} uses text where a number is needed")
    is_equality = outcomes in (EQUAL, LESS | GREATER)
    literals = [str(side.literal) for side in (left, right) if side.literal is not None]
    if literals and all(times.looks_like_a_time(text, with_hours=is_equality) for text in literals):
        return compare(where, outcomes, times.as_time(where, left), times.as_time(where, right))
    if is_equality:
        equal = texts.are_equal(left, right)
        return truth(equal if outcomes == EQUAL else ~equal, [left, right])
    order = texts.order(left, right)
    as_texts = truth(_holds(outcomes, order < 0, order > 0), [left, right])
    if literals:
        return as_texts
    as_times = compare(where, outcomes, times.as_time(where, left), times.as_time(where, right))
    return choose(where, as_times.unknown, as_texts, as_times)  # type: ignore[no-any-return]
