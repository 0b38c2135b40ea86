"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

from ...events.errors import SieveError
from . import cluster_commands, event_commands, menu_commands, model_commands, monitor_commands, service_commands
from .sections import Sectioned

app = typer.Typer(
    cls=Sectioned, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for _module in (service_commands, model_commands, event_commands, menu_commands, monitor_commands, cluster_commands):
    app.add_typer(_module.section.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"eventsieve {version('eventsieve')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A trigger for high-rate event streams: Arrow batches in, the few events that matter out."""


def main() -> None:
    try:
        app(prog_name="eventsieve")
    except (SieveError, OSError) as error:
        sys.exit(f"eventsieve: {error}")


if __name__ == "__main__":
    main()
