"""Small conversions between NumPy and Arrow arrays."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from .jit import Array

_TYPES = {np.dtype(name): pa.type_for_alias(name) for name in ("float64", "int64", "int32")}


def wrap(values: Array, valid: Array | None = None, kind: pa.DataType | None = None) -> pa.Array:
    """A contiguous NumPy array as an Arrow array, without a copy; cheaper than `pa.array`, and never loads pandas."""
    bitmap = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind or _TYPES[values.dtype], len(values), [bitmap, pa.py_buffer(values)])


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
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def plain(array: pa.Array) -> pa.Array:
    """A column decoded to its `plain_type`."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_dictionary(kind):
        return plain(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return plain(array.values).take(wrap(np.searchsorted(array.run_ends.to_numpy(), rows, side="right")))
    return array.cast(pa.large_string()) if pa.types.is_string_view(kind) else array


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def contains(kind: pa.DataType, type_ids: set[int]) -> bool:
    """Whether a type, or any nested in it, is one of those."""
    if isinstance(kind, pa.BaseExtensionType):
        return contains(kind.storage_type, type_ids)
    return kind.id in type_ids or any(contains(kind.field(i).type, type_ids) for i in range(kind.num_fields))
