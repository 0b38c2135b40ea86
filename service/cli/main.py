"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="A trigger for high-rate event streams: Arrow batches in, the few events that matter out.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Files = Annotated[list[Path], Argument(exists=True, dir_okay=False, help="Arrow, Parquet, CSV or JSON files.")]
MenuFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="A menu, as YAML or JSON.")]
Out = Annotated[
    Path | None, Option("--out", "-o", help="The file to write; its ending gives the format. Default: print.")
]
Models = Annotated[list[str] | None, Option(help="NAME=FILE; repeat it. Default: NAME.sieve beside the menu.")]
InputRate = Annotated[
    float | None, Option("--rate", help="The events a second that the files stand for, if the menu has no time.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
TriggerName = Annotated[str, Argument(help="The trigger's name.")]
Url = Annotated[str | None, Option(envvar="EVENTSIEVE_URL", help="The service. Default: http://127.0.0.1:8000.")]
Token = Annotated[str | None, Option(envvar="EVENTSIEVE_TOKEN", help="The service's bearer token.")]


@app.command()
def serve(
    host: Annotated[str | None, Option(help="Default: 127.0.0.1. Any address but loopback demands a token.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000; 0 for any free one.")] = None,
    data: Annotated[Path | None, Option(help="The data folder. Default: ./eventsieve-data.")] = None,
    token: Token = None,
) -> None:
    """Run the service."""
    from ..http.server import serve
    from ..settings import Settings

    serve(Settings.of(host=host, port=port, data=data, token=token))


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
def train(
    files: Files,
    label: Annotated[str, Option(help="The column that holds each event's class.")],
    out: Annotated[Path | None, Option("--out", "-o", help="Save the model in this file.")] = None,
    name: Annotated[str | None, Option(help="Store the model on the service, under this name.")] = None,
    kind: Annotated[str | None, Option(help="logistic (default) or knn.")] = None,
    positive: Annotated[str | None, Option(help="The class whose probability is the score.")] = None,
    features: Annotated[
        list[str] | None, Option(help="A column or expression to learn from; repeat it. Default: all numeric.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="A column to leave out; repeat it.")] = None,
    scale: Annotated[str | None, Option(help="standard (default) or none.")] = None,
    k: Annotated[int | None, Option("--k", help="kNN: the number of neighbours. Default: 15.")] = None,
    vote: Annotated[str | None, Option(help="kNN: uniform (default) or distance.")] = None,
    c: Annotated[float | None, Option("--C", help="Logistic: the inverse of the L2 penalty. Default: 1.")] = None,
    cv: Annotated[int | None, Option(help="Validation folds; 0 for none. Default: 5.")] = None,
    seed: Annotated[int | None, Option(help="Decides the folds and kNN ties. Default: 0.")] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Train a model on labelled files, and print its card."""
    if out is None and name is None:
        raise typer.BadParameter("say where the model goes: --out FILE, --name NAME or both")
    from . import offline

    options = {"kind": kind, "label": label, "positive": positive, "features": features, "exclude": exclude}
    offline.train(
        files, options | {"scale": scale, "k": k, "vote": vote, "C": c, "cv": cv, "seed": seed}, out, name, url, token
    )


@app.command()
def score(
    model: Annotated[str, Argument(help="A model file, or the name of a model on the service.")],
    files: Files,
    out: Out = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Write a row of a model's outputs for each event."""
    from . import offline

    offline.score(model, files, out, url, token)


@app.command("filter")
def filter_(
    menu: MenuFile,
    files: Files,
    out: Out = None,
    errors: Annotated[Path | None, Option(help="The file for undecided events. Default: beside the output.")] = None,
    model: Models = None,
    rate: InputRate = None,
) -> None:
    """Run a menu on files and write the kept events, with no service."""
    from . import offline

    offline.filter_files(menu, files, out, errors, model or [], rate)


@app.command()
def activate(trigger: TriggerName, menu: MenuFile, url: Url = None, token: Token = None) -> None:
    """Give a trigger on the service its menu."""
    from . import remote

    remote.show(remote.Client(url, token).activate(trigger, menu))


@app.command()
def send(trigger: TriggerName, files: Files, rate: InputRate = None, url: Url = None, token: Token = None) -> None:
    """Send files to a trigger on the service."""
    from . import remote

    remote.send(remote.Client(url, token), trigger, files, rate)


@app.command()
def tail(
    trigger: TriggerName,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing events as they are stored.")] = False,
    after: Annotated[int, Option(min=0, help="Start after this sieve_seq.")] = 0,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many events.")] = None,
    path: Annotated[str | None, Option(help="Only the events that this path kept.")] = None,
    errors: Annotated[bool, Option("--errors", help="The error events, instead of the kept ones.")] = False,
    out: Out = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Print a trigger's stored events as JSON Lines."""
    if follow and out:
        raise typer.BadParameter("--follow never ends, so it can only print; redirect it instead of using --out")
    from . import remote

    remote.tail(remote.Client(url, token).pages(trigger, after, limit, path, errors, 30 if follow else 0), out)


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
    from . import remote

    remote.rates(remote.Client(url, token), trigger, window, watch, as_json)


@app.command()
def check(
    menu: MenuFile,
    sample: Annotated[Path | None, Argument(exists=True, dir_okay=False, help="Events to try it on.")] = None,
    model: Models = None,
) -> None:
    """Validate a menu, with no service."""
    from . import studies

    studies.check(menu, sample, model or [])


@app.command()
def backtest(
    menu: MenuFile,
    files: Annotated[list[Path] | None, Argument(exists=True, dir_okay=False, help="The sample.")] = None,
    trigger: Annotated[str | None, Option(help="Use this trigger's stored zero-bias sample instead of files.")] = None,
    against: Annotated[Path | None, Option(exists=True, help="With files: a menu to compare with.")] = None,
    path: Annotated[str | None, Option(help="Take the sample from the events that this path kept.")] = None,
    rate: InputRate = None,
    model: Models = None,
    as_json: AsJson = False,
    url: Url = None,
    token: Token = None,
) -> None:
    """Predict what a menu would keep."""
    if bool(files) == bool(trigger) or (trigger and against):
        raise typer.BadParameter("give files, and perhaps --against; or --trigger, which compares with its active menu")
    from . import studies

    if trigger:
        report = studies.Client(url, token).backtest(trigger, menu, path=path, input_rate=rate)
    else:
        report = studies.backtest_files(menu, files or [], against, path, rate, model or [])
    studies.show_backtest(report, as_json)


@app.command()
def explain(
    menu: Annotated[str, Argument(help="A menu's file, or the name of a trigger on the service.")],
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    row: Annotated[int, Option(min=0, help="The event's row in the file, from 0.")] = 0,
    model: Models = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Say why one event is kept or not."""
    from . import studies

    studies.explain(menu, file, row, model or [], url, token)


@app.command()
def replay(trigger: TriggerName, url: Url = None, token: Token = None) -> None:
    """Put a trigger's error stream to its present menu."""
    from . import remote

    remote.show(remote.Client(url, token).replay(trigger))


@app.command()
def history(trigger: TriggerName, url: Url = None, token: Token = None) -> None:
    """Print every menu that a trigger has had."""
    from . import remote

    remote.show(remote.Client(url, token).history(trigger))


@app.command()
def rollback(
    trigger: TriggerName,
    to: Annotated[int | None, Option(min=1, help="A version from the history. Default: the one before.")] = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Activate a past menu again."""
    from . import remote

    remote.show(remote.Client(url, token).rollback(trigger, to))


def main() -> None:
    from ...events.errors import SieveError

    try:
        app(prog_name="eventsieve")
    except (SieveError, OSError) as error:
        print(f"eventsieve: {error}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
