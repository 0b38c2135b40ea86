"""The commands for a Kafka cluster."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .arguments import InputRate, Models, Service, TriggerName, listening_port
from .sections import Section

section = Section("Kafka")


@section.command
def consume(
    trigger: TriggerName,
    kafka: Annotated[str, Option(envvar="EVENTSIEVE_KAFKA", help="The cluster, as kafka://host:9092.")],
    topic: Annotated[str | None, Option(help="The topic of the events. Default: the trigger's name.")] = None,
    menu: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A menu's file. Default: the one that the service activates."),
    ] = None,
    model: Models = None,
    rate: InputRate = None,
    timestamps: Annotated[
        bool, Option("--timestamps", help="If the menu has no time, go by when messages were sent.")
    ] = False,
    skip_lost: Annotated[bool, Option("--skip-lost", help="Go on if the broker has deleted unread messages.")] = False,
    port: Annotated[
        int | None,
        Option(
            envvar="EVENTSIEVE_PORT", parser=listening_port, metavar="PORT", help="Serve /healthz and /readyz here."
        ),
    ] = None,
) -> None:
    """Work on a trigger's Kafka topic, beside any other workers."""
    if (rate and timestamps) or (model and not menu):
        raise typer.BadParameter("choose one of --rate and --timestamps, and give --model only with --menu")
    from ...filters.trigger import checked_rate
    from ..kafka import worker
    from ..kafka.broker import Broker
    from ..kafka.judging import Timing
    from .offline import load_triggers

    own = load_triggers([menu], model, {})[0] if menu else None
    options = worker.WorkerOptions(trigger, topic or trigger, own, Timing(checked_rate(rate), timestamps), skip_lost)
    worker.consume(Broker(kafka), options, port)


@section.command
def cluster(service: Service) -> None:
    """Print each trigger's Kafka workers, and how far they are behind."""
    from . import display

    display.document(service.documents().cluster())
