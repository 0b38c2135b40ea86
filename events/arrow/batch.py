"""Batches of events, held in whichever form is cheapest: a record batch, or pointers to its columns."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ..errors import Invalid
from ..kernels.jit import Array
from .arrays import pooled, wrap
from .column_pointers import OFFSET, pointers_of
from .layout import Layout, layout_of
from .packing import pack
from .take import take

END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

#: Below this many rows a batch's fixed costs outweigh its events', so neighbours are joined first.
SMALL_ROWS = 512
#: A batch is worked on in slices of at most this many rows, which bounds scratch memory and keeps it in cache.
SLICE_ROWS = 1 << 17


class Batch:
    """Events of one layout."""

    __slots__ = ("_arrow", "_message", "_owner", "_pointers", "layout", "rows")

    def __init__(
        self,
        layout: Layout,
        rows: int,
        arrow: pa.RecordBatch | None = None,
        pointers: Array | None = None,
        owner: object = None,
        message: Array | None = None,
    ) -> None:
        """Give a record batch, pointers with the `owner` of their memory, or a message that `packed` wrote."""
        if rows and not layout.names:
            raise Invalid("the events have no columns")
        self.layout = layout
        self.rows = rows
        self._arrow = arrow
        self._pointers = pointers
        self._owner = owner
        self._message = message

    @classmethod
    def of(cls, arrow: pa.RecordBatch, layout: Layout | None = None) -> "Batch":
        return cls(layout or layout_of(arrow.schema), arrow.num_rows, arrow)

    @classmethod
    def empty(cls, layout: Layout) -> "Batch":
        return cls(layout, 0, layout.no_events)

    @property
    def arrow(self) -> pa.RecordBatch:
        if self._arrow is None:
            if self._message is None:
                self._arrow = self.take(np.arange(self.rows)).arrow
            else:
                self._arrow = pa.ipc.read_record_batch(pa.py_buffer(self._message), self.layout.schema)
        return self._arrow

    @property
    def pointers(self) -> Array:
        """The pointers of every column of a flat layout."""
        if self._pointers is None:
            self._pointers = pointers_of(self.arrow, self.layout.codes)
        return self._pointers

    def message(self) -> memoryview:
        """What follows the layout's own message in an IPC stream of this batch: dictionaries, then the records."""
        if self._message is not None:
            return self._message.data
        if not self.layout.has_dictionaries:
            return memoryview(self.arrow.serialize())
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.layout.schema) as writer:
            writer.write_batch(self.arrow)
        stream = memoryview(sink.getvalue())
        return stream[8 + int.from_bytes(stream[4:8], "little") : -len(END_OF_STREAM)]

    def take(self, rows: Array) -> "Batch":
        """A copy of some rows, at least one and ascending, that holds no value of the others."""
        if self.layout.flat:
            return packed(self.layout, self.pointers[None], np.array([self.rows]), rows)
        arrow = take(self.arrow, rows) if self.layout.shares_values else self.arrow.take(wrap(rows))
        return Batch.of(arrow, self.layout)

    def slices(self, most: int = SLICE_ROWS) -> list["Batch"]:
        """The batch in even slices of at most so many rows."""
        if self.rows <= most:
            return [self]
        count = math.ceil(self.rows / most)
        step = math.ceil(self.rows / count)
        return [self._slice(start, min(step, self.rows - start)) for start in range(0, self.rows, step)]

    def _slice(self, start: int, rows: int) -> "Batch":
        pointers = None
        if self.layout.flat:
            pointers = self.pointers.copy()
            pointers[:, OFFSET] += start
        return Batch(self.layout, rows, None if self._arrow is None else self._arrow.slice(start, rows), pointers, self)


def packed(layout: Layout, pointers: Array, ends: Array, rows: Array) -> Batch:
    """Copy rows of flat batches, given their pointers and running row counts, into one batch."""
    template, header = layout.template
    out = pooled(np.uint8, len(template) + (len(rows) * layout.row_bits >> 3) + 16 * len(layout.names) + 8)
    size = pack(pointers, ends, rows, layout.shape, template, header, ends.copy(), out)
    return Batch(layout, len(rows), message=out[:size])


def concatenated(batches: list[Batch]) -> Batch:
    """Batches of one layout, none of them empty, as one."""
    layout = batches[0].layout
    if len(batches) == 1:
        return batches[0]
    if not layout.flat:
        return Batch.of(pa.concat_batches([batch.arrow for batch in batches]), layout)
    ends = np.array(list(itertools.accumulate([batch.rows for batch in batches])))
    return packed(layout, np.array([batch.pointers for batch in batches]), ends, np.arange(ends[-1]))


def batches_of(schema: pa.Schema, records: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    """At least one batch. Small record batches are joined."""
    layout = layout_of(schema)
    empty = True
    for record in joined(records):
        empty = False
        yield Batch.of(record, layout)
    if empty:
        yield Batch.empty(layout)


def joined(batches: Iterable[pa.RecordBatch], small_rows: int = SMALL_ROWS) -> Iterator[pa.RecordBatch]:
    """The same rows in the same order, with each run of small batches of one schema joined."""
    run: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        small = batch.num_rows < small_rows
        if run and not (small and rows < 32 * small_rows and size < 1 << 24 and batch.schema == run[0].schema):
            yield from _joined_run(run)
            run = []
            rows = size = 0
        if small:
            run.append(batch)
            rows += batch.num_rows
            size += batch.get_total_buffer_size()
        else:
            yield batch
    yield from _joined_run(run)


def _joined_run(run: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(run)] if len(run) > 1 else run
    except pa.ArrowException:  # Dictionaries that cannot be unified, say. Joining only saves time.
        return run
