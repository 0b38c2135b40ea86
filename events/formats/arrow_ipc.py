"""Arrow's two formats, the stream and the file."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ..arrow import ipc
from ..arrow.batch import Batch, batches_of
from ..errors import Unreadable
from .declaration import Declaration
from .hints import Hints


def _read_stream(file: pa.NativeFile, _: Hints) -> Iterator[Batch]:
    stream = pa.ipc.open_stream(file)
    yield from batches_of(stream.schema, map(ipc.validated, stream))
    if file.tell() < file.size():
        raise Unreadable("data follows the end of the Arrow stream; keep one stream in a file")


def _read_file(file: pa.NativeFile, _: Hints) -> Iterator[Batch]:
    reader = pa.ipc.open_file(file)
    return batches_of(reader.schema, (ipc.validated(reader.get_batch(i)) for i in range(reader.num_record_batches)))


def _write_stream(schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    with pa.ipc.new_stream(sink, schema) as stream:
        for batch in batches:
            stream.write_batch(batch)


def _write_file(schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    """A file has one dictionary for a column, so the writer must see all batches at once."""
    with pa.ipc.new_file(sink, schema, options=pa.ipc.IpcWriteOptions(unify_dictionaries=True)) as file:
        file.write_table(pa.Table.from_batches(batches, schema))


STREAM = Declaration(
    media_types=("application/vnd.apache.arrow.stream",),
    suffixes=(".arrows",),
    signature=rb"\xff{4}",
    read_body=lambda memory, _, allowance: ipc.StreamDecoder(allowance).rest(memory, len(memory)),
    read_file=_read_stream,
    write=_write_stream,
)
FILE = Declaration(
    media_types=("application/vnd.apache.arrow.file",),
    suffixes=(".arrow", ".feather"),
    signature=rb"ARROW1\0",
    read_body=lambda memory, _, allowance: ipc.read_file(memory, allowance),
    read_file=_read_file,
    write=_write_file,
)
