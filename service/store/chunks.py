"""Events in the database. A chunk is the kept, or the error, events of one batch: Arrow IPC, and their verdicts."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ...events.arrow.arrays import strings, wrap
from ...events.arrow.batch import Batch, joined
from ...events.arrow.ipc import StreamDecoder
from ...events.arrow.layout import Layout, layout_of
from ...events.kernels.jit import Array
from ...events.limits import Allowance
from ...filters.accounting.kept_columns import PATHS, SEQ, TIME, Legend
from ...filters.outcome import Outcome
from .writer import storable

KEPT, ERRORS = 0, 1
MAX_SEQ = (1 << 44) - 1
TIME_TYPE = pa.timestamp("us", "UTC")
#: Chunks of one layout are decoded together, up to so many bytes.
_RUN_BYTES = 1 << 22

#: A row of the `layouts` table.
LayoutRow = tuple[bytes, bytes, str | None]


def stream_base(trigger: int, stream: int) -> int:
    """What the keys of a stream's chunks and files count from."""
    return (2 * trigger + stream) * (MAX_SEQ + 1)


class Chunk(NamedTuple):
    stream: int
    rows: int
    layout: LayoutRow
    verdicts: memoryview | None
    events: memoryview


def layout_row(schema: bytes, legend: Legend | None = None) -> LayoutRow:
    text = json.dumps(asdict(legend)) if legend else None
    return xxhash.xxh3_128_digest(schema + (text or "").encode()), schema, text


@lru_cache(maxsize=256)
def _layout_row(layout: Layout, legend: Legend | None) -> LayoutRow:
    return layout_row(layout.message, legend)


def chunks_of(outcomes: list[Outcome], legend: Legend) -> list[Chunk]:
    chunks = []
    for outcome in outcomes:
        if kept := outcome.kept:
            row, verdicts = _layout_row(outcome.layout, legend), outcome.verdicts
            chunks.append(Chunk(KEPT, kept.rows, row, verdicts.data, storable(kept.message(), verdicts.nbytes)))
        if errors := outcome.errors:
            chunks.append(chunk_of(ERRORS, errors))
    return chunks


def chunk_of(stream: int, events: Batch) -> Chunk:
    """Of events that have their `sieve_` columns already."""
    return Chunk(stream, events.rows, _layout_row(events.layout, None), None, storable(events.message()))


def kept_by(path: str, paths: pa.Array) -> Array:
    """The rows of a `sieve_paths` column that name a path."""
    return np.asarray(pc.list_parent_indices(paths).filter(pc.equal(paths.flatten(), strings([path])[0])))


def last_seq(connection: sqlite3.Connection, base: int, tables: Iterable[str] = ("chunks", "files")) -> int:
    """The newest `sieve_seq` of a stream, in the database or in the archive."""
    query = "SELECT max(key) FROM {} WHERE key BETWEEN ? AND ?"
    keys = (connection.execute(query.format(table), (base, base + MAX_SEQ)).fetchone()[0] for table in tables)
    return int(max(key or base for key in keys)) - base


def stored_schema(connection: sqlite3.Connection, layout_id: bytes) -> tuple[pa.Schema, Legend | None]:
    return _parsed(*connection.execute("SELECT schema, legend FROM layouts WHERE id = ?", (layout_id,)).fetchone())


@lru_cache(maxsize=128)
def _parsed(schema: bytes, text: str | None) -> tuple[pa.Schema, Legend | None]:
    facts = json.loads(text or "null")
    legend = facts and Legend(facts["menu"], tuple(facts["paths"]), tuple(facts["aliases"]))
    return pa.ipc.read_schema(pa.py_buffer(schema)), legend


class _Stored(NamedTuple):
    key: int
    rows: int
    microseconds: int
    layout: bytes
    verdicts: bytes | None
    events: bytes


def read_chunks(
    connection: sqlite3.Connection, base: int, after: int, limit: int = MAX_SEQ, path: str | None = None
) -> Iterator[pa.RecordBatch]:
    """The first `limit` events after a cursor that a path kept, with all their `sieve_` columns."""
    for run in _runs(connection, base, after, MAX_SEQ if path else limit):
        schema, legend = stored_schema(connection, run[0].layout)
        sizes = [chunk.rows for chunk in run]
        seqs = np.arange(1 - sum(sizes), 1) + run[-1].key - base
        verdicts = np.frombuffer(bytearray().join([chunk.verdicts or b"" for chunk in run]), "<f8")
        verdicts, wanted = verdicts.reshape(len(seqs), legend.width if legend else 0), seqs > after
        if path is not None and legend:
            wanted &= path in legend.paths and verdicts[:, PATHS + legend.paths.index(path)] != 0
        elif path is not None:
            batches = list(_decoded(layout_of(schema), run))
            named = kept_by(path, pa.concat_arrays([batch.arrow["sieve_paths"] for batch in batches]))
            wanted &= np.isin(np.arange(len(wanted)), named)
        if not len(rows := np.flatnonzero(wanted)[:limit]):
            continue
        layout, times, start = layout_of(schema), np.repeat([chunk.microseconds for chunk in run], sizes), 0
        for batch in _decoded(layout, run):
            own = rows[rows.searchsorted(start) : rows.searchsorted(start + batch.rows)]
            if len(own):
                events = batch.take(own - start) if len(own) < batch.rows else batch
                yield _finished(layout, legend, events.arrow, verdicts[own], seqs[own], times[own])
            start += batch.rows
        if not (limit := limit - len(rows)):
            return


def no_events(connection: sqlite3.Connection, layout_id: bytes) -> pa.RecordBatch:
    """The columns that a chunk is read with."""
    schema, legend = stored_schema(connection, layout_id)
    layout, none = layout_of(schema), np.empty(0, np.int64)
    return _finished(layout, legend, layout.no_events, np.empty((0, legend.width if legend else 0)), none, none)


def _runs(connection: sqlite3.Connection, base: int, after: int, enough: int) -> Iterator[list[_Stored]]:
    run: list[_Stored] = []
    size, query = 0, "SELECT * FROM chunks WHERE key > ? AND key <= ? ORDER BY key"
    with contextlib.closing(connection.execute(query, (base + after, base + MAX_SEQ))) as found:
        for chunk in map(_Stored._make, found):
            if run and (chunk.layout != run[0].layout or size >= _RUN_BYTES):
                yield run
                run, size = [], 0
            run.append(chunk)
            size += len(chunk.events) + len(chunk.verdicts or b"")
            if chunk.key >= base + after + enough:
                break
    if run:
        yield run


def _decoded(layout: Layout, run: list[_Stored]) -> Iterator[Batch]:
    stream = np.frombuffer(bytearray().join([layout.message, *(chunk.events for chunk in run)]), np.uint8)
    if layout.flat:  # This joins many small chunks in one call of a kernel.
        return StreamDecoder(Allowance(1 << 62, 1 << 62)).rest(stream, len(stream))
    return (Batch.of(events, layout) for events in joined(pa.ipc.open_stream(pa.py_buffer(stream))))


def _finished(
    layout: Layout, legend: Legend | None, events: pa.RecordBatch, verdicts: Array, seqs: Array, times: Array
) -> pa.RecordBatch:
    if legend:
        events = legend.annotate(layout, events, verdicts)
    return events.append_column(SEQ, wrap(seqs)).append_column(TIME, wrap(times, kind=TIME_TYPE))
