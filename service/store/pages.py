"""Reading a stream of stored events by its cursor: from the archive first, then from the database."""

import contextlib
import heapq
import itertools
import sqlite3
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...events.arrow.take import take
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import PATHS, REPEAT, SEQ, TIME
from ..errors import Gone
from .batch_merger import BatchMerger
from .chunks import MAX_SEQ, TIME_TYPE, kept_by, last_seq, no_events, read_chunks, stored_schema
from .database import Database
from .folders import ARCHIVE, check_mounted
from .parquet import ArchivedFile

#: A page ends once it holds this many bytes, whatever its limit in events.
_PAGE_BYTES = 1 << 26


class PageQuery(NamedTuple):
    after: int
    limit: int
    #: Only the events that this path kept, and its repeats.
    path: str | None = None
    #: Without a path: whether to give repeats too. Else each event comes once.
    repeats: bool = False
    #: Whether it is an error to pass over events that retention has removed, and over files that are missing.
    refuse_removed: bool = False
    refuse_missing: bool = False


def read_page(database: Database, base: int, query: PageQuery) -> tuple[pa.Table, int]:
    """The events after a cursor, as many as share a schema and fit the limits, and the next cursor."""
    with database.reading() as connection:
        return _Page(database, connection, base, query).read()


class _Page:
    def __init__(self, database: Database, connection: sqlite3.Connection, base: int, query: PageQuery) -> None:
        self._database = database
        self._connection = connection
        self._base = base
        self._query = query
        #: Everything up to the cursor is in the page, or not wanted.
        self._cursor = query.after
        self._left = query.limit
        self._merger: BatchMerger | None = None
        #: The first file that is listed and missing, though retention has not removed it.
        self._missing: str | None = None

    def read(self) -> tuple[pa.Table, int]:
        with contextlib.closing(self._batches()) as batches:
            for batch in batches:
                if self._merger is None:
                    self._merger = BatchMerger(batch)
                elif not self._merger.add(batch):
                    break
                self._cursor = batch[SEQ][-1].as_py()
                self._left -= batch.num_rows
                if not self._left or self._merger.bytes >= _PAGE_BYTES:
                    break
        return self._merger.table() if self._merger else self._empty(), self._cursor

    def _batches(self) -> Generator[pa.RecordBatch, None, None]:
        query = "SELECT key, first, bytes, name, companion, layout FROM files WHERE key > ? AND key <= ? ORDER BY key"
        lost = self._cursor
        found = self._connection.execute(query, (self._base + self._cursor, self._base + MAX_SEQ))
        for (key, first), rows in itertools.groupby(found, lambda row: row[:2]):
            with contextlib.ExitStack() as stack:
                files = [self._open(stack, key, *row[2:]) for row in rows]
                opened = [file for file in files if file]
                if len(opened) < len(files):
                    lost = key - self._base
                    continue
                if not self._pass_over(first - 1):
                    return
                yield from self._archived(opened)
                self._cursor = key - self._base
        if self._pass_over(lost):
            yield from read_chunks(self._connection, self._base, self._cursor, self._left, self._choose)
            self._cursor = max(self._cursor, last_seq(self._connection, self._base))

    def _choose(self, events: pa.RecordBatch) -> Array:
        if self._query.path is not None:
            return kept_by(self._query.path, events[PATHS])
        if self._query.repeats or events.schema.get_field_index(REPEAT) < 0:
            return np.arange(len(events))
        return np.flatnonzero(events[REPEAT].is_null())

    def _open(
        self, stack: contextlib.ExitStack, key: int, size: int, name: str, companion: bool, layout_id: bytes
    ) -> ArchivedFile | None:
        """None if the file is gone."""
        file = self._database.archive / name
        try:
            return stack.enter_context(ArchivedFile(file, stored_schema(self._connection, layout_id), companion))
        except FileNotFoundError:
            if size and key > self._database.removing.get(self._base, 0):
                check_mounted(file)
                self._missing = self._missing or name
            return None

    def _pass_over(self, lost: int) -> bool:
        """Move the cursor past the events up to `lost`, which are gone. Returns whether the page goes on."""
        if lost > self._cursor:
            if self._merger:
                return False
            if self._missing and self._query.refuse_missing:
                raise Gone(f"{ARCHIVE}/{self._missing} is missing; put it back, or go on with after={lost}")
            if self._query.refuse_removed:
                raise Gone(f"the events up to sieve_seq {lost} are no longer kept; go on with after={lost}")
            self._cursor = lost
        return True

    def _archived(self, files: list[ArchivedFile]) -> Iterator[pa.RecordBatch]:
        path = self._query.path
        wanted = None if path is None else lambda paths: any(len(kept_by(path, part)) for part in paths.chunks)
        sources = [file.batches(self._cursor, wanted) for file in files]
        if len(sources) > 1:  # Senders who disagree on a type take turns in a stream, and have a file each.
            sources = [heapq.merge(*map(_unbroken, sources), key=lambda batch: batch[SEQ][0].as_py())]
        for batch in sources[0]:
            rows = self._choose(batch)[: self._left]
            if len(rows):
                yield batch if len(rows) == batch.num_rows else take(batch, rows)

    def _empty(self) -> pa.Table:
        """No events, with the columns of the newest."""
        query = "SELECT layout FROM {} WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1"
        keys = self._base, self._base + MAX_SEQ
        if row := self._connection.execute(query.format("chunks"), keys).fetchone():
            return pa.Table.from_batches([no_events(self._connection, row[0])])
        row = self._connection.execute(query.format("files"), keys).fetchone()
        schema = stored_schema(self._connection, row[0]) if row else pa.schema({SEQ: pa.int64(), TIME: TIME_TYPE})
        return pa.Table.from_batches([], schema)


def _unbroken(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same events, cut wherever their `sieve_seq` jumps."""
    for batch in batches:
        cuts = np.flatnonzero(np.diff(np.asarray(batch[SEQ])) > 1) + 1
        for start, stop in itertools.pairwise([0, *cuts.tolist(), batch.num_rows]):
            if start < stop:
                yield batch.slice(start, stop - start)
