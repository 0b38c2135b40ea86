"""Many flat JSON objects with the same keys, read several times faster than pyarrow does, and to the same result.

The first object gives the text between the values, and every other must repeat it. Anything else is left to pyarrow.
"""

import re

import numpy as np
import pyarrow as pa

from .arrays import wrap
from .jit import Array, Integer, address_of, inline, kernel, peek, poke, wrapping

_LEAST_BYTES, _MOST_KEYS = 4096, 1024
_SPACE = rb"[ \t\r\n]*"
_MEMBER = re.compile(rb'(_[{,]_"([^"\\\0-\x1f]*)"_:_)(?:[-+.\w]+|"[^"\\]*")'.replace(b"_", _SPACE))
_END = re.compile(_SPACE + b"}")
#: What a cell holds. The word of the last two is where its text starts, and its length in the low bits.
_NULL, _INTEGER, _FLOAT, _BOOLEAN, _LONG_FLOAT, _STRING = 0, 1, 2, 4, 8, 16
_LENGTH_BITS = 20
_POWERS = np.array([float(10**n) for n in range(23)])


def flat_objects(text: bytes) -> pa.StructArray | None:
    """The events of objects one after another, or of an array of them; None if they are not flat and alike."""
    if len(text) < _LEAST_BYTES:
        return None
    text = text.strip(b" \t\r\n")
    is_array = text.startswith(b"[") and text.endswith(b"]")
    start = at = text.find(b"{")
    between, names = list[bytes](), list[str]()
    while len(names) < _MOST_KEYS and (member := _MEMBER.match(text, at)):
        if member[1].lstrip().startswith(b"{") == bool(names):
            return None
        between.append(member[1])
        names.append(member[2].decode(errors="replace"))
        at = member.end()
    if (
        not (names and (end := _END.match(text, at)))
        or text[is_array:start].strip(b" \t\r\n")
        or len(set(names)) < len(names)
    ):
        return None
    if any("\ufffd" in name for name in names):
        return None
    bounds = np.cumsum([0, *map(len, between), len(end[0])])
    most = len(text) // (int(bounds[-1]) + len(names)) + 1
    words, kinds = np.empty((len(names), most), np.int64), np.empty((len(names), most), np.uint8)
    source = np.frombuffer(text, np.uint8)[: len(text) - is_array]
    count = _read(source, start, is_array, np.frombuffer(b"".join(between) + end[0], np.uint8), bounds, words, kinds)
    columns = [_column(text, own[:count], kind[:count]) for own, kind in zip(words, kinds, strict=True) if count]
    return pa.StructArray.from_arrays(columns, names) if count and all(x is not None for x in columns) else None


def _column(text: bytes, words: Array, kinds: Array) -> pa.Array | None:
    present = int(np.bitwise_or.reduce(kinds))
    valid = None if kinds.all() else kinds != _NULL
    if present == _NULL:
        return pa.nulls(len(words))
    if present == _INTEGER:
        return wrap(words.copy(), valid)
    if present == _BOOLEAN:
        return wrap(words, valid).cast(pa.bool_())
    if present == _STRING:
        return _texts(text, words, kinds == _STRING, valid).cast(pa.string())
    if present & (_BOOLEAN | _STRING):
        return None
    values = (
        np.where(kinds == _INTEGER, words, words.view(np.float64)) if present & _INTEGER else words.view(float).copy()
    )
    if present & _LONG_FLOAT:
        long = kinds == _LONG_FLOAT
        values[long] = np.frombuffer(
            _texts(text, words, long, None).cast(pa.float64()).buffers()[1], float, np.count_nonzero(long)
        )
        if not np.isfinite(values).all():
            return None
    return wrap(values, valid)


def _texts(text: bytes, words: Array, chosen: Array, valid: Array | None) -> pa.Array:
    """Those of the chosen cells; with `valid`, among nulls. They are every other string of one array over the text."""
    words = words[chosen]
    starts = words >> _LENGTH_BITS
    offsets = np.column_stack([starts, starts + (words & ((1 << _LENGTH_BITS) - 1))]).ravel()
    spans = pa.Array.from_buffers(
        pa.large_string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    )
    return spans.take(
        wrap(np.arange(0, len(offsets), 2) if valid is None else 2 * np.maximum(chosen.cumsum() - 1, 0), valid)
    )


