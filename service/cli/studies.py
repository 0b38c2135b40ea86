"""Checking, backtesting and explaining from the command line."""

from pathlib import Path
from typing import Any

from ...filters.accounting.counts import Counts
from ...filters.menu.loading import SUFFIXES
from ...filters.result import report
from . import display
from .arguments import Service, Text
from .display import number
from .offline import load_triggers

#: `check` stops reading its sample after about so many events.
_ENOUGH = 100_000


def check(menu: Path, sample: Path | None, models: list[str] | None, text: Text) -> None:
    (trigger,) = load_triggers([menu], models, text)
    counts = Counts(trigger.program.scheme)
    cause = None
    for result in trigger.stream(sample, input_rate=1) if sample else ():
        cause = cause or next(iter(result.errors["sieve_error"][:1].to_pylist()), None)
        counts += result.total
        if counts.seen >= _ENOUGH:
            break
    print(f"{menu} is valid. It reads: {', '.join(sorted(trigger.program.text_hints.needed)) or 'no column'}")
    if sample is None:
        return print("To check those names too, add a file of events.")
    for name, path in report(counts)["paths"].items():
        print(f"{name}: {path['passed']:,} of {counts.seen:,} events pass its condition, {path['unknown']:,} unknown")
    if cause:
        print(f"The first error: {cause}")


def backtest_files(
    menu: Path,
    files: list[Path],
    against: Path | None,
    path: str | None,
    rate: float | None,
    models: list[str] | None,
    text: Text,
) -> dict[str, Any]:
    trigger, *other = load_triggers([menu, against] if against else [menu], models, text)
    with display.file_progress() as progress:
        return trigger.backtest(files, input_rate=rate, against=next(iter(other), None), path=path, progress=progress)


def show_backtest(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return display.document(report, None)
    unit, scale, heading = ("hz", 1, "events/s") if report["input_hz"] else ("share", 100, "% of input")

    def cells(name: str, row: dict[str, Any]) -> tuple[str, ...]:
        other, shared = max(row.get("overlap", {}).items(), key=lambda pair: pair[1], default=("", 0))
        return (
            name + " (shadow)" * ("shadow" in row),
            number(row["sampled"]),
            "at most " * ("note" in row) + number(scale * row[unit]),
            " to ".join(number(scale * end) for end in row[f"{unit}_interval"]),
            number(row.get("threshold")),
            f"{other} ({shared / row['share']:.0%})" if shared else "",
        )

    totals = {f"({name})": report[name] for name in ("kept", "gained", "lost") if name in report}
    title = f"Predicted from {report['events']:,} events"
    if report["weight"] != report["events"]:
        title += f" of total weight {number(report['weight'])}"
    if report["input_hz"]:
        title += f", at {number(report['input_hz'])}/s in"
    headings = ["in sample", heading, "95% interval", "threshold", "overlaps most with"]
    table = display.table(title, ["path"], headings, (cells(*entry) for entry in (report["paths"] | totals).items()))
    table.caption = "--json adds the curves, every overlap, and the events gained and lost"
    display.out.print(table)


def explain(menu: str, file: Path, row: int, models: list[str] | None, text: Text, service: Service) -> None:
    if Path(menu).is_file() or menu.endswith(SUFFIXES):
        return display.document(load_triggers([Path(menu)], models, text)[0].explain(file, row))
    display.document(service.client().explain(menu, file, row, **text))
