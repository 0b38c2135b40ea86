"""Running a menu on files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...events.errors import Invalid, no_such
from ...filters.accounting.counts import Counts
from ...filters.menu.loading import load_menu
from ...filters.result import report
from ...filters.trigger import Trigger
from . import display
from .sinks import sink


def load_triggers(menu_files: list[Path], given: list[str] | None, text: Mapping[str, Any]) -> list[Trigger]:
    """`given` holds NAME=FILE pairs, and `text` the options for text files."""
    menus = [load_menu(file) for file in menu_files]
    references = {reference for menu in menus for reference in menu.models.values()}
    known = sorted(references | {reference.partition("@")[0] for reference in references})
    named = {}
    for name, equals, model_file in (pair.partition("=") for pair in given or []):
        if not equals:
            raise Invalid("--model takes NAME=FILE, such as gamma=gamma.sieve")
        if name not in known:  # Else a file beside the menu would be used, unnoticed, in place of this one.
            raise Invalid(f"--model: the menu uses {no_such('model', name, known)}")
        named[name] = model_file
    return [
        Trigger(menu, {name: _model_file(name, named, file.parent) for name in menu.models.values()}, **text)
        for menu, file in zip(menus, menu_files, strict=True)
    ]


def filter_files(
    trigger: Trigger, files: list[Path], out: Path | None, errors: Path | None, rate: float | None
) -> None:
    errors = errors or (out.with_suffix(f".errors{out.suffix}") if out else Path(f"{files[0].stem}.errors.jsonl"))
    if out and errors.resolve() == out.resolve():
        raise Invalid("--out and --errors name the same file")
    counts = Counts(trigger.program.scheme)
    # An errors file from an earlier run is replaced even by an empty one, or it would pass for this run's.
    with (
        sink(out, files) as keep,
        sink(errors, files, errors.exists()) as set_aside,
        display.file_progress() as progress,
    ):
        for result in trigger.stream(files, progress, input_rate=rate):
            counts += result.total
            for outcome in result.outcomes:
                keep(outcome.kept_events())
                set_aside(outcome.error_events())
    display.status.print(display.summary(report(counts)) + (f", which are in {errors}" if counts.errors else ""))


def _model_file(reference: str, named: dict[str, str], folder: Path) -> Path:
    name = reference.partition("@")[0]
    if file := named.get(reference, named.get(name)):
        return Path(file)
    for candidate in (folder / f"{reference}.sieve", folder / reference, Path(f"{reference}.sieve")):
        if candidate.is_file():
            return candidate
    raise Invalid(
        f'no file for model "{reference}"; pass --model {name}=FILE, put {reference}.sieve beside the menu, '
        f"or fetch it from the service with `eventsieve download {reference}`"
    )
