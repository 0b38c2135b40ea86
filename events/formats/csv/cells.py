"""Cells: one column of a block of delimited text, before it has a type."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from ...kernels.jit import Array, char, inline, kernel, peek

#: What stands for a missing number. None is longer than four bytes.
ABSENT = ["", "?", "-", ".", "\\N", "#N/A", "#NA", "<NA>", "N.A.", "n.a."]
ABSENT += [spelt for word in ("na", "n/a", "null", "none") for spelt in (word, word.upper(), word.title())]
_ABSENT_WORDS = np.array([int.from_bytes(spelt.encode(), "big") << 3 | len(spelt) for spelt in ABSENT])
#: What some cell of a column may have. Each of these takes a slow pass to settle, which most columns are spared.
GAP, PADDING, LAST_DASH, LINE_BREAK, CODE = 1, 2, 4, 8, 16


class Cells:
    """Strings without nulls."""

    def __init__(self, texts: pa.Array) -> None:
        self.texts = texts
        _, offsets, data = texts.buffers()
        offsets = offsets.slice(4 * texts.offset)
        valid = np.full(len(texts) // 8 + 1, 255, np.uint8)
        self.traits, self._longest = _survey(offsets.address, data.address, len(texts), valid)
        #: The texts, with null for each that stands for a missing number.
        self.present = texts
        if self.traits & GAP:
            self.present = pa.Array.from_buffers(texts.type, len(texts), [pa.py_buffer(valid), offsets, data])

    @cached_property
    def longest(self) -> str:
        """The longest text that is no gap, or else the empty one."""
        return "" if self._longest < 0 else str(self.texts[self._longest].as_py())


#: The columns of some rows.
Block = list[Cells]


@kernel
def _survey(offsets: int, data: int, count: int, valid: Array) -> tuple[int, int]:
    """The traits of some strings, and the row of the longest that is no gap. It clears the bit of each gap."""
    traits = most = 0
    longest = -1
    for at in range(peek(np.int32, offsets, 0), peek(np.int32, offsets, count)):
        traits |= LINE_BREAK if peek(np.uint8, data, at) <= char("\r") else 0
    for row in range(count):
        cell = data + peek(np.int32, offsets, row)
        size = peek(np.int32, offsets, row + 1) - peek(np.int32, offsets, row)
        first = peek(np.uint8, cell, 0) if size else char("?")
        last = peek(np.uint8, cell, size - 1) if size else char("?")
        if first <= char("0"):
            signed = np.int64(first == char("-"))
            zero_leads = size > signed + 1 and peek(np.uint8, cell, signed) == char("0")
            if first == char("+") or (zero_leads and peek(np.uint8, cell, signed + 1) >= char("0")):
                traits |= CODE
            traits |= PADDING if first <= char(" ") else 0
        if not char("0") <= last <= char("9"):
            traits |= PADDING if last <= char(" ") else LAST_DASH if last == char("-") else 0
            if size <= 4 and _is_gap(cell, size):
                traits |= GAP
                valid[row >> 3] ^= 1 << (row & 7)
                continue
        if size > most:
            most = size
            longest = row
    return traits, longest


@inline
def _is_gap(cell: int, size: int) -> bool:
    word = 0
    for at in range(size):
        word = word << 8 | peek(np.uint8, cell, at)
    found = False
    for index in range(len(_ABSENT_WORDS)):
        found |= _ABSENT_WORDS[index] == word << 3 | size
    return found