@inline
def _byte(text: Array, at: int) -> int:
    return int(text[np.uint64(at)]) if at < len(text) else 0


@inline
def _digits(text: Array, at: int, number: Integer) -> tuple[int, int]:
    """Where some digits end, and a number with them appended, which wraps around past 19 of them."""
    while 0 <= (_byte(text, at) - 48) <= 9:
        at, number = at + 1, wrapping(number, 10, _byte(text, at) - 48)
    return at, number


@inline
def _number(text: Array, start: int, address: int) -> tuple[int, int]:
    """Write a number's word. Returns where it ends and its kind, or -1 for anything out of the ordinary."""
    first = start + (_byte(text, start) == 45)
    point, whole = _digits(text, first, np.int64(0))
    if point == first or (point > first + 1 and _byte(text, first) == 48):
        return -1, 0
    at, exponent, digits = point, 0, point - first
    if _byte(text, at) == 46:
        at, whole = _digits(text, at + 1, whole)
        exponent, digits = point + 1 - at, digits + at - point - 1
        if at == point + 1:
            return -1, 0
    if _byte(text, at) | 32 == 101:
        sign = _byte(text, at + 1)
        begin = at + 1 + (sign == 43 or sign == 45)
        at, power = _digits(text, begin, np.int64(0))
        if not 0 < at - begin <= 3 or power > 290:
            return -1, 0
        exponent += -power if sign == 45 else power
    if at == point:
        poke(np.int64, address, 0, -whole if first > start else whole)
        return -1 if digits > 19 or whole < 0 or (whole == 0 and first > start) else at, _INTEGER
    # Below 2**53 and 10**23 both factors are exact, so their product or quotient is rounded correctly (Clinger).
    if digits > 18 or whole >= 1 << 53 or abs(exponent) > 22:
        poke(np.int64, address, 0, start << _LENGTH_BITS | (at - start))
        return -1 if digits > 99 else at, _LONG_FLOAT
    size = whole * _POWERS[exponent] if exponent > 0 else whole / _POWERS[np.uint64(-exponent)]
    poke(np.float64, address, 0, -size if first > start else size)
    return at, _FLOAT


@kernel
def _read(text: Array, at: int, is_array: bool, between: Array, bounds: Array, words: Array, kinds: Array) -> int:
    """Returns the number of objects, or 0 if one is unlike the first."""
    for row in range(words.shape[1]):
        for key in range(len(words) + 1):
            place, stop = bounds[key], bounds[key + 1]
            if at + stop - place > len(text):
                return 0
            differences = 0
            while place + 4 <= stop:
                differences |= peek(np.int32, address_of(text) + at, 0) ^ peek(np.int32, address_of(between) + place, 0)
                at, place = at + 4, place + 4
            while place < stop:
                differences |= text[np.uint64(at)] ^ between[np.uint64(place)]
                at, place = at + 1, place + 1
            if differences:
                return 0
            if key == len(words):
                break
            start, lead, kind = at, _byte(text, at), _STRING
            if lead == 34:
                at += 1
                while _byte(text, at) >= 32 and _byte(text, at) != 34 and _byte(text, at) != 92:
                    at += 1
                words[key, row] = (start + 1) << _LENGTH_BITS | (at - start - 1)
                at = at + 1 if _byte(text, at) == 34 and at - start < 1 << _LENGTH_BITS else -1
            elif lead > 57:
                word = 0
                while _byte(text, at) >= 97 and _byte(text, at) <= 122 and at < start + 5:
                    word, at = word << 8 | _byte(text, at), at + 1
                kind, words[key, row] = _NULL if word == 0x6E756C6C else _BOOLEAN, word == 0x74727565
                at = at if word in (0x6E756C6C, 0x74727565, 0x66616C7365) else -1  # null, true, false
            else:
                at, kind = _number(text, at, address_of(words) + 8 * (key * words.shape[1] + row))
            if at < 0:
                return 0
            kinds[key, row] = kind
        commas = 0
        while _byte(text, at) in (32, 10, 13, 9, 44):
            commas, at = commas + (_byte(text, at) == 44), at + 1
        if commas != (is_array and at < len(text)):
            return 0
        if at == len(text):
            return row + 1
    return 0
