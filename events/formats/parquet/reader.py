"""Reading Parquet. A body's size is worked out first, since a few bytes of a page can stand for any number."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...arrow.expansion import expanded_size
from ...arrow.ipc import reading, validated
from ...arrow.layout import layout_of
from ...errors import SieveError, Unreadable
from ...limits import Allowance
from .pages import charge_pages
from .thrift import STRUCT_BYTES, Cursor


def read_parquet(source: pa.NativeFile, allowance: Allowance | None = None) -> Iterator[pa.RecordBatch]:
    with reading("the Parquet file"):
        file = _measured(source, replace(allowance)) if allowance else _open(source)
        layout = layout_of(file.schema_arrow)
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        rows = sum(abs(group.num_rows) for group in groups)
        size = sum(group.total_byte_size for group in groups)
        row_bytes = max(size // max(rows, 1), 4 * file.metadata.num_columns, 1)
        step = min(max((1 << 24) // row_bytes, 1), 65536)  # Batches of about 16 MB.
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


def _measured(source: pa.NativeFile, allowance: Allowance) -> Any:
    """Open a body, and charge what its footer and its values will take."""
    source.seek(0)
    data = memoryview(source.read_buffer()).cast("B")
    footer = data[-8 - int.from_bytes(data[-8:-4], "little") : -8]
    if bytes(data[-4:]) == b"PAR1" and STRUCT_BYTES * len(footer) > allowance.max_bytes:
        with _well_formed():
            Cursor(footer, 0, allowance).struct()
    file = _open(source, thrift_container_size_limit=min(len(footer) + 1, 1_000_000))
    layout_of(file.schema_arrow)  # It refuses too many columns, or too deep.
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    allowance.check(sum(abs(group.num_rows) for group in groups), 0)
    leaves = [file.schema.column(i) for i in range(file.metadata.num_columns)]
    chunks = len(leaves) * len(groups)
    if chunks:
        # Asking pyarrow for a damaged chunk's metadata aborts the process. Planning to read no rows raises instead.
        planner = _open(source, pre_buffer=True, metadata=file.metadata).reader
        next(planner.iter_batches(0, range(file.num_row_groups), use_threads=False), None)
    for number, group in enumerate(groups):
        with _well_formed():
            repeats = [charge_pages(data, group.column(i), leaf, allowance) for i, leaf in enumerate(leaves)]
        # The largest are counted exactly, and the others together cannot add much.
        if indices := [i for i, most in enumerate(repeats) if most > allowance.max_bytes // (16 * chunks)]:
            reader = _open(source, metadata=file.metadata, read_dictionary=indices).reader
            for batch in reader.iter_batches(1 << 20, [number], indices, use_threads=False):
                allowance.charge(0, sum(map(expanded_size, batch.columns)))
    return file


@contextlib.contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except SieveError:
        raise
    except (LookupError, ValueError, TypeError, OverflowError):
        raise Unreadable("cannot read the Parquet file: its footer or one of its pages is malformed") from None
