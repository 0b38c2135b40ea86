"""Reading plainly written values of JSON into a word and a kind each; and making columns of those."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ...kernels.jit import Array, Integer, address_of, char, inline, kernel, peek, poke, spliced, wrapping
from ...kernels.simd import lowest_bit
from .bytewise import high_product, leading_zeros, non_digits

#: Bits, so that those of a column can be joined. LARGE stands beside INTEGER where a float64 might round it.
NULL, INTEGER, LARGE, FLOAT, BOOLEAN, HARD_FLOAT, STRING = 1, 2, 4, 8, 16, 32, 64
#: The word of the last two kinds is where its text starts, above its length in so many bits.
LENGTH_BITS = 31

_NULL, _TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"null", b"true", b"false"))
_TENS = 10 ** np.arange(9, dtype=np.uint64)
_EXACT_TENS = np.array([float(10**power) for power in range(23)])
_REACH = 64
#: For each power of ten within reach: its binary exponent, and its first 64 bits.
_EXPONENTS = np.array([math.floor(power * math.log2(10)) for power in range(-_REACH, _REACH + 1)])
_SIGNIFICANDS = np.array(
    [int(Fraction(10) ** (at - _REACH) * Fraction(2) ** (63 - e)) for at, e in enumerate(_EXPONENTS.tolist())],
    np.uint64,
)


@inline
def _appended(number: Integer, address: int, count: int) -> Integer:
    """A number with some digits behind it, taken eight at a time. It wraps around past 19 digits."""
    while True:
        taken = min(count, 8)
        word = (peek(np.int64, address, 0) & 0x0F0F0F0F0F0F0F0F) << (64 - 8 * taken)
        word = wrapping(word, 10 << 8 | 1, 0) >> 8 & 0x00FF00FF00FF00FF
        word = wrapping(word, 100 << 16 | 1, 0) >> 16 & 0x0000FFFF0000FFFF
        number = number * _TENS[np.uint64(taken)] + np.uint64(wrapping(word, 10000 << 32 | 1, 0) >> 32)
        address += 8
        count -= 8
        if count <= 0:
            return number


@inline
def _nearest(whole: Integer, power: int) -> int:
    """The bits of the float nearest to whole * 10**power, or -1 if that is too close to call (Eisel and Lemire).

    Both the power and the product are cut off, so the true product lies less than 2 above `high`.
    """
    zeros = leading_zeros(whole)
    place = np.uint64(power + _REACH)
    high = high_product(whole << np.uint64(zeros & 63), _SIGNIFICANDS[place])
    shift = 10 + np.int64(high >> np.uint64(63))
    beyond_half = (np.int64(high) & ((1 << shift) - 1)) - (1 << (shift - 1))
    bits = ((1075 + shift + _EXPONENTS[place] - zeros) << 52) + np.int64(high >> np.uint64(shift)) + (beyond_half > 0)
    return 0 if zeros == 64 else -1 if np.uint64(beyond_half + 1) < np.uint64(2) else bits


@inline
def number(base: int, start: int) -> tuple[int, int, int]:
    """The end, kind and word of the number at `start` of a padded text. The end is -1 unless JSON would write it so."""
    negative: Integer = np.int64(peek(np.uint8, base, start) == char("-"))
    first = base + start + negative
    others = non_digits(first)
    size = point = lowest_bit(others)
    if size == 0 or (size > 1 and peek(np.uint8, first, 0) == char("0")):
        return -1, 0, 0
    whole = _appended(np.uint64(0), first, size)
    digits = size - (peek(np.uint8, first, 0) == char("0"))
    power = 0
    if peek(np.uint8, first, size) == char("."):
        count = lowest_bit(others >> (size + 1))
        if count == 0:
            return -1, 0, 0
        whole = _appended(whole, first + size + 1, count)
        size = size + 1 + count
        digits += count
        power = -count
    if peek(np.uint8, first, size) | 32 == char("e"):
        sign = peek(np.uint8, first, size + 1)
        size += 1 + ((sign == char("+")) | (sign == char("-")))
        count = lowest_bit(others >> size)
        if not 0 < count <= 3:
            return -1, 0, 0
        stated: Integer = np.int64(_appended(np.uint64(0), first + size, count))
        size += count
        power = power - stated if sign == char("-") else power + stated
    end = start + negative + size if size < 32 and power < 270 else -1
    if size == point:
        value = np.int64(whole)
        fits = digits <= 19 and value >= negative  # Neither wrapped around nor -0.
        return end if fits else -1, INTEGER | (LARGE if value >> 53 else 0), wrapping(value, 1 - 2 * negative, 0)
    if digits <= 15 and -len(_EXACT_TENS) < power <= 0:  # Both are exact as floats, so this rounds only once.
        bits: Integer = np.float64(np.int64(whole) / _EXACT_TENS[np.uint64(-power)]).view(np.int64)
    else:
        bits = _nearest(whole, power) if digits <= 19 and abs(power) <= _REACH else -1
    if bits < 0:
        return end, HARD_FLOAT, start << LENGTH_BITS | (end - start)
    return end, FLOAT, bits | negative << 63


@spliced
def keyword(base: int, start: int) -> tuple[int, int, int]:
    """Like `number`, for null, true and false."""
    letters = peek(np.int64, base + start, 0)
    if letters & 0xFFFFFFFF == _NULL:
        return start + 4, NULL, 0
    if letters & 0xFFFFFFFF == _TRUE:
        return start + 4, BOOLEAN, 1
    return start + 5 if letters & 0xFFFFFFFFFF == _FALSE else -1, BOOLEAN, 0


def floats(text: Array, words: Array, kinds: Array, present: int) -> Array:
    """The values of cells that are numbers or null, of the kinds `present`. It may overwrite `words`."""
    if not present & (FLOAT | HARD_FLOAT):
        return words.astype(np.float64)
    values = words.view(np.float64)
    if present & INTEGER:
        (whole,) = (kinds & INTEGER).nonzero()
        values[whole] = words[whole]
    if present & HARD_FLOAT:
        (hard,) = (kinds == HARD_FLOAT).nonzero()
        spans = (divmod(word, 1 << LENGTH_BITS) for word in words[hard].tolist())
        view = text.data
        values[hard] = [float(bytes(view[start : start + size])) for start, size in spans]
    return values


def texts(text: Array, words: Array, valid: Array | None = None) -> pa.Array:
    """The strings that some words point at."""
    offsets = np.empty(len(words) + 1, np.int32)
    data = np.empty(int((words & ((1 << LENGTH_BITS) - 1)).sum()) + 16, np.uint8)
    _copy(text, words, offsets, data)
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(pa.string(), len(words), [bitmap, pa.py_buffer(offsets), pa.py_buffer(data[:-16])])


@kernel
def _copy(text: Array, words: Array, offsets: Array, data: Array) -> None:
    """It copies 16 bytes at a time, and so beyond the end of each string."""
    total = offsets[0] = 0
    for i in range(len(words)):
        source = address_of(text) + (words[i] >> LENGTH_BITS)
        length = words[i] & ((1 << LENGTH_BITS) - 1)
        at = 0
        while True:
            poke(np.int64, address_of(data) + total + at, 0, peek(np.int64, source + at, 0))
            poke(np.int64, address_of(data) + total + at, 1, peek(np.int64, source + at, 1))
            at += 16
            if at >= length:
                break
        total += length
        offsets[i + 1] = total
