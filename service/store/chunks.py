"""Events in the database. A chunk is the kept, or the error, events of one batch, as Arrow IPC."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import strings, wrap
from ...events.arrow.batch import Batch, joined
from ...events.arrow.layout import Layout, layout_of
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import SEQ, TIME
from ...filters.result import Result
from .schema import id_of
from .writer import storable

KEPT, ERRORS = 0, 1
MAX_SEQ = (1 << 44) - 1
TIME_TYPE = pa.timestamp("us", "UTC")
#: Chunks of one layout are decoded together, up to so many bytes.
_RUN_BYTES = 1 << 22

#: A row of the `layouts` table.
LayoutRow = tuple[bytes, bytes]


def stream_base(trigger: int, stream: int) -> int:
    """What the keys of a stream's chunks and files count from."""
    return (2 * trigger + stream) * (MAX_SEQ + 1)


class Chunk(NamedTuple):
    stream: int
    rows: int
    layout: LayoutRow
    events: memoryview


@lru_cache(maxsize=256)
def layout_row(schema: bytes) -> LayoutRow:
    return id_of(schema), schema


def chunks_of(result: Result) -> list[Chunk]:
    return [
        chunk_of(stream, events)
        for outcome in result.outcomes
        for stream, events in ((KEPT, outcome.kept), (ERRORS, outcome.errors))
        if events
    ]


def chunk_of(stream: int, events: Batch) -> Chunk:
    return Chunk(stream, events.rows, layout_row(events.layout.message), storable(events.message()))


def kept_by(path: str, paths: pa.Array) -> Array:
    """The rows of a `sieve_paths` column that name a path."""
    return np.asarray(pc.list_parent_indices(paths).filter(pc.equal(paths.flatten(), strings([path])[0])))


def last_seq(connection: sqlite3.Connection, base: int, tables: Iterable[str] = ("chunks", "files")) -> int:
    """The newest `sieve_seq` of a stream, in the database or in the archive."""
    query = "SELECT max(key) FROM {} WHERE key BETWEEN ? AND ?"
    keys = (connection.execute(query.format(table), (base, base + MAX_SEQ)).fetchone()[0] for table in tables)
    return int(max(key or base for key in keys)) - base


def stored_schema(connection: sqlite3.Connection, layout_id: bytes) -> pa.Schema:
    return _parsed(*connection.execute("SELECT schema FROM layouts WHERE id = ?", (layout_id,)).fetchone())


@lru_cache(maxsize=128)
def _parsed(schema: bytes) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(schema))


class _Stored(NamedTuple):
    key: int
    rows: int
    microseconds: int
    layout: bytes
    events: bytes


def read_chunks(
    connection: sqlite3.Connection,
    base: int,
    after: int,
    limit: int = MAX_SEQ,
    choose: Callable[[pa.RecordBatch], Array] = lambda events: np.arange(len(events)),
) -> Iterator[pa.RecordBatch]:
    """The first `limit` events after a cursor, of the rows that `choose` gives, with `sieve_seq` and `sieve_time`."""
    for run in _runs(connection, base, after, limit):
        layout = layout_of(stored_schema(connection, run[0].layout))
        times = np.repeat([chunk.microseconds for chunk in run], [chunk.rows for chunk in run])
        seqs = np.arange(1 - len(times), 1) + run[-1].key - base
        start = 0
        for events in _decoded(layout, run):
            rows = choose(events)
            rows = rows[seqs[start + rows] > after][:limit]
            if len(rows):
                wanted = Batch.of(events, layout).take(rows).arrow if len(rows) < len(events) else events
                yield _numbered(wanted, seqs[start + rows], times[start + rows])
            start += len(events)
            limit -= len(rows)
            if not limit:
                return


def no_events(connection: sqlite3.Connection, layout_id: bytes) -> pa.RecordBatch:
    """The columns that a chunk is read with."""
    none = np.empty(0, np.int64)
    return _numbered(layout_of(stored_schema(connection, layout_id)).no_events, none, none)


def _runs(connection: sqlite3.Connection, base: int, after: int, enough: int) -> Iterator[list[_Stored]]:
    """A run also ends once it has `enough` events, as the reader may need no more."""
    run: list[_Stored] = []
    size = rows = 0
    query = "SELECT * FROM chunks WHERE key > ? AND key <= ? ORDER BY key"
    with contextlib.closing(connection.execute(query, (base + after, base + MAX_SEQ))) as found:
        for chunk in map(_Stored._make, found):
            if run and (chunk.layout != run[0].layout or size >= _RUN_BYTES or rows >= enough):
                yield run
                run = []
                size = rows = 0
                enough *= 2
            run.append(chunk)
            size += len(chunk.events)
            rows += chunk.rows
    if run:
        yield run


def _decoded(layout: Layout, run: list[_Stored]) -> Iterable[pa.RecordBatch]:
    reader = pa.ipc.open_stream(b"".join([layout.message, *(chunk.events for chunk in run)]))
    # Joining columns is the quicker way, but it fails on dictionaries that cannot be unified.
    return joined(reader) if layout.shares_values else reader.read_all().combine_chunks().to_batches()


def _numbered(events: pa.RecordBatch, seqs: Array, times: Array) -> pa.RecordBatch:
    return events.append_column(SEQ, wrap(seqs)).append_column(TIME, wrap(times, kind=TIME_TYPE))
