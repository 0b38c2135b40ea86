"""The commands that put events through a trigger."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .arguments import Files, InputRate, MenuFile, Models, Out, Service, Text, TriggerName
from .sections import Section

section = Section("Triggering")


@section.command
def filter_(
    menu: MenuFile,
    files: Files,
    text: Text,
    out: Out = None,
    errors: Annotated[Path | None, Option(help="The file for undecided events. Default: beside the output.")] = None,
    model: Models = None,
    rate: InputRate = None,
) -> None:
    """Run a menu on files and write the kept events, with no service."""
    from . import offline

    (trigger,) = offline.load_triggers([menu], model, text)
    offline.filter_files(trigger, files, out, errors, rate)


@section.command
def activate(trigger: TriggerName, menu: MenuFile, service: Service) -> None:
    """Create a trigger on the service, or change its menu."""
    from . import display

    display.document(service.client().activate(trigger, menu))


@section.command
def send(
    trigger: TriggerName,
    files: Files,
    text: Text,
    service: Service,
    rate: InputRate = None,
    restart: Annotated[
        bool, Option("--restart", help="Send all again, even what an interrupted run had sent.")
    ] = False,
    key: Annotated[str | None, Option(help="Runs with the same key and files store them once.")] = None,
    patience: Annotated[float | None, Option(min=0, help="Seconds to keep retrying. Default: 120.")] = None,
) -> None:
    """Send files to a trigger on the service. If it is interrupted, run it again, and it goes on."""
    from . import display

    client = service.client(patience)
    with display.file_progress() as progress:
        counts = client.send(trigger, files, progress, input_rate=rate, key=key, resume=not restart, **text)
    if "resumed" in counts:
        display.status.print(f"Went on after the {counts['resumed']:,} events that an interrupted run had sent")
    display.document(counts, None)


@section.command
def tail(
    trigger: TriggerName,
    service: Service,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing events as they are stored.")] = False,
    after: Annotated[int | None, Option(min=0, help="Start after this sieve_seq.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many events.")] = None,
    path: Annotated[str | None, Option(help="Only the events that this path kept.")] = None,
    errors: Annotated[bool, Option("--errors", help="The error events, instead of the kept ones.")] = False,
    out: Out = None,
) -> None:
    """Print a trigger's stored events, oldest first, or save them."""
    if follow and out:
        raise typer.BadParameter("--follow never ends, so it can only print; redirect it instead of using --out")
    from ...events.arrow.layout import layout_of
    from .sinks import sink

    with sink(out) as add:
        for page in service.client().pages(trigger, after, limit, path, errors, 30 if follow else 0):
            for batch in page.to_batches() or [layout_of(page.schema).no_events]:
                add(batch)
