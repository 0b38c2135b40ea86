"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from . import cluster_commands, model_commands, monitor_commands
from .arguments import (
    AsJson,
    Decimal,
    Delimiter,
    Files,
    Header,
    InputRate,
    MenuFile,
    Models,
    Out,
    Token,
    TriggerName,
    Url,
)

app = typer.Typer(
    help="A trigger for high-rate event streams: Arrow batches in, the few events that matter out.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


Data = Annotated[Path | None, Option(help="The data folder. Default: ./eventsieve-data.")]


def _dialect(delimiter: str | None, decimal: str | None, header: bool | None) -> dict[str, Any]:
    return {"delimiter": delimiter, "decimal": decimal, "header": header}


@app.command()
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


@app.command()
def backup(target: Annotated[Path, Argument(help="A new folder.")], data: Data = None) -> None:
    """Copy a data folder, even while it is in use. To restore it, serve the copy."""
    from ..settings import Settings
    from ..store.backup import back_up

    back_up(Settings.of(data=data).data, target)


@app.command("filter")
def filter_(
    menu: MenuFile,
    files: Files,
    out: Out = None,
    errors: Annotated[Path | None, Option(help="The file for undecided events. Default: beside the output.")] = None,
    model: Models = None,
    rate: InputRate = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
) -> None:
    """Run a menu on files and write the kept events, with no service."""
    from . import offline

    offline.filter_files(
        offline.load_trigger(menu, model or [], _dialect(delimiter, decimal, header)), files, out, errors, rate
    )


@app.command()
def activate(trigger: TriggerName, menu: MenuFile, url: Url = None, token: Token = None) -> None:
    """Give a trigger on the service its menu."""
    from . import remote

    remote.show(remote.Client(url, token).activate(trigger, menu))


@app.command()
def send(
    trigger: TriggerName,
    files: Files,
    rate: InputRate = None,
    restart: Annotated[
        bool, Option("--restart", help="Send all again, even what an interrupted run had sent.")
    ] = False,
    key: Annotated[str | None, Option(help="Runs with the same key and files store them once.")] = None,
    patience: Annotated[float | None, Option(min=0, help="Seconds to keep retrying. Default: 120.")] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Send files to a trigger on the service. If it is interrupted, run it again, and it goes on."""
    from . import remote

    client, dialect = remote.Client(url, token, patience=patience), _dialect(delimiter, decimal, header)
    remote.send(client, trigger, files, input_rate=rate, key=key, resume=not restart, **dialect)


@app.command()
def tail(
    trigger: TriggerName,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing events as they are stored.")] = False,
    after: Annotated[int | None, Option(min=0, help="Start after this sieve_seq.")] = None,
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
def check(
    menu: MenuFile,
    sample: Annotated[Path | None, Argument(exists=True, dir_okay=False, help="Events to try it on.")] = None,
    model: Models = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
) -> None:
    """Validate a menu, with no service."""
    from . import studies

    studies.check(menu, sample, model or [], _dialect(delimiter, decimal, header))


@app.command()
def backtest(
    menu: MenuFile,
    files: Annotated[list[Path] | None, Argument(exists=True, dir_okay=False, help="The sample.")] = None,
    trigger: Annotated[str | None, Option(help="Use this trigger's stored zero-bias sample instead of files.")] = None,
    against: Annotated[Path | None, Option(exists=True, help="With files: a menu to compare with.")] = None,
    path: Annotated[str | None, Option(help="Take the sample from the events that this path kept.")] = None,
    rate: InputRate = None,
    model: Models = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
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
        dialect = _dialect(delimiter, decimal, header)
        report = studies.backtest_files(menu, files or [], against, path, rate, model or [], dialect)
    studies.show_backtest(report, as_json)


@app.command()
def explain(
    menu: Annotated[str, Argument(help="A menu's file, or the name of a trigger on the service.")],
    file: Annotated[Path, Argument(exists=True, dir_okay=False)],
    row: Annotated[int, Option(min=0, help="The event's row in the file, from 0.")] = 0,
    model: Models = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    header: Header = None,
    url: Url = None,
    token: Token = None,
) -> None:
    """Say why one event is kept or not."""
    from . import studies

    studies.explain(menu, file, row, model or [], _dialect(delimiter, decimal, header), url, token)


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


app.add_typer(model_commands.app)
app.add_typer(monitor_commands.app)
app.add_typer(cluster_commands.app)


def main() -> None:
    from ...events.errors import SieveError

    try:
        app(prog_name="eventsieve")
    except (SieveError, OSError) as error:
        print(f"eventsieve: {error}", file=sys.stderr)
        sys.exit(1)


if __name__ == "__main__":
    main()
