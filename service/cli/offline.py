"""Running a menu on files."""

from pathlib import Path
from typing import Any

from ...events.dialect import Dialect
from ...events.errors import Invalid
from ...filters.counts import Counts
from ...filters.menu import load_menu
from ...filters.trigger import Trigger
from . import display
from .sinks import sink


def load_trigger(menu_file: Path, given: list[str], dialect: dict[str, Any]) -> Trigger:
    """`given` holds NAME=FILE pairs, and `dialect` the options for text files."""
    menu = load_menu(menu_file)
    if any("=" not in pair for pair in given):
        raise Invalid("--model takes NAME=FILE, such as gamma=gamma.sieve")
    named = dict(pair.split("=", 1) for pair in given)
    trigger = Trigger(menu, {name: _model_file(name, named, menu_file.parent) for name in menu.models.values()})
    trigger.program.text_hints = trigger.program.text_hints.using(Dialect.of(**dialect))
    return trigger


def filter_files(
    trigger: Trigger, files: list[Path], out: Path | None, errors: Path | None, rate: float | None
) -> None:
    errors = errors or (out.with_suffix(f".errors{out.suffix}") if out else Path(f"{files[0].stem}.errors.jsonl"))
    if out and errors.resolve() == out.resolve():
        raise Invalid("--out and --errors name the same file")
    counts = Counts()
    # An errors file from an earlier run is replaced even by an empty one, or it would pass for this run's.
    with (
        sink(out, files) as keep,
        sink(errors, files, errors.exists()) as set_aside,
        display.file_progress() as progress,
    ):
        for result in trigger.stream(files, progress, input_rate=rate):
            result.add_to(counts)
            for outcome in result.outcomes:
                keep(outcome.kept_events(result.legend))
                set_aside(outcome.error_events())
    report = counts.report()
    display.status.print(display.summary(report) + (f", which are in {errors}" if report["errors"] else ""))


def _model_file(reference: str, named: dict[str, str], folder: Path) -> Path:
    name = reference.partition("@")[0]
    if file := named.get(reference, named.get(name)):
        return Path(file)
    for candidate in (folder / f"{reference}.sieve", folder / reference, Path(f"{reference}.sieve")):
        if candidate.is_file():
            return candidate
    raise Invalid(
        f'no file for model "{reference}"; pass --model {name}=FILE, or put {reference}.sieve beside the menu'
    )
