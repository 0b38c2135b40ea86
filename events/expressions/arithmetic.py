"""Arithmetic. Whole numbers stay exact under + - * // and %, and are unknown past 64 bits. The rest is float64."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..errors import Invalid
from .compiler import graph
from .compiler.graph import FALSE, FLOAT, INT, Node, select
from .values import (
    LEAST,
    MOST,
    Kind,
    Value,
    any_of,
    as_float,
    as_kind,
    as_number,
    choose,
    derived,
    literal,
    nearest_float,
    type_for,
    widened,
)


def floats(where: str, function: Callable[..., Node], *operands: Value, single: bool = False) -> Value:
    """A function of floats that gives NaN for NaN."""
    numbers = [as_float(where, operand) for operand in operands]
    data = function(*(number.data for number in numbers))
    return derived(Kind.FLOAT, data, FALSE, numbers, f"{where} is not a number", single=single)


def primitive(name: str) -> Callable[[Node], Node]:
    """sqrt, fabs, floor, ceil or rint."""
    return lambda x: graph.make(name, FLOAT, x)


def library(name: str) -> Callable[..., Node]:
    return lambda *args: graph.call(name, FLOAT, *args)


sqrt, magnitude, floor = primitive("sqrt"), primitive("fabs"), primitive("floor")


def whole(where: str, data: Node, low: int, high: int, *operands: Value, failed: Node = FALSE) -> Value:
    """The whole number of some data that is exact, and has a sign unless its bounds are those of a uint64."""
    unknown = any_of([failed, *(operand.unknown for operand in operands)])
    if low < LEAST:
        unknown = unknown | (data < LEAST)
    if high > MOST:
        unknown = unknown | (data > MOST)
    low, high = (min(max(bound, LEAST), MOST) for bound in (low, high))
    fault = f"{where} overflows 64 bits, or divides by zero"
    unsigned = any(operand.unsigned for operand in operands)
    return derived(
        Kind.WHOLE, data.to(type_for(low, high)), unknown, operands, fault, low=low, high=high, unsigned=unsigned
    )


def _exactly(where: str, operation: Callable[[Node, Node], Node], bounds: list[int], x: Value, y: Value) -> Value:
    low, high = min(bounds), max(bounds)
    # Arithmetic modulo 2**64 is exact whenever the result fits.
    type_ = type_for(low, high)
    data = operation(widened(x, type_), widened(y, type_))
    if max(-low, high) < 2**127:
        return whole(where, data, low, high, x, y)
    return whole(where, data, low, high, x, y, failed=magnitude(nearest_float(x) * nearest_float(y)) > 2.0**100)


def _numbers(where: str, *operands: Value) -> tuple[list[Value], bool]:
    """The operands as numbers, and whether they are all whole."""
    numbers = [as_number(where, operand) for operand in operands]
    return numbers, all(number.kind is Kind.WHOLE for number in numbers)


def add(where: str, *operands: Value) -> Value:
    (x, y), exact = _numbers(where, *operands)
    total = (
        _exactly(where, Node.__add__, [x.low + y.low, x.high + y.high], x, y)
        if exact
        else floats(where, Node.__add__, x, y)
    )
    return replace(total, is_time=x.is_time != y.is_time)


def subtract(where: str, *operands: Value) -> Value:
    (x, y), exact = _numbers(where, *operands)
    if y.is_time:
        check_times(where, operands[0], y)
    rest = (
        _exactly(where, Node.__sub__, [x.low - y.high, x.high - y.low], x, y)
        if exact
        else floats(where, Node.__sub__, x, y)
    )
    return replace(rest, is_time=x.is_time and not y.is_time)


def check_times(where: str, *operands: Value) -> None:
    """A plain number does not say what it counts."""
    plain = [each for each in operands if not (each.is_time or each.literal is not None or each.data is graph.NAN)]
    if plain and any(each.is_time for each in operands):
        raise Invalid(f'{where} mixes a time with a plain number; say what that counts, as in time(ts, "s")')


def multiply(where: str, *operands: Value) -> Value:
    (x, y), exact = _numbers(where, *operands)
    if not exact:
        return floats(where, Node.__mul__, x, y)
    return _exactly(where, Node.__mul__, [a * b for a in (x.low, x.high) for b in (y.low, y.high)], x, y)


def divide(where: str, x: Value, y: Value) -> Value:
    return floats(where, Node.__truediv__, x, y)


def negate(where: str, operand: Value) -> Value:
    (x,), exact = _numbers(where, operand)
    return (
        subtract(where, literal(0), replace(x, is_time=False))
        if exact
        else floats(where, Node.__neg__, x, single=x.single)
    )


def absolute(where: str, operand: Value) -> Value:
    (x,), exact = _numbers(where, operand)
    if not exact:
        return floats(where, magnitude, x, single=x.single)
    low = x.data.to(INT)
    return whole(where, select(_is_negative(x), -low, low), 0, max(-x.low, x.high), x)


def _is_negative(x: Value) -> Node:
    return x.data < 0 if x.low < 0 else FALSE


def _whole_division(where: str, x: Value, y: Value) -> tuple[Value, Value]:
    """The quotient rounded down, and the remainder with the sign of y. Magnitudes always fit a uint64."""
    dividend, divisor = absolute(where, x), absolute(where, y)
    quotient, remainder = (graph.make(op, INT, dividend.data, divisor.data) for op in ("udiv", "urem"))
    opposite = _is_negative(x) ^ _is_negative(y) if min(x.low, y.low) < 0 else FALSE
    inexact = opposite & ~remainder.equals(0)

    def signed(size: Node, negative: Node, low: int, high: int) -> Value:
        size = size.to(type_for(low, high), signed=False)
        return whole(where, select(negative, -size, size), low, high, x, y, failed=divisor.data.equals(0))

    most = max(divisor.high - 1, 0)
    return (
        signed(quotient + inexact.to(INT), opposite, 0 if opposite is FALSE else -dividend.high, dividend.high),
        signed(select(inexact, divisor.data - remainder, remainder), _is_negative(y), -most if y.low < 0 else 0, most),
    )


def _division_by_literal(where: str, x: Value, divisor: int) -> tuple[Value, Value]:
    """For a positive one, which LLVM turns into a product. Flipping the bits of a negative x makes it round down."""
    flip = -_is_negative(x).to(INT)
    quotient = graph.make("udiv", INT, x.data ^ flip, graph.constant(divisor)) ^ flip
    return (
        whole(where, quotient, x.low // divisor, x.high // divisor, x),
        whole(where, x.data - quotient * divisor, 0, divisor - 1, x),
    )


def _float_division(x: Node, y: Node) -> tuple[Node, Node]:
    """As Python's divmod, but a quotient by zero is infinite."""
    rest = library("fmod")(x, y)
    behind = ~rest.equals(0.0) & ((y < 0.0) ^ (rest < 0.0))
    quotient = primitive("rint")((x - rest) / y) - behind.to(FLOAT)
    return select(y.equals(0.0), x / y, quotient), select(behind, rest + y, rest)


