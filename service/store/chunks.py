"""Stored events. A chunk is the kept, or the error, events of one batch: Arrow IPC, and a matrix of verdicts."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import asdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from ...events.arrays import wrap
from ...events.batch import Batch, joined
from ...events.jit import Array
from ...events.layout import Layout, layout_of
from ...events.tables import conform
from ...filters.legend import PATHS, SEQ, TIME, Legend
from ...filters.outcome import Outcome

KEPT, ERRORS = 0, 1
MAX_SEQ = (1 << 44) - 1
#: A page ends once it holds this many bytes, whatever its limit in events.
_PAGE_BYTES = 1 << 26
_TIME = pa.timestamp("us", "UTC")


def stream_base(trigger: int, stream: int) -> int:
    """What the keys of a stream's chunks count from."""
    return (2 * trigger + stream) * (MAX_SEQ + 1)


class Chunk(NamedTuple):
    stream: int
    rows: int
    #: The row of the `layouts` table.
    layout: tuple[bytes, bytes, str | None]
    verdicts: memoryview | None
    events: memoryview


@lru_cache(maxsize=256)
def _layout_row(layout: Layout, legend: Legend | None) -> tuple[bytes, bytes, str | None]:
    text = json.dumps(asdict(legend)) if legend else None
    return xxhash.xxh3_128_digest(layout.message + (text or "").encode()), layout.message, text


def chunks_of(outcomes: list[Outcome], legend: Legend) -> list[Chunk]:
    chunks = []
    for layout, kept, verdicts, errors, _ in outcomes:
        if kept:
            chunks.append(Chunk(KEPT, kept.rows, _layout_row(layout, legend), verdicts.data, kept.message()))
        if errors:
            chunks.append(Chunk(ERRORS, errors.rows, _layout_row(errors.layout, None), None, errors.message()))
    return chunks


def last_seq(connection: sqlite3.Connection, base: int) -> int:
    (key,) = connection.execute(
        "SELECT max(key) FROM chunks WHERE key BETWEEN ? AND ?", (base, base + MAX_SEQ)
    ).fetchone()
    return int(key - base) if key else 0


class _Piece(NamedTuple):
    """The events of a chunk that a page wants."""

    events: pa.RecordBatch
    verdicts: Array
    seqs: Array
    microseconds: int


class PageReader:
    """Reads one page of a stream: the events after a cursor, as many as share a schema and fit the limits."""

    def __init__(self, connection: sqlite3.Connection, base: int, after: int, limit: int, path: str | None) -> None:
        self._connection, self._base, self._left, self._path = connection, base, limit, path
        self.cursor = after
        self._layouts: dict[bytes, tuple[Layout, Legend | None]] = {}

    def read(self) -> pa.Table:
        batches: list[pa.RecordBatch] = []
        schema = None
        for batch in self._batches():
            if schema is not None and batch.schema != schema:
                try:  # A new column, or one that was all null, shares the page; a changed type starts the next.
                    schema = pa.unify_schemas([schema, batch.schema])
                    schema = pa.schema([field.with_nullable(True) for field in schema])
                except pa.ArrowException:
                    self.cursor = batch[SEQ][0].as_py() - 1
                    break
            schema = schema or batch.schema
            batches.append(batch)
        if schema is None:
            return self._empty()
        return pa.Table.from_batches([conform(batch, schema) for batch in batches], schema)

    def _empty(self) -> pa.Table:
        """No events, with the columns of the newest."""
        query = "SELECT layout FROM chunks WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1"
        if not (row := self._connection.execute(query, (self._base, self._base + MAX_SEQ)).fetchone()):
            return pa.table([pa.nulls(0, pa.int64()), pa.nulls(0, _TIME)], [SEQ, TIME])
        layout, legend = self._layout(row[0])
        piece = _Piece(layout.no_events, np.empty((0, legend.width if legend else 0)), np.empty(0, np.int64), 0)
        return pa.Table.from_batches(self._finish(row[0], [piece]))

    def _layout(self, layout_id: bytes) -> tuple[Layout, Legend | None]:
        if layout_id not in self._layouts:
            schema, text = self._connection.execute(
                "SELECT schema, legend FROM layouts WHERE id = ?", (layout_id,)
            ).fetchone()
            facts = json.loads(text or "null")
            legend = facts and Legend(facts["menu"], tuple(facts["paths"]), tuple(facts["aliases"]))
            self._layouts[layout_id] = layout_of(pa.ipc.read_schema(pa.py_buffer(schema))), legend
        return self._layouts[layout_id]

    def _batches(self) -> Iterator[pa.RecordBatch]:
        run: list[_Piece] = []
        current, size = b"", 0
        query = "SELECT key, rows, microseconds, layout, verdicts FROM chunks WHERE key > ? AND key <= ? ORDER BY key"
        found = self._connection.execute(query, (self._base + self.cursor, self._base + MAX_SEQ))
        for key, rows, microseconds, layout_id, verdicts in found:
            if piece := self._piece(key, rows, microseconds, layout_id, verdicts):
                if run and layout_id != current:
                    yield from self._finish(current, run)
                    run = []
                run.append(piece)
                current, size = layout_id, size + piece.events.get_total_buffer_size()
            if not self._left or size >= _PAGE_BYTES:
                break
        if run:
            yield from self._finish(current, run)

    def _piece(self, key: int, rows: int, microseconds: int, layout_id: bytes, blob: bytes | None) -> _Piece | None:
        layout, legend = self._layout(layout_id)
        verdicts, first = (
            np.frombuffer(blob or b"", "<f8").reshape(rows, -1 if blob else 0),
            key - self._base - rows + 1,
        )
        wanted = np.arange(max(self.cursor + 1 - first, 0), rows)
        if self._path is not None and legend:
            known = self._path in legend.paths
            wanted = wanted[verdicts[wanted, PATHS + legend.paths.index(self._path)] != 0] if known else wanted[:0]
        self.cursor = first + (int(wanted[self._left - 1]) if len(wanted) > self._left else rows - 1)
        if not len(wanted := wanted[: self._left]):
            return None
        self._left -= len(wanted)
        (message,) = self._connection.execute("SELECT events FROM chunks WHERE key = ?", (key,)).fetchone()
        if layout.has_dictionaries:
            events = pa.ipc.open_stream(layout.message + message).read_next_batch()
        else:
            events = pa.ipc.read_record_batch(pa.py_buffer(message), layout.schema)
        if len(wanted) < rows:
            events = Batch.of(events, layout).take(wanted).arrow
        return _Piece(events, verdicts[wanted], wanted + first, microseconds)

    def _finish(self, layout_id: bytes, run: list[_Piece]) -> Iterator[pa.RecordBatch]:
        layout, legend = self._layout(layout_id)
        verdicts, seqs = (
            np.concatenate([piece.verdicts for piece in run]),
            np.concatenate([piece.seqs for piece in run]),
        )
        times = np.repeat([piece.microseconds for piece in run], [len(piece.seqs) for piece in run])
        start = 0
        for events in joined(piece.events for piece in run):
            part = slice(start, start := start + events.num_rows)
            if legend:
                events = legend.annotate(layout, events, verdicts[part])
            yield events.append_column(SEQ, wrap(seqs[part])).append_column(TIME, wrap(times[part], kind=_TIME))
