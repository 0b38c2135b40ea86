"""Batches from whatever a user hands over: tables of any Arrow library, or files of any size."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from ..arrow.batch import SLICE_ROWS, SMALL_ROWS, Batch, batches_of
from ..arrow.ipc import reading
from ..errors import Invalid, SieveError
from .hints import Hints
from .registry import GZIP, SUFFIXES, Format, inflated, recognise

#: A table or batch that exports Arrow, a mapping of columns, a path, or a list or iterator of those.
Source: TypeAlias = Any
#: Told the share of the current file that has been read.
Progress = Callable[[Path, float], None]


def batches(source: Source, hints: Hints, progress: Progress | None = None) -> Iterator[Batch]:
    """The batches of a source, a few in memory at a time. An empty table gives one empty batch."""
    if isinstance(source, pa.RecordBatch):
        yield Batch.of(source)
    elif isinstance(source, str | os.PathLike):
        yield from _file(Path(source), hints, progress)
    elif isinstance(source, pa.Table):
        yield from batches_of(source.schema, _table_batches(source))
    elif is_table(source):
        reader = _reader(source)
        yield from batches_of(reader.schema, reader)
    elif isinstance(source, list | tuple | Iterator):
        for part in source:
            yield from batches(part, hints, progress)
    else:
        raise Invalid(f"cannot read events from a {type(source).__name__}; pass an Arrow table, a data frame or a path")


def is_table(source: Source) -> bool:
    return hasattr(source, "__arrow_c_stream__") or hasattr(source, "__arrow_c_array__") or isinstance(source, Mapping)


def has_files(source: Source) -> bool:
    parts = source if isinstance(source, list | tuple) else [source]
    return any(isinstance(part, str | os.PathLike) for part in parts)


def one_event(events: Iterable[Batch], row: int = 0) -> Batch:
    """One event, by its row from 0."""
    left = row
    for batch in events:
        if 0 <= left < batch.rows:
            return batch.take(np.array([left]))
        left -= batch.rows
    raise Invalid(f"there is no event in row {row}")


def _reader(source: Any) -> pa.RecordBatchReader:
    try:
        if hasattr(source, "__arrow_c_stream__"):
            return pa.RecordBatchReader.from_stream(source)
        return pa.table(source).to_reader()
    except (pa.ArrowException, TypeError) as error:
        raise Invalid(f"cannot make a table of this {type(source).__name__}: {error}") from None


def _table_batches(table: pa.Table) -> Iterator[pa.RecordBatch]:
    """Small chunks are far cheaper to join as columns than as record batches."""
    chunks = table.column(0).num_chunks if table.num_columns else 0
    if chunks < 2 or table.num_rows >= 4 * SMALL_ROWS * chunks:
        yield from table.to_batches()
        return
    for start in range(0, table.num_rows, SLICE_ROWS):
        part = table.slice(start, SLICE_ROWS) if table.num_rows > SLICE_ROWS else table
        with contextlib.suppress(pa.ArrowException):  # Joining only saves time.
            part = part.combine_chunks()
        yield from part.to_batches()


def _file(path: Path, hints: Hints, progress: Progress | None) -> Iterator[Batch]:
    try:
        with reading("the file"), _opened(path) as file:
            suffix = Path(path.name.lower().removesuffix(".gz")).suffix
            form = recognise(file.read(256), SUFFIXES.get(suffix, Format.CSV))
            file.seek(0)
            for batch in form.declaration.read_file(file, hints):
                if progress:
                    progress(path, file.tell() / max(file.size(), 1))
                yield batch
    except SieveError as error:
        raise type(error)(f"{path}: {error}") from None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[pa.NativeFile]:
    """Readers seek, so a gzip file is unpacked to a temporary one."""
    with pa.OSFile(str(path)) as file:
        packed = file.read(len(GZIP)) == GZIP
        file.seek(0)
        if not packed:
            yield file
            return
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "events").open("wb") as sink:
                sink.writelines(inflated(file))
            with pa.OSFile(sink.name) as unpacked:
                yield unpacked
