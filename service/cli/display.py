"""Progress bars and tables. Names come from users, so nothing is read as markup."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from ...events import sources
from ...filters.counts import PATH_NAMES

out = Console(markup=False, highlight=False, emoji=False)
out.width = out.width if out.is_terminal else 400  # A file or a pipe has no edge to wrap at.
status = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def bars() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=status, transient=True, redirect_stdout=False, disable=not status.is_terminal)


@contextlib.contextmanager
def file_progress() -> Iterator[sources.Progress]:
    with bars() as progress:
        task = progress.add_task("reading", total=None)

        def advance(path: Path, share: float) -> None:
            progress.update(task, description=path.name, total=1, completed=share)

        yield advance


def summary(counts: Mapping[str, Any]) -> str:
    seen, kept = counts["seen"], counts["kept"]
    reduction = f" (1 in {seen / kept:,.1f})" if kept else ""
    return f"{seen:,} seen, {kept:,} kept{reduction}, {counts['errors']:,} errors"


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def rates_table(name: str, rates: Mapping[str, Any]) -> Table:
    columns = (*PATH_NAMES[:3], "shared", *PATH_NAMES[3:], "threshold")
    counts = [name for name in columns if any(row.get(name) is not None for row in rates["paths"].values())]
    numbers = (Column(heading, justify="right", overflow="fold") for heading in (*counts, "kept/s"))
    table = Table(Column("path", overflow="fold"), *numbers, min_width=72, box=SIMPLE_HEAD, collapse_padding=True)
    table.title = (
        f"{name}, over {rates['seconds']:,.0f} s: {rates['seen_hz']:,.1f}/s in, {rates['kept_hz']:,.1f}/s kept"
    )
    table.caption = summary(rates)
    for path, row in rates["paths"].items():
        table.add_row(path, *(number(row.get(count)) for count in counts), f"{row['kept_hz']:,.1f}")
    return table
