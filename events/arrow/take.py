"""Copying rows out of any Arrow type.

pyarrow's `take` has no kernel for views and run-end encoding, and for dictionaries and list views it shares every
value of the source. Those types are rebuilt here, so that a kept event carries nothing of the rejected ones.
"""

import numpy as np
import pyarrow as pa

from ..kernels.jit import Array
from .arrays import UNVIEWED, contains, plain, wrap

_t = pa.types
DICTIONARY_IDS = {pa.dictionary(pa.int8(), pa.null()).id}
SHARING_IDS = {*UNVIEWED, *DICTIONARY_IDS, pa.run_end_encoded(pa.int16(), pa.null()).id}
SHARING_IDS |= {pa.list_view(pa.null()).id, pa.large_list_view(pa.null()).id}


def take(batch: pa.RecordBatch, rows: Array) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([take_rows(column, rows) for column in batch.columns], schema=batch.schema)


def take_rows(array: pa.Array, rows: Array) -> pa.Array:
    kind = array.type
    if not contains(kind, SHARING_IDS):
        return array.take(wrap(rows))
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(take_rows(array.storage, rows))
    if _t.is_run_end_encoded(kind):
        runs = np.searchsorted(array.run_ends.to_numpy(), rows + array.offset, side="right")
        firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        ends = np.append(firsts[1:], len(runs))[: len(firsts)]
        children = [wrap(ends).cast(kind.run_end_type), take_rows(array.values, runs[firsts])]
        return pa.Array.from_buffers(kind, len(rows), [None], children=children)
    if _t.is_union(kind):
        return _take_union(array, rows)
    if _t.is_dictionary(kind):
        indices = array.indices.take(wrap(rows))
        used = np.unique(indices.drop_null().to_numpy()).astype(np.int64)
        renumbered = np.searchsorted(used, indices.fill_null(0).to_numpy())
        indices = wrap(renumbered, indices.is_valid().to_numpy(zero_copy_only=False)).cast(kind.index_type)
        return pa.DictionaryArray.from_arrays(indices, take_rows(array.dictionary, used), ordered=kind.ordered)
    if kind.id in UNVIEWED:
        validity, views, *data = array.buffers()
        fixed = pa.Array.from_buffers(pa.binary(16), len(array), [validity, views], offset=array.offset)
        shared = pa.Array.from_buffers(kind, len(rows), [*fixed.take(wrap(rows)).buffers(), *data])
        return plain(shared).cast(kind)
    valid = array.is_valid().take(wrap(rows))
    buffers: list[pa.Buffer] = []
    if _t.is_struct(kind):
        children = [take_rows(array.field(i), rows) for i in range(kind.num_fields)]
    else:
        buffers, elements = _list_elements(array, rows, valid.to_numpy(zero_copy_only=False))
        children = [take_rows(array.values, elements)]
    return pa.Array.from_buffers(kind, len(rows), [valid.buffers()[1], *buffers], children=children)


def _list_elements(array: pa.Array, rows: Array, valid: Array) -> tuple[list[pa.Buffer], Array]:
    """The offset buffers of some rows of a list array of any sort, and the positions of their elements."""
    kind = array.type
    if _t.is_fixed_size_list(kind):
        return [], ((rows[:, None] + array.offset) * kind.list_size + np.arange(kind.list_size)).ravel()
    is_view = _t.is_list_view(kind) or _t.is_large_list_view(kind)
    bounds = array.offsets.to_numpy()
    sizes = (array.sizes.to_numpy() if is_view else np.diff(bounds))[rows] * valid
    offsets = np.append(0, np.cumsum(sizes))
    elements = np.repeat(bounds[rows] - offsets[:-1], sizes) + np.arange(offsets[-1])
    parts = (offsets[:-1], sizes) if is_view else (offsets,)
    return [pa.py_buffer(part.astype(bounds.dtype)) for part in parts], elements


def _take_union(array: pa.Array, rows: Array) -> pa.Array:
    kind, buffers = array.type, array.buffers()
    codes = np.frombuffer(buffers[1] or b"", np.int8)[rows + array.offset]
    if kind.mode == "sparse":
        children = [take_rows(array.field(i), rows) for i in range(kind.num_fields)]
        return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(codes)], children=children)
    sources = np.frombuffer(buffers[2] or b"", np.int32, array.offset + len(array))[rows + array.offset]
    offsets, children = np.empty(len(rows), np.int32), []
    for i, code in enumerate(kind.type_codes):
        members = codes == code
        offsets[members] = np.arange(members.sum())
        children.append(take_rows(array.field(i), sources[members].astype(np.int64)))
    return pa.Array.from_buffers(kind, len(rows), [None, pa.py_buffer(codes), pa.py_buffer(offsets)], children=children)
