"""The commands for watching a trigger."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .arguments import AsJson, Decimal, Delimiter, Files, Header, Token, TriggerName, Url

app = typer.Typer()

Window = Annotated[float | None, Option(help="Seconds to look back. Default: since creation.")]
Positive = Annotated[str | None, Option(help="The label of signal. Default: true or 1, or as the menu's model has it.")]


@app.command()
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


@app.command()
def rates(
    trigger: TriggerName,
    window: Window = None,
    detail: Annotated[bool, Option("--detail", help="Add the cut flow, the overlaps and the time per stage.")] = False,
    history: Annotated[bool, Option("--history", help="Show the counts step by step in time.")] = False,
    step: Annotated[float | None, Option(help="With --history: the seconds in a step.")] = None,
    watch: Annotated[bool, Option("--watch", help="Refresh every second.")] = False,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show how much a trigger sees and keeps."""
    from . import monitoring

    client = monitoring.Client(url, token)
    if history or step:
        monitoring.show(lambda: client.rate_history(trigger, window, step), monitoring.history, as_json, watch)
    else:
        monitoring.show(
            lambda: client.rates(trigger, window), lambda r: monitoring.rates(trigger, r, detail), as_json, watch
        )


@app.command()
def thresholds(
    trigger: TriggerName, window: Window = None, as_json: AsJson = False, url: Url = None, token: Token = None
) -> None:
    """Show how the thresholds of the paths with a rank have moved."""
    from . import monitoring

    monitoring.show(lambda: monitoring.Client(url, token).thresholds(trigger, window), monitoring.thresholds, as_json)


@app.command()
def label(
    trigger: TriggerName,
    files: Files,
    label: Annotated[str | None, Option(help="The column. Default: `label`, or the only one that is no id.")] = None,
    positive: Positive = None,
    random: Annotated[bool, Option("--random", help="These events were chosen at random to be labelled.")] = False,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Label kept events, from files of the menu's ids and their labels."""
    from . import remote

    client, dialect = remote.Client(url, token), {"delimiter": delimiter, "decimal": decimal, "header": header}
    remote.show(client.label(trigger, files, label=label, positive=positive, random=random, **dialect))


@app.command()
def efficiency(
    trigger: TriggerName,
    window: Window = None,
    menu: Annotated[str | None, Option(help="A menu's hash. Default: the newest with labelled events.")] = None,
    positive: Positive = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Show each path's precision, and how much of the stream's signal it keeps."""
    from . import monitoring

    client = monitoring.Client(url, token)
    monitoring.show(
        lambda: client.efficiency(trigger, window, menu=menu, positive=positive), monitoring.efficiency, as_json
    )


@app.command()
def retrain(
    trigger: TriggerName,
    model: Annotated[str | None, Argument(help="An alias, or a model. Default: the menu's only one.")] = None,
    option: Annotated[list[str] | None, Option(help="A training option to change, as in k=25; repeat it.")] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Train a new version of a model on a trigger's labelled events. It is not activated."""
    options: dict[str, list[str]] = {}
    for name, equals, value in (text.partition("=") for text in option or []):
        if not equals or name in ("name", "model"):
            raise typer.BadParameter("write a training option as NAME=VALUE, such as k=25")
        options.setdefault(name, []).append(value)
    from . import remote

    remote.show(remote.Client(url, token).retrain(trigger, model, **options))


@app.command()
def drift(
    trigger: TriggerName,
    step: Annotated[float | None, Option(help="The seconds in a step of the paths' history. Default: 300.")] = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Compare the stream with the training events, and each path with its usual share."""
    from . import monitoring

    monitoring.show(lambda: monitoring.Client(url, token).drift(trigger, step), monitoring.drift, as_json)
