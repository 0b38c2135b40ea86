"""Kernels that read the framing of Arrow IPC messages.

A message's header declares its sizes, which must be known before pyarrow may allocate them. For fixed-width
columns it also says where each one lies, so those are used in place. No read goes outside `size` bytes from `base`.
"""

from typing import Any

import numpy as np

from ..kernels.jit import Array, Integer, address_of, bit, inline, kernel, peek, size_of
from ..kernels.simd import count_bits
from .column_pointers import CODE, DATA, OFFSET, VALID

INCOMPLETE, MALFORMED, END = -2, -1, 0
SCHEMA, DICTIONARY, RECORDS = 1, 2, 3

# What `read_header` reports. SIZE is that of the whole message; the *_AT are places within it.
SIZE, BODY_AT, ROWS, DECODED, LONGEST, UNUSUAL, ROWS_AT, BODY_SIZE_AT, NODES_AT, BUFFERS_AT = range(10)
HEADER_WORDS = 10
_HUGE = 1 << 56

# Field numbers in Arrow's Message.fbs and Schema.fbs.
_VERSION, _KIND, _CONTENT, _BODY_SIZE, _CUSTOM = np.arange(5)
_LENGTH, _NODES, _BUFFERS, _COMPRESSION = np.arange(4)
_ENDIANNESS, _VALUES = np.arange(2)


@inline
def _read(dtype: Any, base: int, size: int, at: int) -> Integer:
    """A number from the buffer; 0 outside it, which reads as an absent field."""
    return np.int64(peek(dtype, base + at, 0)) if 0 < at <= size - size_of(dtype) else 0


@inline
def _field(base: int, size: int, table: int, index: Integer) -> Integer:
    """Where a FlatBuffers table holds a field; 0 if it is absent."""
    vtable = table - _read(np.int32, base, size, table)
    if table == 0 or 6 + 2 * index > _read(np.uint16, base, size, vtable):
        return 0
    offset = _read(np.uint16, base, size, vtable + 4 + 2 * index)
    return table + offset if offset else 0


@inline
def _follow(base: int, size: int, at: int) -> int:
    return at + _read(np.uint32, base, size, at) if at else 0


@kernel
def read_header(memory: Array, start: int, stop: int, header: Array) -> Integer:
    """Describe the message at `start` in `header`, and return its kind.

    For an INCOMPLETE message, `header[SIZE]` is the least that it needs.
    """
    base = address_of(memory) + start
    size = stop - start
    header[:] = 0
    prefix = 8 if size < 4 or peek(np.int32, base, 0) == -1 else 4  # Before Arrow 0.15 there was no marker.
    header[SIZE] = prefix
    if size < prefix:
        return INCOMPLETE
    length: Integer = np.int64(peek(np.int32, base + prefix - 4, 0))
    if length <= 0:
        return END if length == 0 else MALFORMED
    header[SIZE] = header[BODY_AT] = end = prefix + length
    if size < end:
        return INCOMPLETE
    message = _follow(base, end, prefix)
    kind = _read(np.uint8, base, end, _field(base, end, message, _KIND))
    header[BODY_SIZE_AT] = _field(base, end, message, _BODY_SIZE)
    body = _read(np.int64, base, end, header[BODY_SIZE_AT])
    content = _follow(base, end, _field(base, end, message, _CONTENT))
    if not (SCHEMA <= kind <= RECORDS and 0 <= body < _HUGE and 0 < content < end):
        return MALFORMED
    header[SIZE] += body
    if size < end + body:
        return INCOMPLETE
    if kind == SCHEMA:
        header[UNUSUAL] = _read(np.int16, base, end, _field(base, end, content, _ENDIANNESS))
        return SCHEMA
    if kind == DICTIONARY:
        content = _follow(base, end, _field(base, end, content, _VALUES))
    header[ROWS_AT] = _field(base, end, content, _LENGTH)
    header[ROWS] = _read(np.int64, base, end, header[ROWS_AT])
    header[NODES_AT] = nodes = _follow(base, end, _field(base, end, content, _NODES))
    header[BUFFERS_AT] = buffers = _follow(base, end, _field(base, end, content, _BUFFERS))
    node_count = _read(np.uint32, base, end, nodes)
    buffer_count = _read(np.uint32, base, end, buffers)
    if header[ROWS] < 0 or nodes + 4 + 16 * node_count > end or buffers + 4 + 16 * buffer_count > end:
        return MALFORMED
    for node in range(node_count):
        header[LONGEST] = max(header[LONGEST], peek(np.int64, base + nodes + 4, 2 * node))
    version = _read(np.int16, base, end, _field(base, end, message, _VERSION))
    # Format version 4 names its codec in the message's custom metadata, where pyarrow accepts nothing else.
    custom = _field(base, end, message, _CUSTOM)
    compressed = _field(base, end, content, _COMPRESSION) != 0 or (version == 3 and custom != 0)
    header[UNUSUAL] = compressed or not 3 <= version <= 4
    for buffer in range(buffer_count):
        at = peek(np.int64, base + buffers + 4, 2 * buffer)
        extent = peek(np.int64, base + buffers + 4, 2 * buffer + 1)
        if extent < 0 or (extent > 0 and not 0 <= at <= body - extent):
            return MALFORMED
        if compressed and extent >= 8:
            extent = max(extent, min(peek(np.int64, base + end + at, 0), _HUGE))
        header[DECODED] = min(header[DECODED] + extent, _HUGE)
    return kind


