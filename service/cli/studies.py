"""The commands for working on a menu."""

import json
from pathlib import Path
from typing import Any

from rich.table import Column, Table

from ...filters.counts import Counts
from ..client import Client as Client
from . import display
from .offline import load_trigger
from .remote import show

#: `check` stops reading its sample after about so many events.
_ENOUGH = 100_000


def check(menu: Path, sample: Path | None, models: list[str], dialect: dict[str, Any]) -> None:
    trigger, counts, cause = load_trigger(menu, models, dialect), Counts(), None
    print(f"{menu} is valid. It reads: {', '.join(sorted(trigger.program.text_hints.needed)) or 'no column'}")
    if sample is None:
        return
    for result in trigger.stream(sample, input_rate=1):
        cause = cause or next(iter(result.errors["sieve_error"][:1].to_pylist()), None)
        if result.add_to(counts).report()["seen"] >= _ENOUGH:
            break
    report = counts.report()
    for name, path in report["paths"].items():
        print(
            f"{name}: {path['passed']:,} of {report['seen']:,} events pass its condition, {path['unknown']:,} unknown"
        )
    if cause:
        print(f"The first error: {cause}")


def backtest_files(
    menu: Path,
    files: list[Path],
    against: Path | None,
    path: str | None,
    rate: float | None,
    models: list[str],
    dialect: dict[str, Any],
) -> dict[str, Any]:
    other = load_trigger(against, models, dialect) if against else None
    with display.file_progress() as progress:
        return load_trigger(menu, models, dialect).backtest(
            files, input_rate=rate, against=other, path=path, progress=progress
        )


def show_backtest(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print(json.dumps(report))
    unit, scale, heading = ("hz", 1, "events/s") if report["input_hz"] else ("share", 100, "% of input")
    numbers = (Column(name, justify="right") for name in ("in sample", heading, "95% interval", "threshold"))
    table = Table("path", *numbers, "overlaps most with", title=f"Predicted from {report['events']:,} events")
    table.caption = "--json adds the curves, every overlap, and the events gained and lost"
    totals = {f"({name})": report[name] for name in ("kept", "gained", "lost") if name in report}
    for name, row in (report["paths"] | totals).items():
        other, shared = max(row.get("overlap", {}).items(), key=lambda pair: pair[1], default=("", 0))
        table.add_row(
            name,
            f"{row['sampled']:,}",
            ("at most " if "note" in row else "") + f"{scale * row[unit]:.4g}",
            " to ".join(f"{scale * end:.3g}" for end in row[f"{unit}_interval"]),
            "" if row.get("threshold") is None else f"{row['threshold']:.4g}",
            f"{other} ({shared / row['share']:.0%})" if shared else "",
        )
    display.out.print(table)


def explain(
    menu: str, file: Path, row: int, models: list[str], dialect: dict[str, Any], url: str | None, token: str | None
) -> None:
    if Path(menu).is_file():
        return show(load_trigger(Path(menu), models, dialect).explain(file, row))
    show(Client(url, token).explain(menu, file, row, **dialect))
