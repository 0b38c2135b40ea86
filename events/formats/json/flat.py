"""Many flat JSON objects with the same keys, read several times faster than pyarrow does, and to the same result.

The first object gives the text between the values, and every other must repeat it. Anything else is left to pyarrow.
"""

import re

import numpy as np
import pyarrow as pa

from ...arrow.arrays import pooled, wrap
from ...kernels.jit import Array, address_of, char, kernel, peek, spliced
from ...kernels.simd import lowest_bit
from ..hints import Hints
from . import literals
from .bytewise import equal_bytes, padded
from .literals import BOOLEAN, INTEGER, LARGE, LENGTH_BITS, NULL, STRING

_LEAST_BYTES = 4096
_MOST_KEYS = 1024
_BLANKS = b" \t\r\n"
_SPACE = b"[%s]*" % _BLANKS
_MEMBER = re.compile(rb'(_[{,]_"([^"\\\0-\x1f]*)"_:_)(?:[-+.\w]+|"[^"\\]*")'.replace(b"_", _SPACE))
_END = re.compile(_SPACE + b"}")
_LONGEST_STRING = 1 << 20

#: Names, columns and the number of rows.
Columns = tuple[list[str], list[pa.Array], int]


def flat_objects(text: bytes, hints: Hints) -> Columns | None:
    """The events of objects one after another, or in an array; None if they are not flat and alike."""
    if not _LEAST_BYTES <= len(text) < 1 << LENGTH_BITS:
        return None
    start = at = text.find(b"{")
    before = text[:start].strip(_BLANKS)
    stop = max(len(text) - 256, 0)
    stop += len(text[stop:].rstrip(_BLANKS))
    is_array = before == b"[" and text[stop - 1] == ord("]")
    between: list[bytes] = []
    names: list[str] = []
    while len(names) < _MOST_KEYS and (member := _MEMBER.match(text, at)):
        if member[1].lstrip().startswith(b"{") == bool(names):
            return None
        between.append(member[1])
        names.append(member[2].decode(errors="replace"))
        at = member.end()
    end = _END.match(text, at)
    if not names or not end or (before and not is_array):
        return None
    if len(set(names)) < len(names) or any("\ufffd" in name for name in names):
        return None
    bounds = np.cumsum([0, *map(len, between), len(end[0])])
    most = len(text) // (int(bounds[-1]) + len(names)) + 1
    words = pooled(np.int64, len(names), most)
    kinds = pooled(np.uint8, len(names), most)
    source = padded(memoryview(text)[: stop - is_array])
    present = np.zeros(len(names), np.int64)
    count = _read(source, start, is_array, padded(b"".join(between) + end[0]), bounds, words, kinds, present)
    if not count:
        return None
    values = pooled(np.int64, len(names), count)
    values[:] = words[:, :count]  # A copy, since the scratch space is far larger.
    names = hints.bound(names)
    found = zip(values, kinds[:, :count], present.tolist(), names, strict=True)
    columns = [_column(source, own, kind, held, hints.is_id(name)) for own, kind, held, name in found]
    return None if any(column is None for column in columns) else (names, columns, count)


def _column(text: Array, words: Array, kinds: Array, present: int, is_id: bool) -> pa.Array | None:
    valid = kinds != NULL if present & NULL else None
    present = present & ~NULL
    if not present:
        return pa.nulls(len(words))
    if present == BOOLEAN:
        return wrap(words, valid).cast(pa.bool_())
    if present == STRING:
        return literals.texts(text, words, valid)
    if present == INTEGER | LARGE or (present == INTEGER and is_id):
        return wrap(words, valid)
    return None if present & (BOOLEAN | STRING | LARGE) else wrap(literals.floats(text, words, kinds, present), valid)


@spliced
def _string(text: Array, start: int) -> tuple[int, int, int]:
    """Like `literals.number`, for a string without escapes."""
    base = address_of(text)
    stop = start
    while stop < len(text) and not equal_bytes(base + stop, char('"')):
        stop += 64
    if stop >= min(len(text), start + _LONGEST_STRING):
        return -1, 0, 0
    stop += lowest_bit(equal_bytes(base + stop, char('"')))
    odd = False
    for at in range(start, stop):
        odd |= (peek(np.uint8, base, at) < char(" ")) | (peek(np.uint8, base, at) == char("\\"))
    return -1 if odd else stop + 1, STRING, start << LENGTH_BITS | (stop - start)


@kernel
def _read(
    text: Array, at: int, is_array: bool, between: Array, bounds: Array, words: Array, kinds: Array, present: Array
) -> int:
    """Returns the number of objects, or 0 if one is unlike the first. Both texts are padded."""
    base = address_of(text)
    for row in range(words.shape[1]):
        for key in range(len(words) + 1):
            expected = address_of(between) + bounds[key]
            left = bounds[key + 1] - bounds[key]
            while left > 0:  # No zero is expected, so this stops in the padding.
                taken = min(left, 8)
                if (peek(np.int64, base + at, 0) ^ peek(np.int64, expected, 0)) << (64 - 8 * taken):
                    return 0
                at += taken
                expected += 8
                left -= 8
            if key == len(words):
                break
            if peek(np.uint8, base, at) == char('"'):
                at, kind, word = _string(text, at + 1)
            elif peek(np.uint8, base, at) > char("9"):
                at, kind, word = literals.keyword(base, at)
            else:
                at, kind, word = literals.number(base, at)
            if at < 0:
                return 0
            words[key, row] = word
            kinds[key, row] = kind
            present[key] |= kind
        commas = 0
        while peek(np.uint8, base, at) in (32, 10, 13, 9, 44):
            commas += peek(np.uint8, base, at) == char(",")
            at += 1
        if commas != (is_array and at < len(text)):
            return 0
        if at == len(text):
            return row + 1
    return 0
