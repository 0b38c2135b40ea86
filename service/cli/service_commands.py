"""The commands for trying eventsieve and running the service."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import AsJson, Service, Token
from .sections import Section

section = Section("Getting started")

Data = Annotated[Path | None, Option(help="The data folder. Default: ./eventsieve-data.")]


@section.command
def demo(
    seconds: Annotated[float | None, Option(min=0, help="Stop after streaming this long. Default: at Ctrl-C.")] = None,
    port: Annotated[int, Option(help="Default: any free one.", show_default=False)] = 0,
    data: Annotated[Path | None, Option(help="Keep the data in this folder. Default: a temporary one.")] = None,
    url: Annotated[str | None, Option(help="Feed this service, instead of starting one.")] = None,
    token: Token = None,
    rate: Annotated[float | None, Option(min=1, help="Events a second. Default: as many as it can.")] = None,
) -> None:
    """Trigger on simulated collider events, and show the rates live."""
    if url and (port or data):
        raise typer.BadParameter("--port and --data are for a service of its own; leave them out, or --url")
    from .demo import run

    run(seconds, port, data, url, token, rate)


@section.command
def simulate(
    out: Annotated[Path, Argument(help="The file to write; its ending gives the format.")],
    events: Annotated[int, Option(min=1, help="How many.")] = 100_000,
    signal: Annotated[float, Option(min=0, max=1, help="The share with is_signal true.")] = 0.01,
    seed: Annotated[int | None, Option(min=0, help="Default: other events each time.")] = None,
) -> None:
    """Write a file of the demo's events, to try things on."""
    from .simulator import write

    write(out, events, signal, seed)


@section.command
def serve(
    host: Annotated[str | None, Option(help="Default: 127.0.0.1. Any address but loopback demands a token.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000; 0 for any free one.")] = None,
    data: Data = None,
    token: Token = None,
    tls_cert: Annotated[Path | None, Option(help="Serve HTTPS with this PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key, unless that is in the same file.")] = None,
    kafka: Annotated[str | None, Option(help="A Kafka cluster whose workers it steers, as kafka://host:9092.")] = None,
) -> None:
    """Run the service. Limits, retention and more tokens are set by EVENTSIEVE_* variables."""
    from ..http.server import serve
    from ..settings import Settings

    serve(Settings.of(host=host, port=port, data=data, token=token, kafka=kafka, tls_cert=tls_cert, tls_key=tls_key))


@section.command
def status(service: Service, as_json: AsJson = False) -> None:
    """List the service's triggers and models."""
    from . import monitoring

    client = service.documents()
    monitoring.show(lambda: {"triggers": client.triggers(), "models": client.models()}, monitoring.status, as_json)


@section.command
def backup(
    target: Annotated[Path, Argument(help="A new folder.")],
    data: Data = None,
    skip_missing: Annotated[bool, Option("--skip-missing", help="Go on if files of the archive are gone.")] = False,
) -> None:
    """Copy a data folder, even while it is in use. To restore it, serve the copy."""
    from ..settings import Settings
    from ..store.backup import back_up

    back_up(Settings.of(data=data).data, target, skip_missing)
