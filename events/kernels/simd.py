"""Vectors of 16 lanes for kernels. LLVM lowers them to AVX-512, AVX2, SSE or NEON, whichever the CPU has."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

from .jit import intrinsic

LANES = 16
_I16, _I32, _I64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)


class Vector(numba.types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.is_float = isinstance(dtype, numba.types.Float)
        super().__init__(f"{dtype}x{LANES}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), LANES))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(Vector(array_type.dtype)).as_pointer())


def _shuffle(builder: Any, x: Any, y: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(x, y, ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes)))


def _call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _compare(builder: Any, vector: Vector, op: str, x: Any, y: Any) -> Any:
    return builder.fcmp_ordered(op, x, y) if vector.is_float else builder.icmp_signed(op, x, y)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The lanes from `index` of a contiguous array, counted as if it were flat."""
    return Vector(array.dtype)(array, numba.int64), lambda c, b, _, a: b.load(_pointer(c, b, array, *a), align=1)


@intrinsic
def load_floats_at(_: Any, address: Any) -> Any:
    """The float32 lanes at an address."""
    floats = Vector(numba.float32)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], context.get_value_type(floats).as_pointer()), align=1)

    return floats(numba.int64), emit


@intrinsic
def magnitude(_: Any, x: Any) -> Any:
    return x(x), lambda _, builder, __, args: _call(builder, f"llvm.fabs.v{LANES}f32", args[0].type, *args)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1]), align=1)

    return numba.void(array, numba.int64, Vector(array.dtype)), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        one = builder.insert_element(ir.Constant(context.get_value_type(signature.return_type), None), args[0], _I32(0))
        return _shuffle(builder, one, one, [0] * LANES)

    return Vector(value)(value), emit


def _lanewise(emit: Callable[[Any, Vector, Any, Any], Any]) -> Callable[..., Any]:
    def definition(_: Any, x: Any, y: Any) -> Any:
        return x(x, x), lambda _, builder, __, args: emit(builder, x, *args)

    return intrinsic(definition)


add = _lanewise(lambda b, v, x, y: b.fadd(x, y) if v.is_float else b.add(x, y))
subtract = _lanewise(lambda b, v, x, y: b.fsub(x, y) if v.is_float else b.sub(x, y))
minimum = _lanewise(lambda b, v, x, y: b.select(_compare(b, v, "<", x, y), x, y))
maximum = _lanewise(lambda b, v, x, y: b.select(_compare(b, v, ">", x, y), x, y))
#: The last lane of x, then all but the last of y.
shift_in = _lanewise(lambda b, _, x, y: _shuffle(b, x, y, range(LANES - 1, 2 * LANES - 1)))


@intrinsic
def merge(_: Any, x: Any, y: Any) -> Any:
    """The lesser and the greater half of two sorted vectors, each sorted, by a bitonic network."""
    result = numba.types.UniTuple(x, 2)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        def ordered(a: Any, b: Any) -> list[Any]:
            return [builder.select(_compare(builder, x, op, a, b), a, b) for op in "<>"]

        halves = ordered(args[0], _shuffle(builder, args[1], args[1], range(LANES)[::-1]))
        for step in (8, 4, 2, 1):
            partners = [lane ^ step for lane in range(LANES)]
            choices = [lane + LANES * (lane & step > 0) for lane in range(LANES)]
            pairs = [ordered(half, _shuffle(builder, half, half, partners)) for half in halves]
            halves = [_shuffle(builder, low, high, choices) for low, high in pairs]
        return context.make_tuple(builder, result, halves)

    return result(x, x), emit


@intrinsic
def where_below(_: Any, x: Any, y: Any, chosen: Any, otherwise: Any) -> Any:
    """Lanes of `chosen` where x < y, and of `otherwise` elsewhere."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(_compare(builder, x, "<", args[0], args[1]), args[2], args[3])

    return chosen(x, x, chosen, chosen), emit


@intrinsic
def where_number(_: Any, x: Any, chosen: Any, otherwise: Any) -> Any:
    """Lanes of `chosen`, and of `otherwise` where x is NaN."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("ord", args[0], args[0]), args[1], args[2])

    return chosen(x, chosen, chosen), emit


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, total: Any) -> Any:
    """`x * y + total` for floats or vectors of them, in one rounding where the CPU can."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        suffix = f"v{LANES}f{x.dtype.bitwidth}" if isinstance(x, Vector) else f"f{x.bitwidth}"
        return _call(builder, f"llvm.fmuladd.{suffix}", args[0].type, *args)

    return x(x, x, x), emit


@intrinsic
def below(_: Any, x: Any, y: Any) -> Any:
    """An integer with a bit set for each lane where x < y."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(_compare(builder, x, "<", *args), ir.IntType(LANES)), _I64)

    return numba.int64(x, x), emit


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def highest_bit(_: Any, mask: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.sub(args[0].type(63), builder.ctlz(args[0], cgutils.true_bit))

    return numba.int64(numba.int64), emit


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def as_floats(_: Any, x: Any) -> Any:
    floats = Vector(numba.float32)
    return floats(x), lambda context, builder, _, args: builder.sitofp(args[0], context.get_value_type(floats))


@intrinsic
def float_bits(_: Any, x: Any) -> Any:
    return numba.int32(numba.float32), lambda _, builder, __, args: builder.bitcast(args[0], _I32)


@intrinsic
def lane_keys(_: Any, x: Any) -> Any:
    """Integers that order like non-negative float32 lanes, with each lane's number in place of the low four bits."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        integers = ir.VectorType(_I32, LANES)
        high = builder.and_(builder.bitcast(args[0], integers), ir.Constant(integers, [-LANES] * LANES))
        return builder.or_(high, ir.Constant(integers, list(range(LANES))))

    return Vector(numba.int32)(x), emit


@intrinsic
def take_least(_: Any, keys: Any) -> Any:
    """The least of distinct int32 lanes, and the lanes with the largest int32 in its place."""
    result = numba.types.Tuple((numba.int32, keys))

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        least = _call(builder, f"llvm.vector.reduce.smin.v{LANES}i32", _I32, args[0])
        spread = _shuffle(builder, builder.insert_element(args[0], least, _I32(0)), args[0], [0] * LANES)
        largest = ir.Constant(args[0].type, [2**31 - 1] * LANES)
        rest = builder.select(builder.icmp_signed("==", args[0], spread), largest, args[0])
        return context.make_tuple(builder, result, [least, rest])

    return result(keys), emit


@intrinsic
def add_pair_products(_: Any, total: Any, x: Any, y: Any) -> Any:
    """`total` plus the dot products of x and y, each of whose int32 lanes holds a pair of int16."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        pairs = [builder.bitcast(arg, ir.VectorType(_I16, 2 * LANES)) for arg in args[1:]]
        if "+avx512bw" in features:
            dots = _call(builder, "llvm.x86.avx512.pmaddw.d.512", args[0].type, *pairs)
        elif "+avx2" in features:
            halves = [[_shuffle(builder, p, p, range(at, at + LANES)) for p in pairs] for at in (0, LANES)]
            low, high = (_call(builder, "llvm.x86.avx2.pmadd.wd", ir.VectorType(_I32, 8), *half) for half in halves)
            dots = _shuffle(builder, low, high, range(LANES))
        else:
            wide = builder.mul(*(builder.sext(pair, ir.VectorType(_I32, 2 * LANES)) for pair in pairs))
            dots = builder.add(*(_shuffle(builder, wide, wide, range(at, 2 * LANES, 2)) for at in (0, 1)))
        return builder.add(args[0], dots)

    return total(total, total, total), emit
