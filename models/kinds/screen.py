"""Ruling events out by a float32 dot product, which runs as fast as memory can be read.

Over d features it is within (d + 2) * 2**-24 * sum(|w x|) of the true one, rounding of the weights included. The
margin is over twice that, and covers the float64 sum's own error too. Whatever is not surely below the limit, or
holds a value too large to trust, is left for the exact kernel.
"""

import math

import numpy as np

from ...events.arrow.column_pointers import CODE, DATA, FLOAT32, OFFSET, VALID
from ...events.kernels.jit import Array, peek, spliced, wrapping
from ...events.kernels.simd import LANES, below, load, load_floats_at, lowest_bit, magnitude, multiply_add, splat, store

#: Weights and sums are trusted between the inverse of this and this, where float32 neither overflows nor underflows.
_RANGE = 1e18
_COLUMNS = 7


def screen_for(weights: Array, intercept: float, centre: Array, low: float, high: float) -> Array:
    """The float32 weights, the margin and the limit that rule out logits outside (low, high).

    Empty if that cannot be done.
    """
    sign, bound = (1, low) if high == math.inf else (-1, high)
    sizes = np.abs(weights)
    shift = float(sizes @ np.abs(centre)) + abs(intercept) + abs(bound)
    if not (shift < _RANGE and ((sizes == 0) | ((sizes > 1 / _RANGE) & (sizes < _RANGE))).all()):
        return np.empty(0, np.float32)
    margin = (len(weights) + 8) * 2.0**-23
    limit = sign * (bound - intercept + weights @ centre) - 2.0**-22 * shift - 1e-12 * shift * len(weights) - 1e-9
    return np.array([*(sign * weights), margin, limit], np.float32)


@spliced
def can_screen(pointers: Array, screen: Array) -> bool:
    suited = len(screen) > 0
    for j in range(len(pointers)):
        suited &= pointers[j, CODE] == FLOAT32
    return suited


@spliced
def survivors(pointers: Array, start: int, count: int, screen: Array, sums: Array, sizes: Array, rows: Array) -> int:
    """List in `rows` those of `count` events from `start` that cannot be ruled out. Returns how many."""
    dims = len(pointers)
    whole = count & -64
    for first in range(0, dims, _COLUMNS):  # A few columns a pass: as many streams as the prefetcher follows.
        last = min(first + _COLUMNS, dims)
        for j in range(first, last):  # `rows` has room to spare until the end.
            rows[j - first] = pointers[j, DATA] + 4 * (pointers[j, OFFSET] + start)
        weights = screen[first:last]
        for i in range(0, whole, 2 * LANES):
            a = b = size_a = size_b = splat(np.float32(0))
            if first:
                a, b, size_a, size_b = load(sums, i), load(sums, i + LANES), load(sizes, i), load(sizes, i + LANES)
            for j in range(len(weights)):
                x, y = load_floats_at(rows[j] + 4 * i), load_floats_at(rows[j] + 4 * (i + LANES))
                weight = splat(weights[j])
                size = magnitude(weight)
                a, size_a = multiply_add(x, weight, a), multiply_add(magnitude(x), size, size_a)
                b, size_b = multiply_add(y, weight, b), multiply_add(magnitude(y), size, size_b)
            store(sums, i, a)
            store(sums, i + LANES, b)
            store(sizes, i, size_a)
            store(sizes, i + LANES, size_b)
    margin = splat(screen[dims])
    limit = splat(screen[dims + 1])
    trusted = splat(np.float32(_RANGE))
    left = 0
    nullable = False
    for j in range(dims):
        nullable |= pointers[j, VALID] != 0
    for i in range(0, whole, 64):
        ruled_out = 0
        for at in range(0, 64, LANES):
            size = load(sizes, i + at)
            ruled_out |= (below(multiply_add(size, margin, load(sums, i + at)), limit) & below(size, trusted)) << at
        for j in range(dims if nullable else 0):
            if pointers[j, VALID]:
                ruled_out &= _bits(pointers[j, VALID], pointers[j, OFFSET] + start + i)
        undecided = ~ruled_out
        while undecided:
            rows[left] = start + i + lowest_bit(undecided)
            left += 1
            undecided &= wrapping(undecided, 1, -1)
    for i in range(whole, count):
        rows[left] = start + i
        left += 1
    return left


@spliced
def _bits(bitmap: int, first: int) -> int:
    """64 bits of a bitmap, reading no byte beyond them."""
    word = peek(np.uint64, bitmap + (first >> 3), 0)
    shift = np.uint64(first & 7)
    if shift:
        word = word >> shift | np.uint64(peek(np.uint8, bitmap, (first >> 3) + 8)) << (np.uint64(64) - shift)
    return np.int64(word)  # type: ignore[return-value]
