"""The SQLite database of a data folder, and the lock that gives the folder one owner."""

import contextlib
import fcntl
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..errors import Conflict

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE models (
    name TEXT NOT NULL, version INTEGER NOT NULL, file TEXT NOT NULL, card TEXT NOT NULL, created REAL NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (name, version)
);
CREATE TABLE triggers (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, created REAL NOT NULL, state TEXT);
CREATE TABLE cooldowns (
    trigger INTEGER NOT NULL, name TEXT NOT NULL, key INTEGER NOT NULL, time REAL NOT NULL,
    PRIMARY KEY (trigger, name, key)
) WITHOUT ROWID;
-- A trigger's last row is its menu, with every model pinned; NULL once it is deleted.
CREATE TABLE menus (id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, time REAL NOT NULL, hash TEXT, menu TEXT);
-- A trigger's counts since its creation, and its thresholds, at the end of each second in which they changed.
CREATE TABLE counts (
    trigger INTEGER NOT NULL, second INTEGER NOT NULL, counts TEXT NOT NULL, thresholds TEXT,
    PRIMARY KEY (trigger, second)
) WITHOUT ROWID;
-- An Arrow schema message, and what the verdicts of such chunks mean; NULL for error events.
CREATE TABLE layouts (id BLOB PRIMARY KEY, schema BLOB NOT NULL, legend TEXT);
-- The key is the stream's number times 2^44 plus the sieve_seq of the chunk's last event.
CREATE TABLE chunks (
    key INTEGER PRIMARY KEY, rows INTEGER NOT NULL, microseconds INTEGER NOT NULL, layout BLOB NOT NULL,
    verdicts BLOB, events BLOB NOT NULL
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder, self._path = folder, folder / "eventsieve.db"
        with contextlib.ExitStack() as stack:
            lock = stack.enter_context((folder / "lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"another eventsieve is using {folder}; stop it, or choose another folder") from None
            #: For the writer alone, once that has started.
            self.connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            stack.callback(self.connection.close)
            self._prepare()
            self.close = stack.pop_all().close

    def _prepare(self) -> None:
        try:
            (version,) = self.connection.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise Conflict(f"cannot open {self._path}: {error}") from None
        if version > FORMAT:
            raise Conflict(f"{self.folder} has format {version}, and this eventsieve reads {FORMAT}; upgrade it")
        for pragma in ("page_size = 16384", "journal_mode = WAL", "synchronous = FULL"):
            self.connection.execute(f"PRAGMA {pragma}")
        if not version:
            self.connection.executescript(_SCHEMA)

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection of the caller's own, which sees one committed state."""
        with contextlib.closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
            connection.execute("BEGIN")
            yield connection
