"""Asking DuckDB's sniffer how some lines of text are laid out. DuckDB sees a copy of those lines, and nothing else."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ...limits import MAX_COLUMNS
from .numerals import ABSENT, single_spaced

_SEALED = {
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "temp_directory": "",
    "threads": "1",
}


class Verdict(NamedTuple):
    delimiter: str
    #: How many lines stand above the table.
    above: int
    header: bool
    numbers: int
    columns: int

    @property
    def merit(self) -> tuple[int, int]:
        return self.numbers, -self.columns


def sniff(lines: list[str], delimiter: str | None) -> Verdict | None:
    """None if the lines are no table of several columns."""
    sample = "\n".join(lines).encode() + b"\n"
    if delimiter:
        return _ask(sample, delimiter) or _ask(sample, delimiter, ragged=True)
    # Unasked, DuckDB tries neither spaces nor decimal commas, and it takes a table with one odd row for one column.
    verdict = _ask(sample) or _ask(sample, ragged=True)
    others = "" if verdict and verdict.delimiter != "," else ";\t "
    for mark in others:
        if mark in lines[-1] and not (mark == " " and verdict and verdict.numbers):
            other = _ask(sample, mark) if verdict else sniff(lines, mark)
            if other and other.numbers and (not verdict or other.merit >= verdict.merit):
                verdict = other
    return verdict


def _ask(sample: bytes, delimiter: str | None = None, ragged: bool = False) -> Verdict | None:
    import duckdb

    if delimiter == " ":
        sample = single_spaced(sample)
        if max(line.count(b" ") for line in sample.split(b"\n")) >= MAX_COLUMNS:  # Prose, which would take it long.
            return None
    options: dict[str, object] = {"quote": '"', "comment": "", "nullstr": ABSENT, "ignore_errors": ragged}
    options["auto_type_candidates"] = ["DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP"]
    if delimiter:
        options["delim"] = delimiter
    if delimiter in (";", "\t") and b"," in sample:
        options["decimal_separator"] = ","
    # Written into the query, since binding parameters makes DuckDB import pandas. None but the delimiter is a user's.
    arguments = ", ".join(f"{name} = {_literal(value)}" for name, value in options.items())
    with _as_file(sample) as path, _database().cursor() as cursor:
        query = f"SELECT Delimiter, SkipRows, HasHeader, Columns FROM sniff_csv({_literal(path)}, {arguments})"
        try:
            found, above, header, columns = cursor.execute(query).fetchone()
        except duckdb.Error:
            return None
    numbers = sum(column["type"] == "DOUBLE" for column in columns)
    return Verdict(found, above, header, numbers, len(columns)) if len(columns) > 1 else None


def _literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


@cache
def _database() -> Any:
    import duckdb

    return duckdb.connect(config=dict(_SEALED))


@contextlib.contextmanager
def _as_file(data: bytes) -> Iterator[str]:
    if hasattr(os, "memfd_create"):  # A container may have no folder for temporary files.
        with open(os.memfd_create("sample"), "wb", buffering=0) as file:
            file.write(data)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "sample")).write_bytes(data)
            yield str(path)
