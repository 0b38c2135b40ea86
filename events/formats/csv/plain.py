"""Splitting plain delimited text several times faster than pyarrow does, and to the same cells.

In plain text every line is a row of the same width, and a quote stands only at both ends of a cell.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrow.arrays import pooled, wrap
from ...kernels.jit import Array, address_of, char, kernel, peek, poke, wrapping
from ...kernels.simd import count_bits, lowest_bit
from ..json import literals
from ..json.bytewise import PADDING, equal_bytes
from ..json.literals import ANY_CASE, BOOLEAN, FLOAT, HARD_FLOAT, INTEGER, LARGE, LENGTH_BITS, NULL, STRING
from .cells import Cells
from .numerals import without_absent

_LONGEST_LINE = 1 << 16
_QUOTE, _CR, _LF = b'"\r\n'
#: Rows that stay in cache while their columns are read one by one, which is what makes branches foreseeable.
_TILE = 128
#: The kinds of cell that rule out each type.
_UNFIT = {
    pa.float64().id: LARGE | BOOLEAN,
    pa.int64().id: FLOAT | HARD_FLOAT | BOOLEAN,
    pa.bool_().id: INTEGER | FLOAT | HARD_FLOAT,
}
#: A column's words, its kinds, and those joined.
_Read = tuple[Array, Array, int]


def plain_block(
    file: pa.NativeFile, start: int, most: int, delimiter: str, width: int
) -> tuple[list[Cells], int] | None:
    """The columns of the whole lines among `most` bytes from `start`, and their size; None unless they are plain."""
    if width < 2 or not delimiter.isascii():  # pyarrow passes over an empty line, even of a lone column.
        return None
    size = taken = min(most, file.size() - start)
    memory = pooled(np.uint8, size + 1 + PADDING)
    file.seek(start)
    file.readinto(memory[:size])
    tail = memory[max(size - _LONGEST_LINE, 0) : size].tobytes()
    if start + size < file.size():
        size = taken = size - len(tail) + tail.rfind(b"\n") + 1 if b"\n" in tail else 0
    else:
        size += len(tail.rstrip(b"\r\n")) - len(tail) + 1
        memory[size - 1] = _LF
    memory[size:] = 0
    if size < 2:
        return None
    text, marks = memory[:size], pooled(np.int32, size + 72)
    if not (rows := _split(text, ord(delimiter), width, marks)):
        return None
    read = cache(partial(_columns, text, marks, width, rows))
    return [_PlainCells(read, text, marks, width, column, rows) for column in range(width)], taken


def _columns(text: Array, marks: Array, width: int, rows: int, mark: str, count: int = 0) -> list[Any]:
    """The first `count` columns, or else all."""
    shape = count or width, rows
    words, kinds, present = pooled(np.int64, *shape), pooled(np.uint8, *shape), np.zeros(shape[0], np.int64)
    _read(text, marks, width, ord(mark), words, kinds, present)
    return list(zip(words, kinds, present.tolist(), strict=True))


class _PlainCells(Cells):
    def __init__(
        self, read: Callable[[str], list[Any]], text: Array, marks: Array, width: int, column: int, rows: int
    ) -> None:
        self._all, self._text, self._column, self.rows = read, text, column, rows
        self._first = slice(marks[column] + 1, marks[column + 1])
        self._alone = partial(_columns, text, marks[column:], width, rows, count=1)

    def _read(self, mark: str, alone: bool = False) -> _Read:
        found: _Read = (None if alone else self._all(mark)[self._column]) or self._alone(mark)[0]
        return found

    @cached_property
    def first(self) -> str:
        return self._text[self._first].tobytes().decode().removesuffix("\r").strip('"')

    @cached_property
    def texts(self) -> pa.Array:
        words, _, present = self._read(".")
        return literals.texts(self._text, self._read("\0", True)[0] if present & ~(NULL | STRING) else words)

    def are_numbers(self, whole: bool = False) -> bool:
        return not self._read(".")[2] & (NULL | STRING | BOOLEAN | (FLOAT | HARD_FLOAT if whole else 0))

    def values(self, kind: pa.DataType, mark: str) -> pa.Array | None:
        words, kinds, present = self._read(mark)
        if present & _UNFIT.get(kind.id, -1):
            return None
        if present & STRING:
            others = words[kinds == STRING]
            for some in (others[:8], others):  # Text is seldom missing throughout.
                if without_absent(literals.texts(self._text, some)).null_count < len(some):
                    return None
        valid = (kinds & (NULL | STRING)) == 0 if present & (NULL | STRING) else None
        if not pa.types.is_float64(kind):
            return wrap(words, valid).cast(kind)
        self._all(mark)[self._column] = None  # Its words are about to be overwritten.
        return wrap(literals.floats(self._text, words, kinds, present), valid)


@kernel
def _split(text: Array, delimiter: int, width: int, marks: Array) -> int:
    """List where each cell ends, after a -1. Returns the number of rows, or 0 unless the text is plain."""
    base, out = address_of(text), address_of(marks) + 4
    marks[0] = -1
    rows = faults = quoted = closed = returned = 0
    ended = 1  # These four hold the last bit of the 64 before.
    for at in range(0, len(text), 64):
        ends, lines = equal_bytes(base + at, delimiter), equal_bytes(base + at, _LF)
        quotes, returns = equal_bytes(base + at, _QUOTE), equal_bytes(base + at, _CR)
        faults |= (returns << 1 | returned) & ~lines
        if quotes | quoted | closed:
            inside = quotes ^ quoted
            for step in range(6):
                inside ^= inside << (1 << step)
            ends, closing = ends & ~inside, quotes & ~inside
            faults |= inside & (lines | (quotes & ~((ends | lines) << 1 | ended)))
            faults |= (closing << 1 | closed) & ~(ends | lines | returns)
            quoted, closed = inside >> 63 & 1, closing >> 63 & 1
        ends |= lines
        rows, ended, returned = rows + count_bits(lines), ends >> 63 & 1, returns >> 63 & 1
        place, out = out, out + 4 * count_bits(ends)
        while place < out:  # Eight at a time, whether or not there are so many, for a branch that can be foreseen.
            for i in range(8):
                poke(np.int32, place, i, np.int32(at + lowest_bit(ends | -1 << 63)))
                ends &= wrapping(ends, 1, -1)
            place += 32
    if faults or out != address_of(marks) + 4 + 4 * rows * width:
        return 0
    for row in range(rows):
        faults |= text[marks[(row + 1) * width]] != _LF
    return 0 if faults else rows


@kernel
def _read(text: Array, marks: Array, width: int, mark: int, words: Array, kinds: Array, present: Array) -> None:
    """Read some columns, as strings if `mark` is 0, and note the kinds that each holds."""
    base, (columns, rows) = address_of(text), words.shape
    for tile in range(0, rows, _TILE):
        for column in range(columns):
            found, ends = 0, address_of(marks) + 4 * column
            for row in range(tile, min(tile + _TILE, rows)):
                start = peek(np.int32, ends, row * width) + 1
                stop = np.int64(peek(np.int32, ends, row * width + 1))
                stop -= peek(np.uint8, base, max(stop - 1, start)) == _CR
                if peek(np.uint8, base, start) == _QUOTE:
                    start, stop = start + 1, stop - 1
                if peek(np.uint8, base, start) > char("9"):
                    end, kind, word = literals.keyword(base, start, ANY_CASE)
                else:
                    end, kind, word = literals.number(base, start, mark)
                if end != stop or kind == NULL or not mark:
                    kind, word = STRING if stop > start else NULL, start << LENGTH_BITS | (stop - start)
                poke(np.int64, address_of(words), column * rows + row, word)
                poke(np.uint8, address_of(kinds), column * rows + row, np.uint8(kind))
                found |= kind
            present[column] |= found
