"""Moving committed events from the database to Parquet files, and removing old files.

A segment is a range of a stream's events: one file, or several if some column has several types. Its files are synced,
then recorded, and only then are its chunks deleted. So a crash leaves at worst a file that nothing records, which is
swept away, or chunks that readers pass over.
"""

import asyncio
import contextlib
import fcntl
import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import pyarrow as pa

from ...filters.accounting.kept_columns import SEQ, TIME
from ..errors import Conflict, Unavailable
from ..settings import Settings
from .batch_merger import BatchMerger
from .chunks import MAX_SEQ, last_seq, layout_row, read_chunks, stream_base
from .database import REWRITE, Database
from .folders import check_mounted, locked, make_folder, make_private
from .parquet import companion_of, write_file
from .schema import AFTER_REMOVAL
from .writer import Statement, Writer, inserts

T = TypeVar("T")

_FOLDERS = ("events", "errors")
#: A segment is held in memory, and ends at about this size or this many files.
_SEGMENT_BYTES = 1 << 25
_SEGMENT_FILES = 64
#: Its chunks are deleted in steps, so that no commit waits long behind one.
_DELETED_BYTES = 1 << 21
_DELETE_CHUNKS = "DELETE FROM chunks WHERE key BETWEEN ? AND ?"


class Stream(NamedTuple):
    base: int
    #: Of its files, within the archive.
    folder: str

    @classmethod
    def of(cls, name: str, number: int, stream: int) -> "Stream":
        return cls(stream_base(number, stream), f"{name}/{_FOLDERS[stream]}")


