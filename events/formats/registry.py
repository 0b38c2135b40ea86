"""The list of formats, and decoding a whole body of any of them."""

import contextlib
import enum
import re
import zlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..arrow.batch import Batch
from ..arrow.ipc import reading
from ..errors import Unreadable
from ..kernels.jit import Array, aligned
from ..limits import Allowance
from . import arrow_ipc
from .csv import format as csv
from .declaration import Declaration
from .hints import Hints
from .json import format as json
from .parquet import format as parquet


class Format(enum.StrEnum):
    """Each value is the format's first media type."""

    ARROW_STREAM = arrow_ipc.STREAM
    ARROW_FILE = arrow_ipc.FILE
    PARQUET = parquet.PARQUET
    CSV = csv.CSV
    TSV = csv.TSV
    JSON = json.JSON
    JSON_LINES = json.JSON_LINES

    declaration: Declaration

    def __new__(cls, declaration: Any) -> Self:
        member = str.__new__(cls, declaration.media_types[0])
        member._value_ = declaration.media_types[0]
        member.declaration = declaration
        return member


MEDIA_TYPES = {media_type: form for form in Format for media_type in form.declaration.media_types}
SUFFIXES = {suffix: form for form in Format for suffix in form.declaration.suffixes}
_SIGNATURES = {form: re.compile(form.declaration.signature) for form in Format if form.declaration.signature}
GZIP = b"\x1f\x8b\x08"


def recognise(head: bytes, otherwise: Format = Format.CSV) -> Format:
    """The format that data of no stated type starts like."""
    if head.startswith(GZIP):
        with contextlib.suppress(zlib.error):
            head = zlib.decompressobj(31).decompress(head, 256)
    return next((form for form, signature in _SIGNATURES.items() if signature.match(head)), otherwise)


def decode(memory: Array, form: Format, hints: Hints, allowance: Allowance) -> Iterator[Batch]:
    """The batches in a body; at least one. They may live in `memory`."""
    if memory.data[:3] == GZIP:
        memory = _inflate(memory, allowance)
        form = recognise(memory[:256].tobytes(), form)
    if not len(memory):
        raise Unreadable("the body is empty; send a table of events")
    yield from form.declaration.read_body(memory, hints, allowance)


def is_quick(memory: Array, form: Format, hints: Hints) -> bool:
    """Whether a small body is sure to decode in a moment."""
    body = memory.tobytes()
    return not body.startswith(GZIP) and form.declaration.is_quick(body, hints)


def inflated(file: pa.NativeFile) -> Iterator[bytes]:
    with reading("the gzip data"):
        stream = pa.CompressedInputStream(file, "gzip")
        while block := stream.read(1 << 20):
            yield block


def _inflate(memory: Array, allowance: Allowance) -> Array:
    """gzip states no size that can be trusted, so it is measured first, with nothing kept."""
    size = 0
    for block in inflated(pa.BufferReader(memory.data)):
        size += len(block)
        allowance.check(0, size)
    whole = aligned(size, np.uint8)
    pa.CompressedInputStream(pa.BufferReader(memory.data), "gzip").readinto(whole)
    return whole
