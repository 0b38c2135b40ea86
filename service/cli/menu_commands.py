"""The commands for working on a menu."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import AsJson, InputRate, MenuFile, Models, Service, Text, TriggerName
from .sections import Section

section = Section("Working on a menu")


@section.command
def check(
    menu: MenuFile,
    text: Text,
    sample: Annotated[Path | None, Argument(exists=True, dir_okay=False, help="Events to try it on.")] = None,
    model: Models = None,
) -> None:
    """Validate a menu, with no service."""
    from . import studies

    studies.check(menu, sample, model, text)


@section.command
def backtest(
    menu: MenuFile,
    text: Text,
    service: Service,
    files: Annotated[list[Path] | None, Argument(exists=True, dir_okay=False, help="The sample.")] = None,
    trigger: Annotated[str | None, Option(help="Use this trigger's stored zero-bias sample instead of files.")] = None,
    against: Annotated[Path | None, Option(exists=True, help="With files: a menu to compare with.")] = None,
    path: Annotated[str | None, Option(help="Take the sample from the events that this path kept.")] = None,
    rate: InputRate = None,
    model: Models = None,
    as_json: AsJson = False,
) -> None:
    """Predict what a menu would keep."""
    if bool(files) == bool(trigger) or (trigger and against):
        raise typer.BadParameter("give files, and perhaps --against; or --trigger, which compares with its active menu")
    from . import studies

    if trigger:
        report = service.client().backtest(trigger, menu, path=path, input_rate=rate)
    else:
        report = studies.backtest_files(menu, files or [], against, path, rate, model, text)
    studies.show_backtest(report, as_json)


@section.command
def explain(
    menu: Annotated[str, Argument(help="A menu's file, or the name of a trigger on the service.")],
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="The file with the event.")],
    text: Text,
    service: Service,
    row: Annotated[int, Option(min=0, help="The event's row in the file, from 0.")] = 0,
    model: Models = None,
) -> None:
    """Say why one event is kept or not."""
    from . import studies

    studies.explain(menu, file, row, model, text, service)


@section.command
def replay(trigger: TriggerName, service: Service) -> None:
    """Put a trigger's error stream to its present menu."""
    from . import display

    display.document(service.documents().replay(trigger))


@section.command
def history(trigger: TriggerName, service: Service) -> None:
    """Print every menu that a trigger has had."""
    from . import display

    display.document(service.documents().history(trigger))


@section.command
def rollback(
    trigger: TriggerName,
    service: Service,
    to: Annotated[int | None, Option(min=1, help="A version from the history. Default: the one before.")] = None,
) -> None:
    """Activate a past menu again."""
    from . import display

    display.document(service.documents().rollback(trigger, to))
