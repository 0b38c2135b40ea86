"""The folders and permissions of a data folder."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ..errors import Unavailable

DATABASE = "eventsieve.db"
ARCHIVE = "archive"
MODELS = "models"


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync(folder: Path) -> None:
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


@contextlib.contextmanager
def locked(folder: Path, operation: int) -> Iterator[None]:
    """Backups share this lock and retention needs it alone, so that no file goes while it is being copied."""
    with _opened(folder) as descriptor:
        fcntl.flock(descriptor, operation)
        yield


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Like `mkdir -p`, so that a power cut does not undo it."""
    if not folder.is_dir():
        if folder.is_symlink():
            raise Unavailable(f"{folder} links to {folder.readlink()}, which is missing; mount its disk")
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def make_private(path: Path) -> None:
    """Leave to its owner a file or folder of ours that is open to everyone. Access for a group alone is deliberate."""
    with contextlib.suppress(FileNotFoundError):
        facts = path.stat()
        if facts.st_mode & stat.S_IRWXO and facts.st_uid == os.getuid():
            path.chmod(facts.st_mode & stat.S_IRWXU)


def check_mounted(file: Path) -> None:
    """For a file that the database lists. The service never removes a folder of the archive, so it must be there."""
    if not file.parent.is_dir():
        raise Unavailable(
            f"the folder {file.parent} is missing, though the database lists events in it; "
            "mount its disk, or if they are gone for good, make it again as an empty folder"
        )
