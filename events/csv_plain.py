"""Splitting plain delimited text several times faster than pyarrow does, and to the same cells.

In plain text every line is a row of the same width, and a quote stands only at both ends of a cell.
"""

from functools import cached_property

import numpy as np
import pyarrow as pa

from . import literals
from .arrays import wrap
from .bytewise import PADDING, equal_bytes
from .cells import Cells
from .jit import Array, address_of, kernel, peek, poke, wrapping
from .literals import FLOAT, HARD_FLOAT, LARGE, LENGTH_BITS, NULL, STRING
from .numerals import without_absent
from .simd import count_bits, lowest_bit

_LONGEST_LINE = 1 << 16
_QUOTE, _CR, _LF = b'"\r\n'


def plain_block(
    file: pa.NativeFile, start: int, most: int, delimiter: str, width: int
) -> tuple[list[Cells], int] | None:
    """The columns of the whole lines among `most` bytes from `start`, and their size; None unless they are plain."""
    size = taken = min(most, file.size() - start)
    memory = np.empty(size + 1 + PADDING, np.uint8)
    file.seek(start)
    file.readinto(memory[:size])
    tail = memory[max(size - _LONGEST_LINE, 0) : size].tobytes()
    if start + size < file.size():
        size = taken = size - len(tail) + tail.rfind(b"\n") + 1 if b"\n" in tail else 0
    else:
        size += len(tail.rstrip(b"\r\n")) - len(tail) + 1
        memory[size - 1] = _LF
    memory[size:] = 0
    if size < 2 or width < 2 or not delimiter.isascii():  # pyarrow passes over an empty line, even of a lone column.
        return None
    text, marks = memory[:size], np.empty(size + 72, np.int32)
    if not (rows := _split(text, ord(delimiter), width, marks)):
        return None
    return [_PlainCells(text, marks[column:], width, rows) for column in range(width)], taken


class _PlainCells(Cells):
    def __init__(self, text: Array, marks: Array, width: int, rows: int) -> None:
        self._text, self._marks, self._width, self.rows = text, marks, width, rows
        self._last: tuple[str, Array, Array, int] | None = None

    def _read(self, mark: str) -> tuple[Array, Array, int]:
        if self._last is None or self._last[0] != mark:
            words, kinds = np.empty(self.rows, np.int64), np.empty(self.rows, np.uint8)
            self._last = mark, words, kinds, _read(self._text, self._marks, self._width, ord(mark), words, kinds)
        return self._last[1:]

    @cached_property
    def texts(self) -> pa.Array:
        return literals.texts(self._text, self._read("\0")[0])

    def are_numbers(self, mark: str, whole: bool = False) -> bool:
        return not self._read(mark)[2] & (NULL | STRING | (FLOAT | HARD_FLOAT if whole else 0))

    def numbers(self, kind: pa.DataType, mark: str) -> pa.Array | None:
        if not (is_float := pa.types.is_float64(kind)) and not pa.types.is_int64(kind):
            return None
        words, kinds, present = self._read(mark)
        if present & (LARGE if is_float else FLOAT | HARD_FLOAT):
            return None
        if present & STRING:
            others = words[kinds == STRING]
            for some in (others[:8], others):  # Text is seldom missing throughout.
                if without_absent(literals.texts(self._text, some)).null_count < len(some):
                    return None
        self._last, valid = None, (kinds & (NULL | STRING)) == 0 if present & (NULL | STRING) else None
        return wrap(literals.floats(self._text, words, kinds, present) if is_float else words, valid)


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
def _read(text: Array, marks: Array, width: int, mark: int, words: Array, kinds: Array) -> int:
    """Read a column, as strings if `mark` is 0. Returns the kinds that it holds."""
    base, present = address_of(text), 0
    for row in range(len(words)):
        start = peek(np.int32, address_of(marks), row * width) + 1
        stop = np.int64(peek(np.int32, address_of(marks), row * width + 1))
        stop -= peek(np.uint8, base, max(stop - 1, start)) == _CR
        if peek(np.uint8, base, start) == _QUOTE:
            start, stop = start + 1, stop - 1
        end, kind, word = literals.number(base, start, mark) if mark else (-1, 0, 0)
        if end != stop:
            kind, word = STRING if stop > start else NULL, start << LENGTH_BITS | (stop - start)
        words[row], kinds[row] = word, kind
        present |= kind
    return present
