"""The one thread that writes to the database."""

import asyncio
import contextlib
import itertools
import queue
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...events.errors import TooLarge
from ..errors import DiskFull, Unavailable
from ..logs import cause, log
from .database import BUSY_SECONDS, LOG_BYTES, PAGE_BYTES, REWRITE

Blob = TypeVar("Blob", bytes, memoryview)
Statement = tuple[str, Sequence[Any]]
#: A table's name, and values for all its columns.
Row = tuple[str, Sequence[Any]]
#: Called on the event loop once a transaction is on disk, or with the reason why it is not.
Done = Callable[[Unavailable | None], None]

# SQLite would move its log into the database inside a commit, and so before the answer. The writer does it after,
# and often enough that the next commit never waits long.
_CHECKPOINT_BYTES = 1 << 20
_COMMIT_OVERHEAD = 3 * PAGE_BYTES
_READER_MS = 500
_ROWS_A_STATEMENT = 16
#: SQLite allows a row a gigabyte.
_MAX_BLOB = 900_000_000


def storable(blob: Blob) -> Blob:
    """Refuses what would fail the commit, and with it the other requests of the group."""
    if len(blob) > _MAX_BLOB:
        raise TooLarge(f"one batch keeps more than {_MAX_BLOB:,} bytes of events; send smaller batches")
    return blob


def inserts(table: str, rows: Sequence[Sequence[Any]]) -> list[Statement]:
    """Statements that insert or replace rows. They are few, as each costs the writer a turn at the GIL."""
    statements: list[Statement] = []
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        part = rows[start : start + _ROWS_A_STATEMENT]
        places = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
        statements.append((f"INSERT OR REPLACE INTO {table} VALUES {places}", list(itertools.chain(*part))))
    return statements


class Writer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[list[Statement] | None] = queue.SimpleQueue()
        self._callbacks: deque[Done] = deque()
        #: The size of the log when it last waited for readers.
        self._waited_at = 0
        #: Set, for good, if the thread dies.
        self.fault: Unavailable | None = None
        self._thread = threading.Thread(target=self._run, name="eventsieve-writer", daemon=True)
        self._thread.start()

    def submit(self, statements: list[Statement], done: Done) -> None:
        """Run statements as one transaction."""
        if self.fault:
            self._loop.call_soon(done, self.fault)
        else:
            self._callbacks.append(done)
            self._queue.put(statements)

    async def write(self, *statements: Statement) -> None:
        written = self._loop.create_future()
        self.submit(list(statements), lambda error: resolve(written, error))
        await written

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _finished(self, error: Unavailable | None) -> None:
        self._callbacks.popleft()(error)

    def _died(self) -> None:
        self.fault = Unavailable("the thread that writes to the data folder has died; restart the service")
        while self._callbacks:
            self._finished(self.fault)

    def _run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            log.critical("the writer has died of %s", cause(error))
            self._loop.call_soon_threadsafe(self._died)

    def _work(self) -> None:
        logged = 0
        while (statements := self._queue.get()) is not None:
            self._loop.call_soon_threadsafe(self._finished, self._transact(statements))
            blobs = (value for _, values in statements for value in values if isinstance(value, memoryview))
            logged += _COMMIT_OVERHEAD + sum(blob.nbytes for blob in blobs)
            del statements
            if logged >= _CHECKPOINT_BYTES:
                logged = 0
                with contextlib.suppress(sqlite3.Error):  # The log still has everything, and the next commit will tell.
                    self._checkpoint()

    def _checkpoint(self) -> None:
        """SQLite starts its log afresh only at a moment when nobody reads it, so readers that overlap are waited for.

        One that takes long, as a backup does, holds up a commit only once for each `LOG_BYTES`.
        """
        execute = self._connection.execute
        size = execute("PRAGMA wal_checkpoint").fetchone()[1] * PAGE_BYTES
        self._waited_at = min(self._waited_at, size)
        if size >= self._waited_at + LOG_BYTES:
            self._waited_at = size
            execute(f"PRAGMA busy_timeout = {_READER_MS}")
            try:
                execute("PRAGMA wal_checkpoint(RESTART)")
            finally:
                execute(f"PRAGMA busy_timeout = {1000 * BUSY_SECONDS}")

    def _transact(self, statements: list[Statement]) -> Unavailable | None:
        execute = self._connection.execute
        try:
            try:
                execute("BEGIN IMMEDIATE")
                for statement in statements:
                    execute(*statement)
                execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    execute("ROLLBACK")
        except Exception as error:  # Whatever it is, the thread must live to answer the next request.
            log.error("cannot write to the data folder: %s", cause(error))
            with contextlib.suppress(sqlite3.Error):
                execute(*REWRITE)
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                return DiskFull()
            return Unavailable(f"cannot write to the data folder ({cause(error)}), so nothing was stored; retry later")
        return None


def resolve(future: asyncio.Future[Any], error: Exception | None, result: object = None) -> None:
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(result)
