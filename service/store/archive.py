"""Moving committed events from the database to Parquet files, and removing old files.

A segment is a range of a stream's events: one file, or several if some column has several types. Its files are synced,
then recorded, and only then are its chunks deleted. So a crash leaves at worst a file that nothing records, which is
swept away, or chunks that readers pass over.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from ...filters.accounting.kept_columns import SEQ, TIME
from ..errors import Conflict
from ..settings import Settings
from .batch_merger import BatchMerger
from .chunks import MAX_SEQ, last_seq, layout_row, read_chunks, stream_base
from .database import REWRITE, Database
from .parquet import companion_of, write_file
from .writer import Statement, Writer, inserts

T = TypeVar("T")

_FOLDERS = ("events", "errors")
#: A segment is held in memory, and ends at about this size or this many files.
_SEGMENT_BYTES, _SEGMENT_FILES = 1 << 25, 64
#: Its chunks are deleted in steps, so that no commit waits long behind one.
_DELETED_BYTES = 1 << 21


class Stream(NamedTuple):
    base: int
    #: Of its files, within the archive.
    folder: str

    @classmethod
    def of(cls, name: str, number: int, stream: int) -> "Stream":
        return cls(stream_base(number, stream), f"{name}/{_FOLDERS[stream]}")


class Archive:
    def __init__(self, database: Database, writer: Writer, settings: Settings) -> None:
        self._database, self._writer, self._settings = database, writer, settings
        self._thread, self._turn = ThreadPoolExecutor(1, "eventsieve-archive"), asyncio.Lock()
        #: Streams that may have files which nothing records.
        self._unswept: set[Stream] = set()
        #: For each stream, a `sieve_seq` up to which the database holds nothing.
        self._cleared: dict[Stream, int] = {}
        with database.reading() as connection:
            #: The size of its files.
            self.bytes = int(connection.execute("SELECT total(bytes) FROM files").fetchone()[0])

    def close(self) -> None:
        self._thread.shutdown()

    async def _aside(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def sweep(self, stream: Stream) -> None:
        """Remove what a crash or a failure left half done. The database still has those events."""
        with self._database.reading() as connection:
            archived, last = last_seq(connection, stream.base, ["files"]), last_seq(connection, stream.base)
        folder = self._database.archive / stream.folder
        found = [file for place in (folder, companion_of(folder / "any").parent) for file in place.glob("*")]
        ends = {file: int(end) for file in found if (end := file.stem.partition("-")[2]).isdecimal()}
        if ahead := [file for file, end in ends.items() if end > last]:
            raise Conflict(
                f"{min(ahead)} holds events that the database does not know; "
                "restore both from one backup, or move the files after the database's last event elsewhere"
            )
        for file in found:
            if ends.get(file, 0) > archived or file.suffix == ".part":
                file.unlink()

    def has_work(self, stream: Stream, last: int) -> bool:
        """Whether the database may hold events of a stream whose newest is `last`."""
        return self._cleared.get(stream, 0) < last

    async def move(self, stream: Stream, until: int | None = None) -> bool:
        """Archive a segment, if one is due or the events up to `until` are not all archived. Returns whether it did."""
        async with self._turn:
            if stream in self._unswept:
                await self._writer.write(REWRITE)  # After which no crash can bring back the commit that failed.
                await self._aside(self.sweep, stream)
            self._unswept.add(stream)
            statements, size = await self._aside(self._write_segment, stream, until)
            if statements:
                await self._writer.write(*statements)
                self.bytes += size
            self._unswept.discard(stream)
            archived, steps = await self._aside(self._archived_chunks, stream)
            for key in steps:
                await self._writer.write(("DELETE FROM chunks WHERE key BETWEEN ? AND ?", (stream.base, key)))
            self._cleared[stream] = archived
            return bool(statements)

    def _write_segment(self, stream: Stream, until: int | None) -> tuple[list[Statement], int]:
        """Returns the statements that record it, and its size."""
        with self._database.reading() as connection:
            after, last = last_seq(connection, stream.base, ["files"]), last_seq(connection, stream.base)
            if after >= (last if until is None else until):
                return [], 0
            query = "SELECT microseconds FROM chunks WHERE key > ? ORDER BY key LIMIT 1"
            (oldest,) = connection.execute(query, (stream.base + after,)).fetchone()
            if until is None and 0 <= time.time() - oldest / 1e6 < self._settings.archive_seconds:
                return [], 0  # Waiting makes larger files, and leaves the core to a burst while it lasts.
            mergers, newest = _mergers(read_chunks(connection, stream.base, after))
        layouts, files, total = [], [], 0
        for merger in mergers:
            table = merger.table()
            name = f"{stream.folder}/{table[SEQ][0].as_py():014}-{table[SEQ][-1].as_py():014}.parquet"
            total += (size := write_file(table, file := self._database.archive / name))
            layouts.append(layout_row(merger.schema.serialize().to_pybytes()))
            own = size, companion_of(file).exists(), layouts[-1][0]
            files.append((stream.base + newest[SEQ][-1].as_py(), name, after + 1, newest[TIME][-1].value, *own))
        return inserts("layouts", layouts) + inserts("files", files), total

    def _archived_chunks(self, stream: Stream) -> tuple[int, list[int]]:
        """The last `sieve_seq` in the archive, and the last key of each step that deletes the chunks up to it."""
        with self._database.reading() as connection:
            query = """SELECT max(key) FROM (
                SELECT key, sum(length(events)) OVER (ORDER BY key) AS size
                FROM chunks WHERE key BETWEEN ? AND ?
            ) GROUP BY size / ? ORDER BY 1"""
            archived = last_seq(connection, stream.base, ["files"])
            steps = connection.execute(query, (stream.base, stream.base + archived, _DELETED_BYTES))
            return archived, [key for (key,) in steps]

    async def retain(self) -> None:
        """Remove the segments that are past the retention, oldest first."""
        days, most = self._settings.retention_days, self._settings.retention_bytes or math.inf
        if days or self.bytes > most:
            async with self._turn:
                before = time.time() - 86400 * days if days else -math.inf
                statements, size = await self._aside(self._remove, before, self.bytes - most)
                if statements:
                    await self._writer.write(*statements)
                    self.bytes -= size

    def _remove(self, before: float, excess: float) -> tuple[list[Statement], int]:
        """The files go before their records, because on a full disk nothing can be recorded until they have."""
        cuts: dict[int, int] = {}
        statements: list[Statement] = []
        removed = 0
        with self._database.reading() as connection:
            query = "SELECT key, microseconds, bytes FROM files WHERE bytes > 0 ORDER BY microseconds, key"
            for key, microseconds, size in connection.execute(query):
                if microseconds >= before * 1e6 and excess <= 0:
                    break
                cuts[key & ~MAX_SEQ], excess = key, excess - size
            for bounds in cuts.items():
                query = "SELECT name, bytes FROM files WHERE key BETWEEN ? AND ? ORDER BY key"
                for name, size in connection.execute(query, bounds):
                    _unlink(self._database.archive / name)
                    removed += size
                # The last stays on record, to say how far the stream had got.
                statements.append(("DELETE FROM files WHERE key >= ? AND key < ?", bounds))
                statements.append(("UPDATE files SET bytes = 0 WHERE key = ?", bounds[1:]))
        return statements, removed


def _unlink(file: Path) -> None:
    file.unlink(missing_ok=True)
    companion_of(file).unlink(missing_ok=True)


def _mergers(batches: Iterator[pa.RecordBatch]) -> tuple[list[BatchMerger], pa.RecordBatch]:
    """A segment's events for each of its files, and its last batch."""
    mergers: list[BatchMerger] = []
    for batch in batches:
        if not any(merger.add(batch) for merger in mergers):
            mergers.append(BatchMerger(batch))
        if sum(merger.bytes for merger in mergers) >= _SEGMENT_BYTES or len(mergers) == _SEGMENT_FILES:
            break
    return mergers, batch
