"""Reading Parquet. A body's size is worked out first, since a few bytes of a page can stand for any number."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from .expansion import expanded_size
from .ipc import reading, validated
from .layout import layout_of
from .limits import Allowance, check_columns

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}


def read_parquet(source: pa.NativeFile, allowance: Allowance | None = None) -> Iterator[pa.RecordBatch]:
    with reading("the Parquet file"):
        file = _open(source)
        check_columns(file.metadata.num_columns)
        layout = layout_of(file.schema_arrow)
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        rows, size = sum(abs(group.num_rows) for group in groups), sum(group.total_byte_size for group in groups)
        # Batches of about 16 MB.
        step = min(max((1 << 24) // max(size // max(rows, 1), 4 * file.metadata.num_columns, 1), 1), 65536)
        if allowance:
            allowance.check(rows, size)
            step = min(step, _measure(source, file, replace(allowance)))
        empty = True
        for batch in file.iter_batches(step, use_threads=False):
            if allowance:
                allowance.charge(batch.num_rows, batch.get_total_buffer_size())
            empty = False
            yield validated(batch, layout, allowance)
        if empty:
            yield layout.no_events


def _open(source: pa.NativeFile, pre_buffer: bool = False, **options: Any) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(source, pre_buffer=pre_buffer, buffer_size=1 << 16, **options)


def _measure(source: pa.NativeFile, file: Any, allowance: Allowance) -> int:
    """Charge what the values will take, and return how many rows are safe to decode at once."""
    leaves = [file.schema.column(i) for i in range(file.metadata.num_columns)]
    if leaves:
        # Asking pyarrow for a damaged chunk's metadata aborts the process. Planning to read no rows raises instead.
        planner = _open(source, pre_buffer=True, metadata=file.metadata).reader
        next(planner.iter_batches(0, range(file.num_row_groups), use_threads=False), None)
    most = 1 << 62
    repeating: dict[int, list[int]] = {}
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        for index, leaf in enumerate(leaves):
            chunk = group.column(index)
            count, size = max(chunk.num_values, 0), max(chunk.total_uncompressed_size, 1)
            width = leaf.length if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY" else _WIDTHS.get(leaf.physical_type, 8)
            # An element of a list also has two levels, of two bytes each.
            allowance.charge(0, max(count * (width + 4 * bool(leaf.max_repetition_level)), size))
            if leaf.physical_type != "BYTE_ARRAY" or count * size <= allowance.max_bytes // (16 * len(leaves)):
                continue
            if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Each value may repeat all of the one before.
                most = min(most, max(allowance.max_bytes // size * max(group.num_rows, 1) // max(count, 1), 1))
            elif any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings):
                repeating.setdefault(number, []).append(index)
    for number, indices in repeating.items():
        reader = _open(source, metadata=file.metadata, read_dictionary=indices).reader
        for batch in reader.iter_batches(1 << 20, [number], indices, use_threads=False):
            allowance.charge(0, sum(map(expanded_size, batch.columns)))
    return most
