"""The SQLite database of a data folder, and the lock that gives the folder one owner."""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..errors import Conflict

FORMAT = 1
DATABASE, ARCHIVE = "eventsieve.db", "archive"
#: The size that the write-ahead log is held to.
LOG_BYTES = 1 << 26
PAGE_BYTES, BUSY_SECONDS = 1 << 14, 5
#: A write that changes nothing. It takes the place in the log of a commit that failed, which recovery could still find.
REWRITE = f"PRAGMA user_version = {FORMAT}", ()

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
-- An Arrow schema message, and what the verdicts of such chunks mean; NULL for events that have all their columns.
CREATE TABLE layouts (id BLOB PRIMARY KEY, schema BLOB NOT NULL, legend TEXT);
-- The key is the stream's number times 2^44 plus the sieve_seq of the chunk's last event.
CREATE TABLE chunks (
    key INTEGER PRIMARY KEY, rows INTEGER NOT NULL, microseconds INTEGER NOT NULL, layout BLOB NOT NULL,
    verdicts BLOB, events BLOB NOT NULL
);
-- The archive's files. The key, as of chunks, the first sieve_seq and the time of the last event are their segment's.
CREATE TABLE files (
    key INTEGER NOT NULL, name TEXT NOT NULL, first INTEGER NOT NULL, microseconds INTEGER NOT NULL,
    bytes INTEGER NOT NULL, companion INTEGER NOT NULL, layout BLOB NOT NULL, PRIMARY KEY (key, name)
) WITHOUT ROWID;
CREATE INDEX files_by_age ON files (microseconds);
CREATE TABLE keys (
    id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, key BLOB NOT NULL, time REAL NOT NULL,
    fingerprint BLOB NOT NULL, form TEXT NOT NULL, answer BLOB NOT NULL, UNIQUE (trigger, key)
);
CREATE TABLE lasting_keys (
    id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, key BLOB NOT NULL,
    fingerprint BLOB NOT NULL, form TEXT NOT NULL, answer BLOB NOT NULL, UNIQUE (trigger, key)
);
-- How far each partition of the Kafka workers' output is stored, by the topic's id.
CREATE TABLE offsets (
    topic TEXT NOT NULL, partition INTEGER NOT NULL, offset INTEGER NOT NULL, dead_letters INTEGER NOT NULL,
    lost INTEGER NOT NULL, PRIMARY KEY (topic, partition)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS a plain sync leaves the data in the drive's cache.
    "secure_delete = OFF",  # Some builds would write zeros over every chunk that is archived.
    f"journal_size_limit = {LOG_BYTES}",
)


def sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Like `mkdir -p`, so that a power cut does not undo it."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def check_format(folder: Path) -> None:
    """Refuse a folder from a newer release by its file's header, as SQLite would write on opening it."""
    with contextlib.suppress(FileNotFoundError), (folder / DATABASE).open("rb") as file:
        if (header := file.read(64)).startswith(b"SQLite format 3"):
            _check_version(folder, int.from_bytes(header[60:], "big"))


def _check_version(folder: Path, version: int) -> None:
    if version > FORMAT:
        raise Conflict(f"{folder} has format {version}, and this eventsieve reads {FORMAT}; upgrade it")


class Database:
    def __init__(self, folder: Path) -> None:
        check_format(folder)
        make_folder(folder, 0o700)
        self.folder, self.archive, self._path = folder, folder / ARCHIVE, folder / DATABASE
        with contextlib.ExitStack() as stack:
            lock = stack.enter_context((folder / "lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"another eventsieve is using {folder}; stop it, or choose another folder") from None
            #: For the writer alone, once that has started.
            self.connection = self.connect()
            stack.callback(self.connection.close)
            self._prepare()
            self.close = stack.pop_all().close

    def _prepare(self) -> None:
        try:
            (version,) = self.connection.execute("PRAGMA user_version").fetchone()
            _check_version(self.folder, version)
            for pragma in _PRAGMAS:
                self.connection.execute(f"PRAGMA {pragma}")
            if not version:
                self.connection.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise Conflict(f"cannot open {self._path}: {error}") from None

    def connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA temp_store = MEMORY")  # The data folder may be the only place that can be written.
        return connection

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection of the caller's own, which sees one committed state."""
        with contextlib.closing(self.connect()) as connection:
            connection.execute("BEGIN")
            yield connection
