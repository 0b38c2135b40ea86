"""Arithmetic on blocks of events, given as a row for each feature.

BLAS and NumPy's reductions add in an order that depends on a block's size. These do not, so neither does a score.
"""

import numpy as np

from ..events.kernels.jit import Array, inline, kernel
from ..events.kernels.simd import LANES, load, multiply_add, splat, store, subtract

#: A sum of squares this large comes from a broken value, such as 1e300 or the largest float32, and not from an event.
ABSURD = 1e60


class Matrix:
    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self._paired = np.ascontiguousarray(np.pad(rows, [(0, len(rows) % 2), (0, 0)]), np.float64)

    def times(self, events: Array) -> Array:
        """Each row's dot product with each event."""
        return self._apply(events, False)

    def distances(self, events: Array) -> Array:
        """Each row's squared distance from each event."""
        return self._apply(events, True)

    def _apply(self, events: Array, distance: bool) -> Array:
        out = np.empty((len(self._paired), events.shape[1]))
        _combine(events, self._paired, distance, out)
        return out[: len(self.rows)]


def block_size(rows: int) -> int:
    """How many events stay in the second-level cache. It is no power of two, whose rows would share cache sets."""
    return min(max(30_000 // rows & -2 * LANES, 6 * LANES), 4000) + LANES


@kernel
def _combine(events: Array, rows: Array, distance: bool, out: Array) -> None:
    dims, count = events.shape
    for i in range(count if count < LANES else 0):
        for row in range(len(rows)):
            total = 0.0
            for j in range(dims):
                gap = events[j, i] - rows[row, j]
                total = multiply_add(gap, gap, total) if distance else multiply_add(events[j, i], rows[row, j], total)
            out[row, i] = total
    for start in range(0, count if count >= LANES else 0, LANES):
        first = min(start, count - LANES)
        for row in range(0, len(rows), 2):
            a = b = splat(0.0)
            for j in range(0 if distance else dims):
                x = load(events, j * count + first)
                a, b = multiply_add(x, splat(rows[row][j]), a), multiply_add(x, splat(rows[row + 1][j]), b)
            for j in range(dims if distance else 0):
                x = load(events, j * count + first)
                x, y = subtract(x, splat(rows[row][j])), subtract(x, splat(rows[row + 1][j]))
                a, b = multiply_add(x, x, a), multiply_add(y, y, b)
            store(out, row * count + first, a)
            store(out, (row + 1) * count + first, b)


@inline
def decay(t: float) -> float:
    """exp(-t) for t >= 0, to within 1e-13. Unlike the library's, a loop of these runs many at a time."""
    u = (t if t < 40.0 else 40.0) * (-1 / 256)
    p = 1 / 24 + u * (1 / 120 + u * (1 / 720 + u * (1 / 5040 + u * (1 / 40320 + u * (1 / 362880)))))
    p = 1 + u * (1 + u * (1 / 2 + u * (1 / 6 + u * p)))
    p = (p * p) * (p * p)
    p = (p * p) * (p * p)
    p = (p * p) * (p * p)
    return (p * p) * (p * p)