@kernel
def read_footer(memory: Array, starts: Array) -> int:
    """List where an IPC file's footer says its messages start, as far as `starts` has room. Returns how many."""
    base = address_of(memory)
    size = len(memory)
    footer = size - 10 - _read(np.int32, base, size, size - 10)
    root = _follow(base, size, footer)
    count = 0
    for field in range(2, 4):  # Dictionaries, then record batches.
        blocks = _follow(base, size, _field(base, size, root, field))
        for block in range(min(_read(np.uint32, base, size, blocks), size // 24)):
            if count < len(starts):
                starts[count] = _read(np.int64, base, size, blocks + 4 + 24 * block)
            count += 1
    return count


@inline
def _locate_columns(base: int, header: Array, shape: Array, pointers: Array) -> bool:
    rows = header[ROWS]
    nodes = base + header[NODES_AT] + 4
    buffers = base + header[BUFFERS_AT] + 4
    if header[UNUSUAL] or header[NODES_AT] == 0 or header[BUFFERS_AT] == 0 or rows >= 1 << 31:
        return False
    if peek(np.uint32, nodes - 4, 0) != len(shape) or peek(np.uint32, buffers - 4, 0) != 2 * len(shape):
        return False
    body = base + header[BODY_AT]
    for column in range(len(shape)):
        nulls = peek(np.int64, nodes, 2 * column + 1)
        if peek(np.int64, nodes, 2 * column) != rows:
            return False
        if peek(np.int64, buffers, 4 * column + 3) < (rows * shape[column, 0] + 7) >> 3:
            return False
        valid = 0
        if nulls:
            if peek(np.int64, buffers, 4 * column + 1) < (rows + 7) >> 3:
                return False
            valid = body + peek(np.int64, buffers, 4 * column)
            if rows - _count_bits(valid, rows) != nulls:
                return False
        pointers[column, DATA] = body + peek(np.int64, buffers, 4 * column + 2)
        pointers[column, VALID] = valid
        pointers[column, OFFSET] = 0
        pointers[column, CODE] = shape[column, 1]
    return True


@inline
def _count_bits(address: int, count: int) -> int:
    total = 0
    for index in range(count >> 6):
        total += count_bits(peek(np.int64, address, index))
    for index in range(count & ~63, count):
        total += bit(address, index)
    return total


@kernel
def locate(
    memory: Array, start: int, end: int, shape: Array, header: Array, pointers: Array, ends: Array
) -> tuple[int, int]:
    """Find the columns of the plain record batches that begin at `start`, as many as `pointers` has room for.

    `shape` holds each column's bits and type code, and `ends` gets the running count of rows. It stops before
    anything that is incomplete or unusual. Returns the number of batches, and where the next message starts.
    """
    count = rows = 0
    while count < len(ends):
        if read_header(memory, start, end, header) != RECORDS:
            break
        if not _locate_columns(address_of(memory) + start, header, shape, pointers[count]):
            break
        rows += header[ROWS]
        ends[count] = rows
        start += header[SIZE]
        count += 1
    return count, start
