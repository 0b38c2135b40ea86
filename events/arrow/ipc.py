"""Decoding Arrow IPC streams and files from memory.

Plain batches of fixed-width columns are used in place, as soon as they are complete. Everything else goes to
pyarrow's reader and its full validation, once the declared sizes have been checked.
"""

import contextlib
import struct
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ..errors import SieveError, Unreadable
from ..kernels.jit import Array
from ..limits import Allowance
from . import framing
from .batch import END_OF_STREAM, SMALL_ROWS, Batch, batches_of, joined, packed
from .expansion import expanded_size
from .layout import Layout, layout_of
from .schema_size import check_schema

_PREFIX = struct.Struct("<ii")
_TRAILING = "data follows the end of the Arrow stream; send one stream at a time"


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Report whatever a pyarrow reader raises as unreadable input."""
    try:
        yield
    except SieveError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise Unreadable(f"cannot read {what}: {str(error)[:300]}") from None


def validated(
    batch: pa.RecordBatch, layout: Layout | None = None, allowance: Allowance | None = None
) -> pa.RecordBatch:
    if layout and allowance and layout.expanding:
        batch.validate()
        allowance.charge(0, sum(expanded_size(batch.column(position)) for position in layout.expanding))
    batch.validate(full=True)
    return batch


@lru_cache(maxsize=128)
def _read_schema(message: bytes) -> tuple[Layout, bool]:
    """The layout that a schema message describes, and whether its batches can be read one by one."""
    header = np.empty(framing.HEADER_WORDS, np.int64)
    if framing.read_header(np.frombuffer(message, np.uint8).copy(), 0, len(message), header) != framing.SCHEMA:
        raise Unreadable("cannot read the Arrow stream: it does not start with a schema")
    check_schema(memoryview(message)[8 if message.startswith(END_OF_STREAM[:4]) else 4 :], in_footer=False)
    with reading("the Arrow stream"):
        layout = layout_of(pa.ipc.read_schema(pa.py_buffer(message)))
    return layout, not header[framing.UNUSUAL]


def _charge(allowance: Allowance, kind: int, header: Array) -> None:
    # A column of nulls has a length but no bytes, and copying rows needs a position for each element.
    decoded = int(header[framing.DECODED])
    longest = int(header[framing.LONGEST])
    size = int(header[framing.BODY_AT]) + max(decoded, 8 * (longest - decoded))
    allowance.charge(int(header[framing.ROWS]) if kind == framing.RECORDS else 0, size)


class StreamDecoder:
    """Decodes one IPC stream from a buffer that may still be filling."""

    __slots__ = ("_allowance", "_ends", "_header", "_in_place", "_schema", "layout", "start")

    def __init__(self, allowance: Allowance) -> None:
        #: Where the first unread byte is. The buffer's owner may move the unread bytes, and this with them.
        self.start = 0
        self.layout: Layout | None = None
        self._allowance = allowance
        self._schema = b""
        self._in_place = False
        self._header = np.zeros(framing.HEADER_WORDS, np.int64)
        self._ends = np.empty(1, np.int64)

    def next(self, memory: Array, end: int) -> Batch | None:
        """The next batch before `end` if it is complete and can be used in place. It lives in `memory`."""
        layout = self.layout or self._open(memory, end)
        start = self.start
        if layout is None or not self._in_place or end - start <= len(END_OF_STREAM):
            return None
        pointers = np.empty((1, len(layout.names), 4), np.int64)
        count, stop = framing.locate(memory, start, end, layout.shape, self._header, pointers, self._ends)
        if not count:
            return None
        rows = int(self._ends[0])
        if rows < SMALL_ROWS and end - stop > len(END_OF_STREAM):
            return self._join(layout, memory, min(end, stop + (1 << 20)), stop - start)
        self._allowance.charge(rows, rows * layout.row_bits >> 3)
        self.start = stop
        return Batch(layout, rows, None, pointers[0], memory) if rows else Batch.empty(layout)

    @property
    def lacking(self) -> int:
        """After `next` gave nothing: the size of the message that it waits for, as far as that is known."""
        return int(self._header[framing.SIZE]) if self._in_place else 1 << 62

    def _join(self, layout: Layout, memory: Array, end: int, size: int) -> Batch:
        most = (end - self.start) // size + 1
        pointers = np.empty((most, len(layout.names), 4), np.int64)
        ends = np.empty(most, np.int64)
        count, self.start = framing.locate(memory, self.start, end, layout.shape, self._header, pointers, ends)
        rows = int(ends[count - 1])
        self._allowance.charge(rows, rows * layout.row_bits >> 3)
        return packed(layout, pointers[:count], ends[:count], np.arange(rows)) if rows else Batch.empty(layout)

    def _open(self, memory: Array, end: int) -> Layout | None:
        if end < _PREFIX.size:
            return None
        marker, length = _PREFIX.unpack_from(memory.data)
        size = 8 + length if marker == -1 else 4 + marker
        if size > end:
            return None
        self._schema = memory[: max(size, 0)].tobytes()
        self.layout, native = _read_schema(self._schema)
        self._in_place = native and self.layout.flat
        self.start = size
        return self.layout

    def rest(self, memory: Array, end: int) -> Iterator[Batch]:
        """Every batch left in a stream that ends at `end`. One with no batches gives an empty one."""
        while batch := self.next(memory, end):
            yield batch
        if self.layout is None:
            raise Unreadable("cannot read the Arrow stream: " + ("it has no whole schema" if end else "it is empty"))
        if not self._exhausted(memory, end):
            self._check(memory, end)
            with reading("the Arrow stream"):
                read = self._read(self.layout, memory, end)
                for arrow in joined(validated(arrow, self.layout, self._allowance) for arrow in read):
                    yield Batch.of(arrow, self.layout)
        if not self._allowance.rows:
            yield Batch.empty(self.layout)

    def is_cheap(self, memory: Array, end: int) -> bool:
        """Whether what is left is one batch, or none, that decodes to no more than a few megabytes."""
        framing.read_header(memory, self.start, end, self._header)
        size = self._header[framing.SIZE]
        decoded = max(self._header[framing.DECODED], self._header[framing.LONGEST])
        return bool(end - self.start - size <= len(END_OF_STREAM) and decoded < 1 << 21 and len(self._schema) < 1 << 14)

    def done(self, memory: Array, end: int) -> bool:
        """Whether `rest` would give nothing more."""
        return self._allowance.rows > 0 and self._exhausted(memory, end)

    def _exhausted(self, memory: Array, end: int) -> bool:
        """Whether nothing is left before `end` but the end marker, which is optional."""
        return end - self.start in (0, 8) and memory[self.start : end].tobytes() in (b"", END_OF_STREAM)

    def _check(self, memory: Array, end: int) -> None:
        at = self.start
        header = self._header
        while at < end:
            kind = framing.read_header(memory, at, end, header)
            if kind == framing.INCOMPLETE:
                raise Unreadable("the Arrow stream is cut off inside a message; send it whole")
            if kind == framing.MALFORMED:
                raise Unreadable("cannot read the Arrow stream: a message header is malformed")
            at += int(header[framing.SIZE])
            if kind == framing.SCHEMA or (kind == framing.END and at < end):
                raise Unreadable(_TRAILING)
            _charge(self._allowance, kind, header)

    def _read(self, layout: Layout, memory: Array, end: int) -> Iterator[pa.RecordBatch]:
        unread = pa.py_buffer(memory[self.start : end])
        if _read_schema(self._schema)[1] and not layout.has_dictionaries:  # No need to parse the schema again.
            for message in pa.ipc.MessageReader.open_stream(unread):
                yield pa.ipc.read_record_batch(message, layout.schema)
        else:  # Nothing was used in place, so the schema is still in the buffer.
            yield from pa.ipc.open_stream(pa.py_buffer(memory[:end]))


def read_file(memory: Array, allowance: Allowance) -> Iterator[Batch]:
    """The batches of an IPC file."""
    header = np.empty(framing.HEADER_WORDS, np.int64)
    starts = np.empty(framing.read_footer(memory, np.empty(0, np.int64)), np.int64)
    framing.read_footer(memory, starts)
    for start in starts.tolist():
        kind = framing.read_header(memory, start, len(memory), header) if 0 < start < len(memory) else framing.MALFORMED
        if kind not in (framing.DICTIONARY, framing.RECORDS):
            raise Unreadable("cannot read the Arrow file: it is cut off, or its footer points at no batch")
        _charge(allowance, kind, header)
    footer = int.from_bytes(memory[-10:-6].tobytes(), "little")
    check_schema(memory.data[-10 - footer : -10], in_footer=True)
    with reading("the Arrow file"):
        reader = pa.ipc.open_file(pa.py_buffer(memory))
        layout = layout_of(reader.schema)
        records = (validated(reader.get_batch(i), layout, allowance) for i in range(reader.num_record_batches))
        yield from batches_of(layout.schema, records)
