"""What kernels that read text need of the CPU: a bit for each of many bytes, and wide products."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ...arrow.arrays import pooled
from ...kernels.jit import Array, intrinsic

#: Kernels read up to so many bytes beyond the text.
PADDING = 128
_I8, _I64 = ir.IntType(8), ir.IntType(64)


def padded(text: bytes | memoryview) -> Array:
    """A copy of a text, with zeros behind it."""
    memory = pooled(np.uint8, len(text) + PADDING)
    memory.data[: len(text)] = text
    memory[len(text) :] = 0
    return memory[: len(text)]


def _bytes(builder: Any, address: Any, count: int) -> Any:
    return builder.load(builder.inttoptr(address, ir.VectorType(_I8, count).as_pointer()), align=1)


@intrinsic
def equal_bytes(_: Any, address: Any, byte: Any) -> Any:
    """A bit for each of the 64 bytes at an address, set where it is `byte`."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = _bytes(builder, args[0], 64)
        one = builder.insert_element(ir.Constant(lanes.type, None), builder.trunc(args[1], _I8), _I64(0))
        every = builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(ir.IntType(32), 64), None))
        return builder.bitcast(builder.icmp_unsigned("==", lanes, every), _I64)

    return numba.int64(numba.int64, numba.int64), emit


@intrinsic
def non_digits(_: Any, address: Any) -> Any:
    """A bit for each of the 32 bytes at an address, set where it is no digit. All higher bits are set."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        lanes = _bytes(builder, args[0], 32)
        values = builder.sub(lanes, ir.Constant(lanes.type, [ord("0")] * 32))
        digits = builder.icmp_unsigned("<", values, ir.Constant(lanes.type, [10] * 32))
        return builder.not_(builder.zext(builder.bitcast(digits, ir.IntType(32)), _I64))

    return numba.int64(numba.int64), emit


@intrinsic
def high_product(_: Any, x: Any, y: Any) -> Any:
    """The upper 64 bits of the product of two words without a sign."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        return builder.trunc(builder.lshr(builder.mul(*(builder.zext(arg, wide) for arg in args)), wide(64)), _I64)

    return numba.uint64(numba.uint64, numba.uint64), emit


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda _, builder, __, args: builder.ctlz(args[0], cgutils.false_bit)
