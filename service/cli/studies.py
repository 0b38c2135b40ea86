"""Checking, backtesting and explaining from the command line."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ...events.errors import Invalid, no_such
from ...events.formats.hints import Hints
from ...events.formats.sources import batches
from ...filters.accounting.counts import Counts
from ...filters.accounting.kept_columns import ERROR
from ...filters.menu.loading import SUFFIXES
from ...filters.result import report
from ...filters.trigger import Trigger
from . import display
from .arguments import Service, Text
from .display import number
from .offline import load_triggers

#: `check` stops reading its sample after about so many events.
_ENOUGH = 100_000


def check(menu: Path, sample: Path | None, models: list[str] | None, text: Text) -> None:
    (trigger,) = load_triggers([menu], models, text)
    needed = sorted(trigger.program.text_hints.needed)
    findings = _try_on(trigger, sample) if sample else ["To check those names too, add a file of events."]
    print(f"{menu} is valid. It reads: {', '.join(needed) or 'no column'}", *findings, sep="\n")


def _try_on(trigger: Trigger, sample: Path) -> list[str]:
    _check_columns(trigger.program.text_hints, sample)
    counts = Counts(trigger.program.scheme)
    errors: list[str] = []
    for result in trigger.stream(sample, input_rate=1):
        errors = errors or result.errors[ERROR][:1].to_pylist()
        counts += result.total
        if counts.seen >= _ENOUGH:
            break
    findings = []
    for name, path in report(counts)["paths"].items():
        if path["unknown"] == counts.seen > 0:
            cause = trigger.explain(sample)["paths"][name]["cause"]
            raise Invalid(f'path "{name}" can decide no event of {sample}: {cause}')
        passed = f"{path['passed']:,} of {counts.seen:,} events pass its condition"
        findings.append(f"{name}: {passed}, {path['unknown']:,} unknown")
    return findings + [f"The first error: {error}" for error in errors]


def _check_columns(hints: Hints, sample: Path) -> None:
    """A key that JSON lacks is read as a column of nulls, so the sample is read without asking for any."""
    found: set[str] = set()
    for batch in batches(sample, replace(hints, needed=frozenset(), declared={}, named=hints.wanted)):
        found.update(batch.layout.names)
        if found >= hints.needed:
            return
    raise Invalid(f"{sample} has {no_such('column', min(hints.needed - found), sorted(found))}")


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
    unit = "hz" if report["input_hz"] else "share"
    scale = 1 if unit == "hz" else 100

    def cells(name: str, row: dict[str, Any]) -> tuple[str, ...]:
        other, shared = max(row.get("overlap", {}).items(), key=lambda pair: pair[1], default=("", 0))
        return (
            f"{name} (shadow)" if "shadow" in row else name,
            number(row["sampled"]),
            ("at most " if "note" in row else "") + number(scale * row[unit]),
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
    headings = [
        "in sample",
        "events/s" if unit == "hz" else "% of input",
        "95% interval",
        "threshold",
        "overlaps most with",
    ]
    table = display.table(title, ["path"], headings, (cells(*entry) for entry in (report["paths"] | totals).items()))
    table.caption = "--json adds the curves, every overlap, and the events gained and lost"
    display.out.print(table)


def explain(menu: str, file: Path, row: int, models: list[str] | None, text: Text, service: Service) -> None:
    if Path(menu).is_file() or menu.endswith(SUFFIXES):
        return display.document(load_triggers([Path(menu)], models, text)[0].explain(file, row))
    display.document(service.client().explain(menu, file, row, **text))
