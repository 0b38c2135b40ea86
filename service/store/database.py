"""The SQLite database of a data folder, and the lock that gives the folder one owner."""

import contextlib
import fcntl
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..errors import Conflict
from ..logs import log
from .folders import ARCHIVE, DATABASE, make_folder, make_private
from .migrations import migrate
from .schema import FORMAT

#: The size that the write-ahead log is held to.
LOG_BYTES = 1 << 26
PAGE_BYTES = 1 << 14
BUSY_SECONDS = 5
#: A write that changes nothing. It takes the place in the log of a commit that failed, which recovery could still find.
REWRITE = f"PRAGMA user_version = {FORMAT}", ()

_PRAGMAS = (
    f"page_size = {PAGE_BYTES}",
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",  # On macOS a plain sync leaves the data in the drive's cache.
    "secure_delete = OFF",  # Some builds would write zeros over every chunk that is archived.
    f"journal_size_limit = {LOG_BYTES}",
)


def check_format(folder: Path) -> None:
    """Refuse a folder from a newer release by its file's header, as SQLite would write on opening it."""
    with contextlib.suppress(FileNotFoundError), (folder / DATABASE).open("rb") as file:
        header = file.read(64)
        if header.startswith(b"SQLite format 3"):
            _check_version(folder, int.from_bytes(header[60:], "big"))


def _check_version(folder: Path, version: int) -> None:
    if version > FORMAT:
        raise Conflict(f"{folder} has format {version}, and this eventsieve reads {FORMAT}; upgrade it")


class Database:
    def __init__(self, folder: Path) -> None:
        check_format(folder)
        make_folder(folder, 0o700)
        self.folder = folder
        self.archive = folder / ARCHIVE
        self._path = folder / DATABASE
        #: By a stream's base, the key up to which retention removes its files. Readers may not see that recorded yet.
        self.removing: dict[int, int] = {}
        with contextlib.ExitStack() as stack:
            lock = stack.enter_context((folder / "lock").open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Conflict(f"another eventsieve is using {folder}; stop it, or choose another folder") from None
            if not self._path.exists():
                self._path.touch(0o600)  # SQLite gives its other files the same mode.
            for ending in ("", "-wal", "-shm"):
                make_private(folder / f"{DATABASE}{ending}")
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
            if version < FORMAT:
                migrate(self.connection, version)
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

    def erase_removed(self) -> None:
        """Once the writer has stopped: empty the log, and rewrite the database if retention has removed events."""
        execute = self.connection.execute
        try:
            if execute("SELECT 1 FROM notes WHERE name = 'unerased'").fetchall():
                execute("PRAGMA temp_store = FILE")  # The copy that VACUUM makes may not fit in memory.
                execute("PRAGMA temp_store_directory = '{}'".format(str(self.folder).replace("'", "''")))
                execute("VACUUM")
                self._empty_log()
                execute("DELETE FROM notes WHERE name = 'unerased'")
            self._empty_log()
        except sqlite3.Error as error:
            log.error("cannot erase deleted events from the database, and will try again at the next stop: %s", error)

    def _empty_log(self) -> None:
        busy, *_ = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise sqlite3.OperationalError("another process is reading it")