class Archive:
    def __init__(self, database: Database, writer: Writer, settings: Settings) -> None:
        self._database = database
        self._writer = writer
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, "eventsieve-archive")
        self._turn = asyncio.Lock()
        #: Streams that may have files which nothing records.
        self._unswept: set[Stream] = set()
        #: For each stream, a `sieve_seq` up to which the database holds nothing.
        self._cleared: dict[Stream, int] = {}
        with database.reading() as connection:
            #: The size of its files.
            self.bytes = int(connection.execute("SELECT total(bytes) FROM files").fetchone()[0])

    def close(self) -> None:
        self._thread.shutdown()

    async def _on_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def start(self, streams: Iterable[Stream]) -> None:
        """A stream whose disk is missing is swept once that is back. Until then its events stay in the database."""
        for stream in streams:
            try:
                self._sweep(stream)
            except Unavailable:
                self._unswept.add(stream)

    def _folder_of(self, connection: sqlite3.Connection, stream: Stream) -> Path:
        """A folder that is missing may be made only if a listed file shows that the archive's disk is mounted."""
        folder = self._database.archive / stream.folder
        if not folder.is_dir():
            own_first = "SELECT name FROM files WHERE bytes > 0 ORDER BY key BETWEEN ? AND ? DESC, microseconds DESC"
            for (name,) in connection.execute(f"{own_first} LIMIT 1", (stream.base, stream.base + MAX_SEQ)):
                check_mounted(self._database.archive / name)
        make_private(folder.parent)
        return folder

    def _sweep(self, stream: Stream) -> None:
        """Remove what a crash or a failure left half done. The database still has those events."""
        with self._database.reading() as connection:
            archived = last_seq(connection, stream.base, ["files"])
            last = last_seq(connection, stream.base)
            folder = self._folder_of(connection, stream)
        found = [file for place in (folder, companion_of(folder / "any").parent) for file in place.glob("*")]
        endings = {file: file.stem.partition("-")[2] for file in found}
        ends = {file: int(ending) for file, ending in endings.items() if ending.isdecimal()}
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
                await self._on_thread(self._sweep, stream)
            self._unswept.add(stream)
            statements, size = await self._on_thread(self._write_segment, stream, until)
            if statements:
                await self._writer.write(*statements)
                self.bytes += size
            self._unswept.discard(stream)
            archived, steps = await self._on_thread(self._archived_chunks, stream)
            for key in steps:
                await self._writer.write((_DELETE_CHUNKS, (stream.base, key)))
            self._cleared[stream] = archived
            return bool(statements)

    def _write_segment(self, stream: Stream, until: int | None) -> tuple[list[Statement], int]:
        """Returns the statements that record it, and its size."""
        with self._database.reading() as connection:
            after = last_seq(connection, stream.base, ["files"])
            if after >= (last_seq(connection, stream.base) if until is None else until):
                return [], 0
            query = "SELECT microseconds FROM chunks WHERE key > ? ORDER BY key LIMIT 1"
            (oldest,) = connection.execute(query, (stream.base + after,)).fetchone()
            if until is None and 0 <= time.time() - oldest / 1e6 < self._settings.archive_seconds:
                return [], 0  # Waiting makes larger files, and leaves the core to a burst while it lasts.
            make_folder(self._folder_of(connection, stream).parent, 0o700)
            mergers, newest = _mergers(read_chunks(connection, stream.base, after))
        key = stream.base + newest[SEQ][-1].as_py()
        layouts = []
        files = []
        total = 0
        for merger in mergers:
            table = merger.table()
            name = f"{stream.folder}/{table[SEQ][0].as_py():014}-{table[SEQ][-1].as_py():014}.parquet"
            file = self._database.archive / name
            size = write_file(table, file)
            total += size
            layout = layout_row(merger.schema.serialize().to_pybytes())
            layouts.append(layout)
            files.append((key, name, after + 1, newest[TIME][-1].value, size, companion_of(file).exists(), layout[0]))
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
        """Remove the segments that are past the retention, oldest first. It does nothing while a backup is taken."""
        days = self._settings.retention_days
        most = self._settings.retention_bytes or math.inf
        if not days and self.bytes <= most:
            return
        before = time.time() - 86400 * days if days else -math.inf
        async with self._turn:
            with contextlib.suppress(BlockingIOError), locked(self._database.folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                statements, size = await self._on_thread(self._remove, before, self.bytes - most)
                if statements:
                    await self._writer.write(*statements, *((statement, ()) for statement in AFTER_REMOVAL))
                    self.bytes -= size

    def _remove(self, before: float, excess: float) -> tuple[list[Statement], int]:
        """The files go before their records, because on a full disk nothing can be recorded until they have."""
        last_keys: dict[int, int] = {}
        statements: list[Statement] = []
        removed = 0
        with self._database.reading() as connection:
            query = "SELECT key, name, microseconds, bytes FROM files WHERE bytes > 0 ORDER BY microseconds, key"
            for key, name, microseconds, size in connection.execute(query):
                if microseconds >= before * 1e6 and excess <= 0:
                    break
                check_mounted(self._database.archive / name)
                last_keys[key & ~MAX_SEQ] = key
                excess -= size
            self._database.removing |= last_keys
            for bounds in last_keys.items():
                query = "SELECT name, bytes FROM files WHERE key BETWEEN ? AND ? ORDER BY key"
                for name, size in connection.execute(query, bounds):
                    file = self._database.archive / name
                    file.unlink(missing_ok=True)
                    companion_of(file).unlink(missing_ok=True)
                    removed += size
                # The last stays on record, to say how far the stream had got.
                statements.append(("DELETE FROM files WHERE key >= ? AND key < ?", bounds))
                statements.append(("UPDATE files SET bytes = 0 WHERE key = ?", bounds[1:]))
                statements.append((_DELETE_CHUNKS, bounds))  # Those that a failure has left.
        return statements, removed


def _mergers(batches: Iterator[pa.RecordBatch]) -> tuple[list[BatchMerger], pa.RecordBatch]:
    """A segment's events for each of its files, and its last batch."""
    mergers: list[BatchMerger] = []
    for batch in batches:
        if not any(merger.add(batch) for merger in mergers):
            mergers.append(BatchMerger(batch))
        if sum(merger.bytes for merger in mergers) >= _SEGMENT_BYTES or len(mergers) == _SEGMENT_FILES:
            break
    return mergers, batch
