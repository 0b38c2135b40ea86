"""Copying rows out of any Arrow type.

pyarrow's `take` has no kernel for views and run-end encoding, and for dictionaries and list views it shares every
value of the source. Those types are rebuilt here, so that a kept event carries nothing of the rejected ones.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..kernels.jit import Array
from .type_ids import SHARING_IDS, UNVIEWED, contains


def take(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([take_rows(column, rows) for column in batch.columns], schema=batch.schema)


def take_rows(array: pa.Array, rows: Array) -> pa.Array:
    kind = array.type
    if not contains(kind, SHARING_IDS):
        return array.take(_indices(rows))
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(take_rows(array.storage, rows))
    if pa.types.is_run_end_encoded(kind):
        runs = np.searchsorted(array.run_ends.to_numpy(), rows + array.offset, side="right")
        firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        ends = np.append(firsts[1:], len(runs))[: len(firsts)]
        children = [_indices(ends).cast(kind.run_end_type), take_rows(array.values, runs[firsts])]
        return pa.Array.from_buffers(kind, len(rows), [None], children=children)
    if pa.types.is_union(kind):
        return _take_union(array, rows)
    if pa.types.is_dictionary(kind):
        indices = array.indices.take(_indices(rows)).cast(pa.int64())
        used = np.unique(indices.drop_null().to_numpy())
        indices = pc.index_in(indices, _indices(used)).cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, take_rows(array.dictionary, used), ordered=kind.ordered)
    if kind.id in UNVIEWED:
        validity, views, *data = array.buffers()
        fixed = pa.Array.from_buffers(pa.binary(16), len(array), [validity, views], offset=array.offset)
        shared = pa.Array.from_buffers(kind, len(rows), [*fixed.take(_indices(rows)).buffers(), *data])
        return unviewed(shared).cast(kind)
    valid = array.is_valid().take(_indices(rows))
    buffers: list[pa.Buffer] = []
    if pa.types.is_struct(kind):
        children = [take_rows(array.field(i), rows) for i in range(kind.num_fields)]
    else:
        buffers, elements = _list_elements(array, rows, valid.to_numpy(zero_copy_only=False))
        children = [take_rows(array.values, elements)]
    return pa.Array.from_buffers(kind, len(rows), [valid.buffers()[1], *buffers], children=children)


def unviewed(array: pa.Array) -> pa.Array:
    """Views of text or bytes as plain ones."""
    if array.null_count:  # Validation skips the view under a null, but a cast trusts its length.
        _, views, *data = array.buffers()
        valid = np.asarray(array.is_valid())
        cleared = np.frombuffer(views, "2u8", len(array), 16 * array.offset) * valid[:, None]
        buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(cleared), *data]
        array = pa.Array.from_buffers(array.type, len(array), buffers)
    return array.cast(UNVIEWED[array.type.id])


def _indices(rows: Array) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(np.ascontiguousarray(rows, np.int64))])


def _list_elements(array: pa.Array, rows: Array, valid: Array) -> tuple[list[pa.Buffer], Array]:
    """The offset buffers of some rows of a list array of any sort, and the positions of their elements."""
    kind = array.type
    if pa.types.is_fixed_size_list(kind):
        return [], ((rows[:, None] + array.offset) * kind.list_size + np.arange(kind.list_size)).ravel()
    is_view = pa.types.is_list_view(kind) or pa.types.is_large_list_view(kind)
    bounds = array.offsets.to_numpy()
    sizes = (array.sizes.to_numpy() if is_view else np.diff(bounds))[rows] * valid
    offsets = np.append(0, np.cumsum(sizes))
    elements = np.repeat(bounds[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
    parts = (offsets[:-1], sizes) if is_view else (offsets,)
    return [pa.py_buffer(part.astype(bounds.dtype)) for part in parts], elements


def _take_union(array: pa.Array, rows: Array) -> pa.Array:
    kind = array.type
    buffers = array.buffers()
    codes = np.frombuffer(buffers[1] or b"", np.int8)[rows + array.offset]
    if kind.mode == "sparse":
        children = [take_rows(array.field(i), rows) for i in range(kind.num_fields)]
        return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(codes)], children=children)
    sources = np.frombuffer(buffers[2] or b"", np.int32, array.offset + len(array))[rows + array.offset]
    offsets = np.empty(len(rows), np.int32)
    children = []
    for i, code in enumerate(kind.type_codes):
        members = codes == code
        offsets[members] = np.arange(members.sum())
        children.append(take_rows(array.field(i), sources[members].astype(np.int64)))
    return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(codes), pa.py_buffer(offsets)], children=children)
