"""Column pointers: where a kernel finds a fixed-width column.

A pointer is a row of four integers: the addresses of the values and of the validity bitmap (0 without nulls), the
offset of the first event in both, and the type code. Whoever holds a pointer must keep the memory behind it alive.
"""

import numpy as np
import pyarrow as pa

from ..kernels.jit import Array, address_of, bit, brief, call, kernel, peek, spliced, wrapping

DATA, VALID, OFFSET, CODE = range(4)
FLOAT32, FLOAT64, INT64, UINT64, INT32, UINT32, INT16, UINT16, INT8, UINT8, BOOL, OPAQUE = range(12)

CODES = {
    pa.float32(): FLOAT32,
    pa.float64(): FLOAT64,
    pa.int64(): INT64,
    pa.uint64(): UINT64,
    pa.int32(): INT32,
    pa.uint32(): UINT32,
    pa.int16(): INT16,
    pa.uint16(): UINT16,
    pa.int8(): INT8,
    pa.uint8(): UINT8,
    pa.bool_(): BOOL,
}
CODE_BY_TYPE_ID = {kind.id: code for kind, code in CODES.items()}

# In place of an array of row numbers: every row, in order.
EVERY_ROW = np.empty(0, np.int64)


def pointers_of(batch: pa.RecordBatch, codes: Array) -> Array:
    """The pointers of a record batch whose columns all have a fixed width."""
    exported = np.empty(10, np.int64)
    pointers = np.empty((len(codes), 4), np.int64)
    batch._export_to_c(exported.__array_interface__["data"][0])
    _read_exported(exported, codes, pointers)
    return pointers


@brief
def _read_exported(exported: Array, codes: Array, pointers: Array) -> None:
    # The words of the C data interface's ArrowArray.
    null_count, offset, buffers, children, release = 1, 2, 5, 6, 8
    for column in range(len(codes)):
        child = peek(np.int64, exported[children], column)
        addresses = peek(np.int64, child, buffers)
        pointers[column, DATA] = peek(np.int64, addresses, 1)
        pointers[column, VALID] = peek(np.int64, addresses, 0) if peek(np.int64, child, null_count) else 0
        pointers[column, OFFSET] = peek(np.int64, child, offset)
        pointers[column, CODE] = codes[column]
    call(exported[release], address_of(exported))


@spliced
def _widen(dtype: type, data: int, first: int, rows: Array, centre: float, out: Array) -> None:
    if len(rows):
        for i in range(len(out)):
            out[i] = np.float64(peek(dtype, data, first + rows[i])) - centre
    else:
        for i in range(len(out)):
            out[i] = np.float64(peek(dtype, data, first + i)) - centre


@kernel
def load_floats(pointer: Array, rows: Array, start: int, centre: float, residue: float, out: Array) -> None:
    """Fill `out` with a column's values less `centre + residue`, from position `start` of `rows`. Null gives NaN.

    A 64-bit integer is split into a float and the rest, so that its distance from a near centre is exact.
    """
    data = pointer[DATA]
    first = pointer[OFFSET]
    code = pointer[CODE]
    listed = len(rows) > 0
    if listed:
        rows = rows[start : start + len(out)]
    else:
        first += start
    wide = code in (INT64, UINT64)
    if wide and not listed:  # Most such columns hold small values, which convert many at a time.
        beyond = 0
        shift = 1 << 31 if code == INT64 else 0
        for i in range(len(out)):
            value = peek(np.int64, data, first + i)
            beyond |= wrapping(value, 1, shift)
            out[i] = (np.int32(value) - centre) - residue
        wide = not 0 <= beyond < (1 << 31) + shift
    if wide:
        for i in range(len(out)):
            value = peek(np.int64, data, first + (rows[i] if listed else i))
            if 0 <= value < 1 << 53 or (code == INT64 and -(1 << 53) < value < 0):
                out[i] = (value - centre) - residue
            else:
                high = np.float64(value & ~2047) if code == INT64 else np.float64(np.uint64(value & ~2047))
                out[i] = (high - centre) + ((value & 2047) - residue)
    elif code not in (INT64, UINT64):
        if code == FLOAT32:
            _widen(np.float32, data, first, rows, centre, out)
        elif code == FLOAT64:
            _widen(np.float64, data, first, rows, centre, out)
        elif code == INT32:
            _widen(np.int32, data, first, rows, centre, out)
        elif code == UINT32:
            _widen(np.uint32, data, first, rows, centre, out)
        elif code == INT16:
            _widen(np.int16, data, first, rows, centre, out)
        elif code == UINT16:
            _widen(np.uint16, data, first, rows, centre, out)
        elif code == INT8:
            _widen(np.int8, data, first, rows, centre, out)
        elif code == UINT8:
            _widen(np.uint8, data, first, rows, centre, out)
        else:
            for i in range(len(out)):
                out[i] = bit(data, first + (rows[i] if listed else i)) - centre
        if residue:
            for i in range(len(out)):
                out[i] -= residue
    valid = pointer[VALID]
    i = 0
    while valid and i < len(out):
        at = first + (rows[i] if listed else i)
        if not listed and at & 7 == 0 and i + 8 <= len(out) and peek(np.uint8, valid, at >> 3) == 255:
            i += 8
            continue
        if not bit(valid, at):
            out[i] = np.nan
        i += 1


@kernel
def load_words(pointer: Array, rows: Array, out: Array, missing: Array) -> bool:
    """Fill `out` with a 64-bit column as it is, and `missing` with its nulls if it returns True."""
    data = pointer[DATA]
    valid = pointer[VALID]
    first = pointer[OFFSET]
    for i in range(len(out)):
        out[i] = peek(np.int64, data, first + (rows[i] if len(rows) else i))
    if valid:
        for i in range(len(out)):
            missing[i] = not bit(valid, first + (rows[i] if len(rows) else i))
    return bool(valid)
