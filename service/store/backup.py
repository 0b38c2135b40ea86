"""Copying a data folder as it was at one moment, whether or not a service is using it."""

import contextlib
import fcntl
import shutil
import sqlite3
import tempfile
from pathlib import Path

from ...events.errors import Invalid
from ...events.files import replacing
from .database import check_format
from .folders import ARCHIVE, DATABASE, MODELS, locked, make_folder, sync
from .parquet import companion_of
from .schema import MODELS_IN_HISTORY


def back_up(folder: Path, target: Path, skip_missing: bool = False) -> None:
    """Make `target` a data folder of its own. It appears whole, or not at all."""
    if not (folder / DATABASE).is_file():
        raise Invalid(f"{folder} is not a data folder; name one with --data")
    if target.exists():
        raise Invalid(f"{target} exists already; name a new folder")
    check_format(folder)
    make_folder(target.parent)
    with (
        locked(folder, fcntl.LOCK_SH),
        tempfile.TemporaryDirectory(".part", f".{target.name}.", target.parent) as scratch,
    ):
        draft = Path(scratch) / "data"
        make_folder(draft, 0o700)
        listed = _copy_database(folder / DATABASE, draft / DATABASE)
        missing = [name for name in listed if not (folder / name).is_file()]
        if missing and not skip_missing:
            raise Invalid(
                f"{len(missing):,} of the files that the database lists are missing, such as {folder / missing[0]}; "
                "mount their disk or put them back, or if they are gone for good, add --skip-missing"
            )
        for name in listed:
            make_folder((draft / name).parent, 0o700)
        for name in sorted(set(listed) - set(missing)):
            _copy(folder / name, draft / name)
        if (folder / "token").exists():
            _copy(folder / "token", draft / "token")
        sync(draft)
        draft.rename(target)
    sync(target.parent)


def _copy(file: Path, target: Path) -> None:
    with file.open("rb") as source, replacing(target, 0o600) as sink:
        shutil.copyfileobj(source, sink, 1 << 20)


def _copy_database(database: Path, target: Path) -> list[Path]:
    """Returns the files of the archive and of the models that the copy refers to."""
    target.touch(0o600)
    try:
        with (
            contextlib.closing(sqlite3.connect(database)) as source,
            contextlib.closing(sqlite3.connect(target)) as copy,
        ):
            source.backup(copy)
            query = f"SELECT file FROM models WHERE NOT deleted OR name || '@' || version IN ({MODELS_IN_HISTORY})"
            listed = [Path(MODELS, file) for (file,) in copy.execute(query)]
            for name, has_companion in copy.execute("SELECT name, companion FROM files WHERE bytes > 0"):
                listed.append(Path(ARCHIVE, name))
                if has_companion:
                    listed.append(companion_of(Path(ARCHIVE, name)))
            return listed
    except sqlite3.Error as error:
        raise Invalid(f"cannot copy {database}: {error}") from None
