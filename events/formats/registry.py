"""The formats that tables travel in, and decoding a whole body of any of them."""

import contextlib
import enum
import re
import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..arrow import ipc
from ..arrow.batch import Batch
from ..errors import Unreadable
from ..kernels.jit import Array, aligned
from ..limits import Allowance
from .csv.headings import plain_heading
from .csv.reader import read_csv
from .hints import Hints
from .json.reader import read_json
from .json.single import single_object
from .parquet.reader import read_parquet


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
GZIP = b"\x1f\x8b\x08"
_SIGNATURES = (
    (re.compile(rb"\xff{4}"), Format.ARROW_STREAM),
    (re.compile(rb"ARROW1\0"), Format.ARROW_FILE),
    (re.compile(rb"PAR1\x15"), Format.PARQUET),
    (re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[]{]"), Format.JSON),
    (re.compile(rb"(\xef\xbb\xbf)?\s*{"), Format.JSON_LINES),
)


def recognise(head: bytes, otherwise: Format = Format.CSV) -> Format:
    """The format that data of no stated type starts like."""
    if head.startswith(GZIP):
        with contextlib.suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, 256)
    return next((form for signature, form in _SIGNATURES if signature.match(head)), otherwise)


def decode(memory: Array, form: Format, hints: Hints, allowance: Allowance) -> Iterator[Batch]:
    """The batches in a body; at least one. They may live in `memory`."""
    if memory.data[:3] == GZIP:
        memory = _inflate(memory, allowance)
        form = recognise(memory[:256].tobytes(), form)
    if not len(memory):
        raise Unreadable("the body is empty; send a table of events")
    if form is Format.ARROW_STREAM:
        yield from ipc.StreamDecoder(allowance).rest(memory, len(memory))
    elif form is Format.ARROW_FILE:
        yield from ipc.read_file(memory, allowance)
    elif form is Format.PARQUET:
        yield from map(Batch.of, read_parquet(pa.BufferReader(pa.py_buffer(memory)), allowance))
    elif form in DELIMITERS:
        with ipc.reading("the CSV"):
            yield from map(Batch.of, read_csv(pa.BufferReader(memory.data), DELIMITERS[form], hints, allowance))
    elif event := single_object(text := memory.tobytes(), hints):
        allowance.charge(1, len(text))
        yield event
    else:
        with ipc.reading("the JSON"):
            yield Batch.of(read_json(text, hints, allowance))


def is_quick(memory: Array, form: Format, hints: Hints) -> bool:
    """Whether a small body is sure to decode in a moment: it is text that neither expands nor needs the sniffer."""
    if (text := memory.tobytes()).startswith(GZIP):
        return False
    if form not in DELIMITERS:
        return form in (Format.JSON, Format.JSON_LINES)
    try:
        return plain_heading(text, DELIMITERS[form], hints) is not None
    except ValueError:  # Refusing is quick.
        return True


def inflated(file: pa.NativeFile) -> Iterator[bytes]:
    with ipc.reading("the gzip data"):
        stream = pa.CompressedInputStream(file, "gzip")
        while block := stream.read(1 << 20):
            yield block


def _inflate(memory: Array, allowance: Allowance) -> Array:
    """gzip states no size that can be trusted, so it is measured first, with nothing kept."""
    size = 0
    for block in inflated(pa.BufferReader(memory.data)):
        allowance.check(0, size := size + len(block))
    whole = aligned(size, np.uint8)
    pa.CompressedInputStream(pa.BufferReader(memory.data), "gzip").readinto(whole)
    return whole
