"""Copying a data folder as it was at one moment, whether or not a service is using it."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

from ...events.errors import Invalid
from ...events.files import replacing
from .database import ARCHIVE, DATABASE, check_format, make_folder, sync
from .parquet import companion_of


def back_up(folder: Path, target: Path) -> None:
    """Make `target` a data folder of its own. It appears whole, or not at all."""
    if not (folder / DATABASE).is_file():
        raise Invalid(f"{folder} is not a data folder; name one with --data")
    if target.exists():
        raise Invalid(f"{target} exists already; name a new folder")
    check_format(folder)
    make_folder(target.parent)
    with tempfile.TemporaryDirectory(".part", f".{target.name}.", target.parent) as scratch:
        make_folder(draft := Path(scratch) / "data", 0o700)

        def copy(name: Path) -> None:
            """These files never change. One that has gone was removed by retention, or deleted as a model."""
            make_folder((draft / name).parent)
            with (
                contextlib.suppress(FileNotFoundError),
                (folder / name).open("rb") as source,
                replacing(draft / name, (folder / name).stat().st_mode & 0o777) as sink,
            ):
                shutil.copyfileobj(source, sink, 1 << 20)

        archived, models = _snapshot(folder / DATABASE, draft / DATABASE)
        for name in [Path("token"), *(Path("models", file) for file in models)]:
            copy(name)
        for file, has_companion in archived:
            copy(Path(ARCHIVE, file))
            if has_companion:
                copy(companion_of(Path(ARCHIVE, file)))
        sync(draft)
        draft.rename(target)
    sync(target.parent)


def _snapshot(database: Path, target: Path) -> tuple[list[tuple[str, bool]], list[str]]:
    """Copy the database, and return the files of the archive and of the models that the copy refers to."""
    try:
        with (
            contextlib.closing(sqlite3.connect(database)) as source,
            contextlib.closing(sqlite3.connect(target)) as copy,
        ):
            source.backup(copy)
            archived = copy.execute("SELECT name, companion FROM files WHERE bytes > 0 ORDER BY key").fetchall()
            return archived, [file for (file,) in copy.execute("SELECT file FROM models")]
    except sqlite3.Error as error:
        raise Invalid(f"cannot copy {database}: {error}") from None
