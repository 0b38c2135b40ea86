"""The formats that tables travel in, and decoding a whole body of any of them."""

import enum
import re
from collections.abc import Iterator

import pyarrow as pa

from . import ipc
from .batch import Batch
from .csv_text import read_cells, type_cells
from .errors import Unreadable
from .hints import Hints
from .jit import Array
from .json_text import read_json
from .layout import layout_of
from .limits import Allowance


class Format(enum.StrEnum):
    """Each value is the media type."""

    ARROW_STREAM = "application/vnd.apache.arrow.stream"
    ARROW_FILE = "application/vnd.apache.arrow.file"
    PARQUET = "application/vnd.apache.parquet"
    CSV = "text/csv"
    TSV = "text/tab-separated-values"
    JSON = "application/json"
    JSON_LINES = "application/x-ndjson"


DELIMITERS = {Format.CSV: ",", Format.TSV: "\t"}
MEDIA_TYPES = {form.value: form for form in Format} | {
    "application/jsonl": Format.JSON_LINES,
    "application/x-parquet": Format.PARQUET,
}
SUFFIXES = {
    ".arrows": Format.ARROW_STREAM,
    ".arrow": Format.ARROW_FILE,
    ".feather": Format.ARROW_FILE,
    ".parquet": Format.PARQUET,
    ".csv": Format.CSV,
    ".tsv": Format.TSV,
    ".json": Format.JSON,
    ".jsonl": Format.JSON_LINES,
    ".ndjson": Format.JSON_LINES,
}
_SIGNATURES = (
    (re.compile(rb"\xff{4}"), Format.ARROW_STREAM),
    (re.compile(rb"ARROW1\0"), Format.ARROW_FILE),
    (re.compile(rb"PAR1\x15"), Format.PARQUET),
    (re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[]{]"), Format.JSON),
    (re.compile(rb"(\xef\xbb\xbf)?\s*{"), Format.JSON_LINES),
)


def recognise(head: bytes, otherwise: Format = Format.CSV) -> Format:
    """The format that data of no stated type starts like."""
    return next((form for signature, form in _SIGNATURES if signature.match(head)), otherwise)


def decode(memory: Array, form: Format, hints: Hints, allowance: Allowance) -> Iterator[Batch]:
    """The batches in a body; at least one. They may live in `memory`."""
    if not len(memory):
        raise Unreadable("the body is empty; send a table of events")
    if form is Format.ARROW_STREAM:
        yield from ipc.StreamDecoder(allowance).rest(memory, len(memory))
    elif form is Format.ARROW_FILE:
        yield from ipc.read_file(memory, allowance)
    elif form is Format.PARQUET:
        yield from map(Batch.of, read_parquet(pa.BufferReader(pa.py_buffer(memory)), allowance))
    else:
        batch = read_text(memory.tobytes(), form, hints)
        allowance.charge(batch.num_rows, 0)
        yield Batch.of(batch)


def read_text(text: bytes, form: Format, hints: Hints) -> pa.RecordBatch:
    if form not in DELIMITERS:
        with ipc.reading("the JSON"):
            return ipc.validated(read_json(text, hints))
    with ipc.reading("the CSV"):
        # pyarrow cannot read a header that no line end follows.
        cells = pa.concat_batches(list(read_cells(pa.BufferReader(text + b"\n"), DELIMITERS[form], len(text) + 2)))
        return next(type_cells(lambda: [cells], hints))


def read_parquet(source: pa.NativeFile, allowance: Allowance | None = None) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet

    with ipc.reading("the Parquet file"):
        file = pyarrow.parquet.ParquetFile(source, pre_buffer=False, buffer_size=1 << 16)
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        rows, size = sum(group.num_rows for group in groups), sum(group.total_byte_size for group in groups)
        # Batches of about 16 MB. A body's are smaller, since dictionary pages can expand far past their stated size.
        row_bytes = max(size // max(rows, 1), 4 * file.metadata.num_columns, 1)
        step = min(max((1 << 24) // row_bytes, 1), 8192 if allowance else 65536)
        if allowance:
            allowance.charge(rows, size)
            allowance.bytes -= size
        for batch in file.iter_batches(step, use_threads=False):
            if allowance:
                allowance.charge(0, batch.get_total_buffer_size())
            yield ipc.validated(batch)
        if not rows:
            yield layout_of(file.schema_arrow).no_events
