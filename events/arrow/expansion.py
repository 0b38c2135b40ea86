"""How large a column becomes once nothing in it is shared.

Dictionaries, runs, views and dense unions can name one value any number of times, and a cut or a copy writes each out.
This comes before full validation, which also visits each, so no index here is trusted.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from .type_ids import SHARING_IDS, UNVIEWED, contains

_EXPANDING_IDS = SHARING_IDS | {pa.dense_union([]).id, pa.null().id}
_OFFSETS = {pa.string().id: "i4", pa.binary().id: "i4", pa.large_string().id: "i8", pa.large_binary().id: "i8"}
_OFFSETS |= {make(pa.null()).id: "i4" for make in (pa.list_, pa.list_view)} | {pa.map_(pa.int8(), pa.int8()).id: "i4"}
_OFFSETS |= {make(pa.null()).id: "i8" for make in (pa.large_list, pa.large_list_view)}

#: How often each element of an array is written out, as floats; None for once.
Counts = Any


def can_expand(kind: pa.DataType) -> bool:
    return contains(kind, _EXPANDING_IDS)


def expanded_size(array: pa.Array) -> int:
    return int(min(_size(array, None), 1 << 62))


def _size(array: pa.Array, counts: Counts) -> float:
    kind = array.type
    total = float(len(array) if counts is None else counts.sum())
    if isinstance(kind, pa.BaseExtensionType):
        return _size(array.storage, counts)
    if not len(array) or pa.types.is_null(kind):
        return total
    if pa.types.is_dictionary(kind):  # Each batch also goes over its whole dictionary.
        indices = _buffer(array, 1, str(kind.index_type))
        return _size(array.dictionary, 1 + _tally(indices, _where_valid(array, counts), len(array.dictionary)))
    if pa.types.is_run_end_encoded(kind):
        ends = np.append(0, np.clip(array.run_ends.to_numpy() - np.int64(array.offset), 0, len(array)))
        runs = np.diff(ends if counts is None else np.append(0, counts.cumsum())[ends]).clip(0)
        return _size(array.values[: len(runs)], runs.astype(float))
    if pa.types.is_union(kind) and kind.mode == "dense":
        codes = _buffer(array, 1, "i1")
        places = _buffer(array, 2, "i4")
        for i, code in enumerate(kind.type_codes):
            members = codes == code
            shares = _tally(places[members], None if counts is None else counts[members], len(array.field(i)))
            total += _size(array.field(i), shares)
        return total
    if pa.types.is_struct(kind) or pa.types.is_union(kind):
        return total + sum(_size(array.field(i), counts) for i in range(kind.num_fields))
    if pa.types.is_fixed_size_list(kind):
        values = array.values.slice(array.offset * kind.list_size, len(array) * kind.list_size)
        return total + _size(values, None if counts is None else counts.repeat(kind.list_size))
    if kind.id in UNVIEWED:
        lengths = _buffer(array, 1, "4i4")[:, 0]
        counts = _where_valid(array, counts)
    elif kind.id not in _OFFSETS:
        return total * max(int(kind.bit_width) / 8, 1)
    elif kind.num_fields:
        return 4 * total + _size(array.values, _element_counts(array, counts))
    else:
        lengths = np.diff(_buffer(array, 1, _OFFSETS[kind.id], 1))
    lengths = np.maximum(lengths, 0, dtype=float)
    return 4 * total + float((lengths if counts is None else lengths * counts).sum())


def _element_counts(lists: pa.Array, counts: Counts) -> Counts:
    kind = lists.type
    size = len(lists.values) + 1
    if pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind):
        starts = _buffer(lists, 1, _OFFSETS[kind.id]).astype(np.int64)
        counts = _where_valid(lists, counts)
        ends = starts + _buffer(lists, 2, _OFFSETS[kind.id])
    elif counts is None:
        return None
    else:
        bounds = _buffer(lists, 1, _OFFSETS[kind.id], 1)
        starts, ends = bounds[:-1], bounds[1:]
    return (_tally(starts, counts, size) - _tally(ends, counts, size)).cumsum()[:-1].clip(0)


def _buffer(array: pa.Array, index: int, dtype: Any, more: int = 0) -> Any:
    skipped = array.offset * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[index], dtype, len(array) + more, skipped)


def _where_valid(array: pa.Array, counts: Counts) -> Counts:
    """Under a null, an index or a length may be anything."""
    bitmap = array.buffers()[0]
    if not array.null_count or bitmap is None:
        return counts
    valid = np.unpackbits(np.frombuffer(bitmap, np.uint8), bitorder="little")[array.offset :][: len(array)]
    return valid.astype(float) if counts is None else valid * counts


def _tally(places: Any, counts: Counts, size: int) -> Counts:
    return np.bincount(places.astype(np.int64).clip(0, max(size - 1, 0)), counts, size)[:size].astype(float)
