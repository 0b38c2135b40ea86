"""Sets of rows as bitmaps: int64 words, with row 0 in the lowest bit, and no bit set past the last row."""

import numpy as np

from .jit import Array, brief, inline, kernel, wrapping
from .simd import count_bits, lowest_bit


def words_for(rows: int) -> int:
    return (rows + 63) >> 6


@inline
def without_lowest(word: int) -> int:
    return word & wrapping(word, 1, -1)  # type: ignore[no-any-return]


@inline
def bits_between(word: int, start: int, stop: int) -> int:
    """The bits of word number `word` that stand for the rows from `start` to before `stop`."""
    first = max(start - 64 * word, 0)
    last = stop - 64 * word
    return (-1 << first) & (-1 if last >= 64 else ~(-1 << last))


@brief
def count(bits: Array) -> int:
    total = 0
    for word in bits:
        total += count_bits(word)
    return total


@kernel
def _list(bits: Array, rows: Array) -> None:
    listed = 0
    for word in range(len(bits)):
        left = bits[word]
        while left:
            rows[listed] = 64 * word + lowest_bit(left)
            listed += 1
            left = without_lowest(left)


def rows_of(bits: Array) -> Array:
    rows = np.empty(count(bits), np.int64)
    _list(bits, rows)
    return rows


@kernel
def remove(bits: Array, rows: Array) -> None:
    for row in rows:
        bits[row >> 6] &= ~(1 << (row & 63))


def contains(bits: Array, rows: Array) -> Array:
    """Whether each of some rows is in a bitmap; or in each of a matrix of bitmaps."""
    return np.asarray((bits[..., rows >> 6] >> (rows & 63)) & 1, bool)
