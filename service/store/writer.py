"""The one thread that writes to the database."""

import asyncio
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
        while task := self._queue.get():
            self._loop.call_soon_threadsafe(task[1], self._transact(task[0]))
            del task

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
