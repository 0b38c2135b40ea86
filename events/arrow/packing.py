"""Kernels that write Arrow IPC record batch messages, for which pyarrow would spend microseconds on each column."""

import numpy as np

from ..kernels.jit import Array, Integer, address_of, bit, inline, kernel, peek, poke, spliced
from .column_pointers import DATA, OFFSET, VALID
from .framing import BODY_AT, BODY_SIZE_AT, BUFFERS_AT, NODES_AT, ROWS_AT


@spliced
def _gather(dtype: type, source: int, first: int, rows: Array, target: int) -> None:
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
        first += rows[0]
        for i in range(len(rows)):
            poke(dtype, target, i, peek(dtype, source, first + i))
        return
    for i in range(len(rows)):
        poke(dtype, target, i, peek(dtype, source, first + rows[i]))


@inline
def _gather_bits(source: int, first: int, rows: Array, target: int, done: int) -> int:
    """Append bits to a zeroed bitmap, all ones if there is no `source`. Returns how many were zero."""
    zeros = 0
    for i in range(len(rows)):
        value = bit(source, first + rows[i]) if source else 1
        set_bit(target, done + i, value)
        zeros += 1 - value
    return zeros


@inline
def begin_message(template: Array, out: Array) -> None:
    """Start a record batch message as a copy of a header that pyarrow wrote for the same layout."""
    for word in range(len(template) >> 3):
        poke(np.int64, address_of(out), word, peek(np.int64, address_of(template), word))


@inline
def add_column(out: Array, header: Array, column: int, rows: int, nulls: Integer) -> None:
    nodes = address_of(out) + header[NODES_AT] + 4
    poke(np.int64, nodes, 2 * column, rows)
    poke(np.int64, nodes, 2 * column + 1, nulls)


@inline
def add_buffer(out: Array, header: Array, buffer: Integer, size: int, zeroed: bool | np.bool) -> int:
    """Make room for a buffer after the one before it, and return its address. Its padding is always zeroed."""
    base = address_of(out)
    buffers = base + header[BUFFERS_AT] + 4
    start = peek(np.int64, base + header[BODY_SIZE_AT], 0) if buffer else 0
    words = (size + 7) >> 3
    address = base + header[BODY_AT] + start
    poke(np.int64, buffers, 2 * buffer, start)
    poke(np.int64, buffers, 2 * buffer + 1, size)
    poke(np.int64, base + header[BODY_SIZE_AT], 0, start + 8 * words)
    for word in range(0 if zeroed else max(words - 1, 0), words):
        poke(np.int64, address, word, 0)
    return address  # type: ignore[no-any-return]


@inline
def end_message(out: Array, header: Array, rows: int) -> int:
    """Returns the message's size."""
    poke(np.int64, address_of(out) + header[ROWS_AT], 0, rows)
    return header[BODY_AT] + peek(np.int64, address_of(out) + header[BODY_SIZE_AT], 0)  # type: ignore[no-any-return]


@inline
def set_bit(address: int, index: int, value: int) -> None:
    """Write a bit of a zeroed bitmap."""
    poke(np.uint8, address, index >> 3, peek(np.uint8, address, index >> 3) | (value << (index & 7)))


@kernel
def pack(
    pointers: Array, ends: Array, rows: Array, shape: Array, template: Array, header: Array, cuts: Array, out: Array
) -> int:
    """Write the ascending `rows` of some batches, numbered across them, as one record batch message.

    The message is `template`, which `header` describes, with its numbers changed. Returns its size.
    """
    begin_message(template, out)
    count = len(rows)
    for batch in range(len(cuts)):  # Where in `rows` each batch ends.
        cuts[batch] = cuts[batch - 1] if batch else 0
        while cuts[batch] < count and rows[cuts[batch]] < ends[batch]:
            cuts[batch] += 1
    for column in range(len(shape)):
        bits = shape[column, 0]
        nullable = np.False_
        for batch in range(len(ends)):
            nullable |= pointers[batch, column, VALID] != 0
        valid = add_buffer(out, header, 2 * column, (count + 7) >> 3 if nullable else 0, nullable)
        data = add_buffer(out, header, 2 * column + 1, (count * bits + 7) >> 3, bits == 1)
        done: Integer = np.int64(0)
        nulls = 0
        for batch in range(len(ends)):
            stop = cuts[batch]
            part = rows[done:stop]
            source = pointers[batch, column, DATA]
            first = pointers[batch, column, OFFSET] - (ends[batch - 1] if batch else 0)
            if bits == 32:
                _gather(np.int32, source, first, part, data + 4 * done)
            elif bits == 64:
                _gather(np.int64, source, first, part, data + 8 * done)
            elif bits == 16:
                _gather(np.int16, source, first, part, data + 2 * done)
            elif bits == 8:
                _gather(np.int8, source, first, part, data + done)
            else:
                _gather_bits(source, first, part, data, done)
            if nullable:
                nulls += _gather_bits(pointers[batch, column, VALID], first, part, valid, done)
            done = stop
        add_column(out, header, column, count, nulls)
    return end_message(out, header, count)
