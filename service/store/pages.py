"""Reading a stream of stored events by its cursor: from the archive first, then from the database."""

import contextlib
import heapq
import itertools
import sqlite3
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...events.arrow.take import take
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import PATHS, REPEAT, SEQ, TIME
from ..errors import Gone
from .batch_merger import BatchMerger
from .chunks import MAX_SEQ, TIME_TYPE, kept_by, last_seq, no_events, read_chunks, stored_schema
from .database import Database
from .parquet import ArchivedFile

#: A page ends once it holds this many bytes, whatever its limit in events.
_PAGE_BYTES = 1 << 26


def read_page(
    database: Database, base: int, after: int, limit: int, path: str | None = None, strict: bool = False
) -> tuple[pa.Table, int]:
    """The events after a cursor, as many as share a schema and fit the limits, and the next cursor.

    Events that retention has removed are passed over, or with `strict` are an error.
    """
    with database.reading() as connection:
        return _Page(connection, database.archive, base, after, limit, path, strict).read()


class _Page:
    def __init__(
        self,
        connection: sqlite3.Connection,
        folder: Path,
        base: int,
        after: int,
        limit: int,
        path: str | None,
        strict: bool,
    ) -> None:
        self._connection, self._folder, self._base, self._path, self._strict = connection, folder, base, path, strict
        #: Everything up to the cursor is in the page, or not wanted.
        self._cursor, self._left = after, limit
        self._merger: BatchMerger | None = None

    def read(self) -> tuple[pa.Table, int]:
        with contextlib.closing(self._batches()) as batches:
            for batch in batches:
                if self._merger is None:
                    self._merger = BatchMerger(batch)
                elif not self._merger.add(batch):
                    break
                self._cursor, self._left = batch[SEQ][-1].as_py(), self._left - batch.num_rows
                if not self._left or self._merger.bytes >= _PAGE_BYTES:
                    break
        return self._merger.table() if self._merger else self._empty(), self._cursor

    def _batches(self) -> Generator[pa.RecordBatch, None, None]:
        query = "SELECT key, first, name, companion, layout FROM files WHERE key > ? AND key <= ? ORDER BY key"
        lost = self._cursor
        found = self._connection.execute(query, (self._base + self._cursor, self._base + MAX_SEQ))
        for (key, first), rows in itertools.groupby(found, lambda row: row[:2]):
            with contextlib.ExitStack() as stack:
                try:
                    files = [stack.enter_context(self._open(*row[2:])) for row in rows]
                except FileNotFoundError:
                    lost = key - self._base
                    continue
                if not self._pass_over(first - 1):
                    return
                yield from self._archived(files)
                self._cursor = key - self._base
        if self._pass_over(lost):
            yield from read_chunks(self._connection, self._base, self._cursor, self._left, self._choose)
            self._cursor = max(self._cursor, last_seq(self._connection, self._base))

    def _choose(self, events: pa.RecordBatch) -> Array:
        """A repeat is only for those who ask for its path, so that all others get each event once."""
        if self._path is not None:
            return kept_by(self._path, events[PATHS])
        if events.schema.get_field_index(REPEAT) < 0:
            return np.arange(len(events))
        return np.flatnonzero(events[REPEAT].is_null())

    def _open(self, name: str, companion: bool, layout_id: bytes) -> ArchivedFile:
        return ArchivedFile(self._folder / name, stored_schema(self._connection, layout_id), companion)

    def _pass_over(self, lost: int) -> bool:
        """Move the cursor past the events up to `lost`, which are gone. Returns whether the page goes on."""
        if lost > self._cursor:
            if self._merger:
                return False
            if self._strict:
                raise Gone(f"the events up to sieve_seq {lost} are no longer kept; go on with after={lost}")
            self._cursor = lost
        return True

    def _archived(self, files: list[ArchivedFile]) -> Iterator[pa.RecordBatch]:
        path = self._path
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
