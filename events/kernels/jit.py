"""The JIT options of every kernel, and raw memory access for them.

Kernels allocate nothing: callers pass outputs and scratch space, so Numba's reference counting is off.
Arrow buffers reach them as addresses, which spares a specialisation for each type and for read-only memory.
A callee is compiled anew for each plain int or bool that it is given, so counters start from NumPy's.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import entrypoints
from numba.extending import intrinsic as numba_intrinsic
from numpy.typing import NDArray

from .cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])
Array = NDArray[Any]
#: A number in a kernel, where Python's and NumPy's are the same thing.
Integer = Any

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# Numba would load other packages' extensions at a kernel's first call, without a lock, while other threads compile.
entrypoints.init_all()


def kernel(function: F, nogil: bool = True) -> F:
    """Compile a function that Python calls. It releases the GIL, and is cached wherever the disk allows."""
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Numba found no folder that it can write to.
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def brief(function: F) -> F:
    """A kernel that takes microseconds. It keeps the GIL, since winning that back from another thread takes longer."""
    return kernel(function, nogil=False)


def inline(function: F) -> F:
    """Compile a function that only kernels call, into their bodies."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def apart(function: F) -> F:
    """Compile a function that only kernels call, and that is too large to force into their bodies."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def spliced(function: F) -> F:
    """Like `inline`, but never compiled on its own. That saves time, unless it is used in many places."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))


def intrinsic(definition: Callable[..., tuple[Any, Callable[..., Any]] | None]) -> Callable[..., Any]:
    """Define a function for kernels by its signature and the LLVM code it emits."""
    return cast(Callable[..., Any], numba_intrinsic(definition))


def _element(context: Any, builder: Any, dtype: Any, address: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(address, context.get_data_type(dtype).as_pointer()), [index])


@intrinsic
def peek(_: Any, dtype: Any, address: Any, index: Any) -> Any:
    """Element `index` of the values of type `dtype` at `address`, which need not be aligned."""
    item = dtype.instance_type

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_element(context, builder, item, args[1], args[2]), align=1)

    return item(dtype, numba.int64, numba.int64), emit


@intrinsic
def poke(_: Any, dtype: Any, address: Any, index: Any, value: Any) -> Any:
    """Write what `peek` reads."""
    item = dtype.instance_type

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[3], _element(context, builder, item, args[1], args[2]), align=1)

    return numba.void(dtype, numba.int64, numba.int64, item), emit


@intrinsic
def char(_: Any, letter: Any) -> Any:
    """`ord` of a literal, without the cost of compiling Numba's strings."""
    if not isinstance(letter, numba.types.StringLiteral):
        return None
    return numba.int64(letter), lambda context, *_: context.get_constant(numba.int64, ord(letter.literal_value))


@intrinsic
def size_of(_: Any, dtype: Any) -> Any:
    size = dtype.instance_type.bitwidth // 8
    return numba.int64(dtype), lambda context, *_: context.get_constant(numba.int64, size)


@intrinsic
def wrapping(_: Any, x: Any, factor: Any, term: Any) -> Any:
    """`x * factor + term` modulo 2**64. Numba's own signed arithmetic lets LLVM assume that nothing overflows."""
    word = numba.int64
    return word(word, word, word), lambda _, builder, __, args: builder.add(builder.mul(args[0], args[1]), args[2])


@intrinsic
def call(_: Any, function: Any, argument: Any) -> Any:
    """Call the C function `void (*)(void *)` at an address."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        callee = builder.inttoptr(args[0], ir.FunctionType(ir.VoidType(), [pointer]).as_pointer())
        builder.call(callee, [builder.inttoptr(args[1], pointer)])

    return numba.void(numba.int64, numba.int64), emit


@inline
def bit(address: int, index: int) -> Integer:
    """Bit `index` of an Arrow bitmap."""
    return (np.int64(peek(np.uint8, address, index >> 3)) >> (index & 7)) & 1


@inline
def address_of(array: Array) -> Integer:
    return np.int64(array.ctypes.data)


def aligned(size: int, dtype: Any) -> Array:
    """An uninitialised array that starts on a cache line."""
    raw = np.empty(size * np.dtype(dtype).itemsize + 64, np.uint8)
    start: int = -raw.ctypes.data % 64
    return np.frombuffer(raw.data, dtype, size, start)
