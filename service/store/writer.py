"""The one thread that writes to the database."""

import asyncio
import contextlib
import logging
import queue
import sqlite3
import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import DiskFull, Unavailable

Statement = tuple[str, Sequence[Any]]
#: Called on the event loop once a transaction is on disk, or with the reason why it is not.
Done = Callable[[Unavailable | None], None]

# SQLite would move its log into the database inside a commit, and so before the answer. The writer does it after,
# and often enough that the next commit never waits long.
_CHECKPOINT_BYTES, _PAGES_A_COMMIT = 1 << 20, 3 << 14

_log = logging.getLogger("eventsieve")


class Writer:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._loop = connection, asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[tuple[list[Statement], Done] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="eventsieve-writer", daemon=True)
        self._thread.start()

    def submit(self, statements: list[Statement], done: Done) -> None:
        """Run statements as one transaction."""
        self._queue.put((statements, done))

    async def write(self, *statements: Statement) -> None:
        written = self._loop.create_future()
        self.submit(list(statements), lambda error: resolve(written, error))
        await written

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        logged = 0
        while task := self._queue.get():
            statements, done = task
            self._loop.call_soon_threadsafe(done, self._transact(statements))
            blobs = (value for _, values in statements for value in values if isinstance(value, memoryview))
            logged += _PAGES_A_COMMIT + sum(blob.nbytes for blob in blobs)
            del task, statements, done
            if logged >= _CHECKPOINT_BYTES:
                logged = 0
                with contextlib.suppress(sqlite3.Error):  # The log still has everything, and the next commit will tell.
                    self._connection.execute("PRAGMA wal_checkpoint")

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
            _log.error("cannot write to the data folder: %s", error)
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                return DiskFull("the data folder's disk is full, so nothing was stored; free some space and retry")
            return Unavailable(f"cannot write to the data folder ({error}), so nothing was stored; retry later")
        return None


def resolve(future: asyncio.Future[None], error: Exception | None) -> None:
    if future.cancelled():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(None)
