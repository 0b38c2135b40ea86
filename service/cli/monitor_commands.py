"""The commands for watching a trigger."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from .arguments import AsJson, Token, TriggerName, Url

app = typer.Typer()


@app.command()
def demo(
    seconds: Annotated[float | None, Option(min=0, help="Stop after streaming this long. Default: at Ctrl-C.")] = None,
    port: Annotated[int, Option(help="Default: any free one.", show_default=False)] = 0,
    data: Annotated[Path | None, Option(help="Keep the data in this folder. Default: a temporary one.")] = None,
) -> None:
    """Trigger on simulated collider events, and show the rates live."""
    from .demo import run

    run(seconds, port, data)


@app.command()
def rates(
    trigger: TriggerName,
    window: Annotated[float | None, Option(help="Seconds to look back. Default: since creation.")] = None,
    watch: Annotated[bool, Option("--watch", help="Refresh every second.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show how much a trigger sees and keeps."""
    from . import monitoring

    monitoring.rates(monitoring.Client(url, token), trigger, window, watch, as_json)