def _division(which: int) -> Callable[[str, Value, Value], Value]:
    def apply(where: str, *operands: Value) -> Value:
        (x, y), exact = _numbers(where, *operands)
        if not exact:
            return floats(where, lambda a, b: _float_division(a, b)[which], x, y)
        if y.literal is not None and y.low > 0 and x.data.type is INT:
            return _division_by_literal(where, x, y.low)[which]
        return _whole_division(where, x, y)[which]

    return apply


floor_divide, modulo = _division(0), _division(1)


def _strict(function: Callable[[Node, Node], Node]) -> Callable[[Node, Node], Node]:
    """IEEE makes numbers of NaN ** 0, 1 ** NaN and hypot(inf, NaN)."""
    return lambda x, y: select(graph.is_nan(x) | graph.is_nan(y), math.nan, function(x, y))


def power(where: str, x: Value, y: Value) -> Value:
    if y.literal == 2:
        return floats(where, lambda base: base * base, x)
    return floats(where, _strict(library("pow")), x, y)


def hypot(where: str, x: Value, y: Value) -> Value:
    def plainly(a: Node, b: Node) -> Node:
        return sqrt(a * a + b * b)

    def scaled(a: Node, b: Node) -> Node:
        # Scaling by a power of two is exact, and keeps the squares within range.
        size = magnitude(a) + magnitude(b)
        one = graph.constant(1.0, FLOAT)
        down, up = (select(size > 2.0**500, 2.0**-n, select(size < 2.0**-500, 2.0**n, one)) for n in (600, -600))
        return plainly(a * down, b * down) * up

    return floats(where, plainly if x.single and y.single else scaled, x, y)


def sign(x: Node) -> Node:
    return select(x > 0.0, 1.0, select(x < 0.0, -1.0, x))


def is_less(x: Value, y: Value) -> Node:
    """For two floats, or two whole numbers."""
    if x.kind is Kind.FLOAT:
        return x.data < y.data
    low, high = min(x.low, y.low), max(x.high, y.high)
    a, b = widened(x, type_for(low, high)), widened(y, type_for(low, high))
    return a.below(b) if low >= 0 and high >= 2**63 else a < b


def extreme(where: str, *operands: Value, greatest: bool) -> Value:
    numbers, exact = _numbers(where, *operands)
    best, *others = numbers if exact else [as_float(where, number) for number in numbers]
    for other in others:
        best = choose(where, is_less(best, other) if greatest else is_less(other, best), other, best)
    absent = any_of([number.absent for number in numbers])
    best = best.masked(any_of([number.unknown for number in numbers]) & ~absent, absent)
    return replace(best, operands=numbers, fault="", single=False)


def as_whole(where: str, operand: Value) -> Value:
    """A float counts if it is whole, as numbers from text often are."""
    x = as_number(where, as_kind(operand, Kind.WHOLE))
    if x.kind is Kind.WHOLE:
        return x
    data = x.data.to(INT)
    unknown = ~data.to(FLOAT).equals(x.data) | (x.data >= 2.0**63)
    return derived(Kind.WHOLE, data, unknown, [x], f"{where} needs whole numbers", low=LEAST, high=2**63 - 1)


def bitwise(operation: Callable[[Node, Node], Node]) -> Callable[[str, Value, Value], Value]:
    """On whole numbers of any type, as 64 bits without a sign."""

    def apply(where: str, *operands: Value) -> Value:
        x, y = (as_whole(where, operand) for operand in operands)
        data = operation(x.data.to(INT), y.data.to(INT))
        return derived(Kind.WHOLE, data, x.unknown | y.unknown, [x, y], high=MOST, unsigned=True)

    return apply


shift_right = bitwise(lambda x, places: select(places.below(64), x >> places, 0))
