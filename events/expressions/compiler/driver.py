"""The kernel that takes a batch through a program's steps, a block at a time."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from ...kernels.bitmaps import bits_between, without_lowest
from ...kernels.jit import Array, address_of, inline, intrinsic, kernel, poke
from ...kernels.simd import lowest_bit
from .steps import BLOCK, COLUMNS, FUEL, LIMITED, LISTS, PITCH, SCRATCH

# The columns of a table of orders. PLACES and GUARDS say where in `numbers` those of the order start.
ACTION, FUNCTION, PLACES, TARGET, VALUE_BYTES, GUARDS = range(6)
# A dense step writes to a pair of bitmaps, to a place in the scratch space, or to a column. MARK only writes the
# bitmap of where its guards hold.
TO_BITMAPS, TO_SCRATCH, TO_COLUMN, LISTED, MARK = range(5)
#: Of a condition's two bitmaps.
MAYBE, SURE = range(2)
#: The scratch space starts with a block of numbers of rows, or of the bytes of a condition.
OWN_SCRATCH = 8 * BLOCK


@intrinsic
def _call_step(_: Any, function: Any, words: Any, places: Any, start: Any, count: Any, rows: Any, out: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 6)
        builder.call(builder.inttoptr(args[0], signature.as_pointer()), args[1:])

    return numba.void(*[numba.int64] * 7), emit


@intrinsic
def _bit_of_each(_: Any, address: Any, bit: Any) -> Any:
    """A word made of one bit of each of 64 bytes."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        chosen = builder.and_(
            builder.load(builder.inttoptr(args[0], vector.as_pointer()), align=1),
            ir.Constant(vector, [1 << bit.literal_value] * 64),
        )
        return builder.bitcast(builder.icmp_unsigned("!=", chosen, ir.Constant(vector, None)), ir.IntType(64))

    return (numba.int64(numba.int64, bit), emit) if isinstance(bit, numba.types.IntegerLiteral) else None


@inline
def _needed(guards: Array, bitmaps: Array, word: int) -> int:
    """`guards` holds how many there are, and then of each its length and the numbers of its conditions."""
    anywhere = 0
    at = 1
    for _ in range(guards[0]):
        here = -1
        for condition in guards[at + 1 : at + 1 + guards[at]]:
            here &= bitmaps[condition, MAYBE, word]
        anywhere |= here
        at += 1 + guards[at]
    return anywhere


@kernel
def drive(
    orders: Array, numbers: Array, words: Array, rows: int, scratch: Array, columns: Array, bitmaps: Array
) -> bool:
    """Returns whether the fuel lasted. `words[LISTS]` is where in the scratch space the lists start."""
    own = address_of(scratch)
    lists_at = words[LISTS]
    words[SCRATCH], words[LISTS] = own, own + lists_at
    words[COLUMNS], words[PITCH] = address_of(columns), 8 * columns.shape[1]
    words[LIMITED] = address_of(bitmaps[0, SURE])
    for start in range(0, rows, BLOCK):
        count = min(rows - start, BLOCK)
        first, last = start >> 6, (start + count + 63) >> 6
        for order in orders:
            action, target = order[ACTION], order[TARGET]
            guards = numbers[order[GUARDS] :]
            if action == MARK:
                for word in range(first, last):
                    bitmaps[target, MAYBE, word] = _needed(guards, bitmaps, word) & bits_between(word, 0, rows)
                continue
            out, events = own, count
            if action == TO_SCRATCH:
                out += target
            elif action == TO_COLUMN:
                out = words[COLUMNS] + target * words[PITCH] + start * order[VALUE_BYTES]
            elif action == LISTED:
                out = events = 0
                for word in range(first, last):
                    left = _needed(guards, bitmaps, word) & bits_between(word, 0, rows)
                    while left:
                        poke(np.int64, own, events, 64 * word + lowest_bit(left) - start)
                        events += 1
                        left = without_lowest(left)
            _call_step(
                order[FUNCTION], address_of(words), address_of(numbers) + 8 * order[PLACES], start, events, own, out
            )
            if words[FUEL] < 0:
                return False
            for word in range(first, last if action == TO_BITMAPS else first):
                within = bits_between(word, 0, rows)
                bitmaps[target, MAYBE, word] = _bit_of_each(own + 64 * (word - first), 0) & within
                bitmaps[target, SURE, word] = _bit_of_each(own + 64 * (word - first), 1) & within
    words[LISTS] = lists_at
    return True
