"""Progress bars and tables. Names come from users, so nothing is read as markup."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

out = Console(markup=False, highlight=False, emoji=False)
out.width = out.width if out.is_terminal else 400  # A file or a pipe has no edge to wrap at.
status = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def document(value: object, indent: int | None = 2) -> None:
    print(json.dumps(value, indent=indent), flush=True)


def bars() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*columns, console=status, transient=True, redirect_stdout=False, disable=not status.is_terminal)


@contextlib.contextmanager
def file_progress() -> Iterator[Callable[[Path, float], None]]:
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
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"


def table(
    title: str | None, left: Sequence[str], right: Sequence[str], rows: Iterable[Sequence[str]], whole: int = 0
) -> Table:
    """The headings in `left` are for text and those in `right` for numbers. The first `whole` columns never fold."""
    columns = [
        Column(name, justify="left" if place < len(left) else "right", overflow="fold", no_wrap=place < whole)
        for place, name in enumerate([*left, *right])
    ]
    result = Table(*columns, title=title, box=SIMPLE_HEAD, collapse_padding=True)
    for row in rows:
        result.add_row(*row)
    return result


def rates_table(name: str, rates: Mapping[str, Any]) -> Table:
    numbers = (key for row in rates["paths"].values() for key, value in row.items() if type(value) in (int, float))
    counts = [key for key in dict.fromkeys(numbers) if not key.endswith(("_hz", "_share"))]
    rows = (
        (path, *(number(row.get(count)) for count in counts), number(float(row["kept_hz"])))
        for path, row in rates["paths"].items()
    )
    title = (
        f"{name}, over {rates['seconds']:,.0f} s: {number(rates['seen_hz'])}/s in, {number(rates['kept_hz'])}/s kept"
    )
    result = table(title, ["path"], [*counts, "kept/s"], rows)
    result.min_width = 72
    result.caption = summary(rates)
    return result
