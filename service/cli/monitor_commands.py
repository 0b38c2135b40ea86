"""The commands for watching a trigger."""

import logging
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import AsJson, Files, Service, Text, TriggerName
from .sections import Section

section = Section("Monitoring")

Window = Annotated[float | None, Option(help="Seconds to look back. Default: since creation.")]
Positive = Annotated[str | None, Option(help="The label of signal. Default: true or 1, or as the menu's model has it.")]


@section.command
def rates(
    trigger: TriggerName,
    service: Service,
    window: Window = None,
    detail: Annotated[bool, Option("--detail", help="Add the cut flow, the overlaps and the time per stage.")] = False,
    history: Annotated[bool, Option("--history", help="Show the counts step by step in time.")] = False,
    step: Annotated[float | None, Option(help="With --history: the seconds in a step.")] = None,
    watch: Annotated[bool, Option("--watch", help="Refresh every second.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how much a trigger sees and keeps."""
    from . import monitoring

    client = service.documents()
    if history or step:
        monitoring.show(lambda: client.rate_history(trigger, window, step), monitoring.history, as_json, watch)
    else:
        monitoring.show(
            lambda: client.rates(trigger, window), lambda r: monitoring.rates(trigger, r, detail), as_json, watch
        )


@section.command
def thresholds(trigger: TriggerName, service: Service, window: Window = None, as_json: AsJson = False) -> None:
    """Show how the thresholds of the paths with a rank have moved."""
    from . import monitoring

    monitoring.show(lambda: service.documents().thresholds(trigger, window), monitoring.thresholds, as_json)


@section.command
def label(
    trigger: TriggerName,
    files: Files,
    text: Text,
    service: Service,
    label: Annotated[str | None, Option(help="The column. Default: `label`, or the only one that is no id.")] = None,
    positive: Positive = None,
    random: Annotated[bool, Option("--random", help="These events were chosen at random to be labelled.")] = False,
) -> None:
    """Label kept events, from files of their ids and labels."""
    from . import display

    counts = service.client().label(trigger, files, label=label, positive=positive, random=random, **text)
    display.document(counts, None)


@section.command
def efficiency(
    trigger: TriggerName,
    service: Service,
    window: Window = None,
    menu: Annotated[str | None, Option(help="A menu's hash. Default: the newest with labelled events.")] = None,
    positive: Positive = None,
    as_json: AsJson = False,
) -> None:
    """Show each path's precision, and its share of all signal."""
    from . import monitoring

    client = service.documents()
    monitoring.show(
        lambda: client.efficiency(trigger, window, menu=menu, positive=positive), monitoring.efficiency, as_json
    )


@section.command
def retrain(
    trigger: TriggerName,
    service: Service,
    model: Annotated[str | None, Argument(help="An alias, or a model. Default: the menu's only one.")] = None,
    option: Annotated[list[str] | None, Option(help="A training option to change, as in k=25; repeat it.")] = None,
) -> None:
    """Train a new version of a model on a trigger's labelled events. It is not activated."""
    options: dict[str, list[str]] = {}
    for name, equals, value in (text.partition("=") for text in option or []):
        if not equals or name in ("name", "model"):
            raise typer.BadParameter("write a training option as NAME=VALUE, such as k=25")
        options.setdefault(name, []).append(value)
    from . import cards

    logging.disable(logging.WARNING)  # The card's warnings are shown with it.
    cards.show(service.documents().retrain(trigger, model, **options))


@section.command
def drift(
    trigger: TriggerName,
    service: Service,
    step: Annotated[float | None, Option(help="The seconds in a step of the paths' history. Default: 300.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show whether the stream, or a path's share of it, has changed."""
    from . import monitoring

    monitoring.show(lambda: service.documents().drift(trigger, step), monitoring.drift, as_json)
