"""Small conversions between NumPy and Arrow arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..kernels.jit import Array
from .take import take_rows, unviewed
from .type_ids import UNVIEWED

_TYPES = {np.dtype(name): pa.type_for_alias(name) for name in ("float64", "int64", "int32")}


def pooled(dtype: Any, *shape: int) -> Array:
    """Like `np.empty`. A large one comes from Arrow's pool, as malloc may fault every page of it in anew each time."""
    count = math.prod(shape)
    if count < 1 << 15:
        return np.empty(shape, dtype)
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype).reshape(shape)


def wrap(values: Array, valid: Array | None = None, kind: pa.DataType | None = None) -> pa.Array:
    """A contiguous NumPy array as an Arrow array, without a copy; cheaper than `pa.array`, and never loads pandas."""
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind or _TYPES[values.dtype], len(values), [bitmap, pa.py_buffer(values)])


def unwrap(array: pa.Array, dtype: Any) -> Array:
    """The numbers in an array's buffer, with whatever lies under its nulls. No copy, and it never loads pandas."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def parsed(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    """Texts cast to a type. A cast is slow to fail, so it is tried on the first few alone."""
    texts[:8].cast(kind)
    return texts.cast(kind)


def flags(array: pa.Array) -> Array:
    """Booleans without nulls as a NumPy array. Unlike `np.array`, it never loads pandas."""
    bits = np.unpackbits(np.frombuffer(array.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def nan_as_null(values: Array) -> pa.Array:
    valid = values == values
    return wrap(values, None if np.count_nonzero(valid) == len(valid) else valid)


def strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of a column's values, whatever their encoding."""
    if isinstance(kind, pa.BaseExtensionType):
        return plain_type(kind.storage_type)
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    return UNVIEWED.get(kind.id, kind)


def plain(array: pa.Array) -> pa.Array:
    """A column decoded to its `plain_type`."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_dictionary(kind):
        return picked(plain(array.dictionary), array.indices)
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return picked(plain(array.values), wrap(np.searchsorted(array.run_ends.to_numpy(), rows, side="right")))
    return unviewed(array) if kind.id in UNVIEWED else array


def picked(values: pa.Array, indices: pa.Array) -> pa.Array:
    """pyarrow's `take`, also where views or runs lie within the values."""
    try:
        return values.take(indices)
    except pa.ArrowNotImplementedError:
        rows = indices.cast(pa.int64()).fill_null(len(values)).to_numpy()
        return take_rows(pa.concat_arrays([values, pa.nulls(1, values.type)]), rows)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))
