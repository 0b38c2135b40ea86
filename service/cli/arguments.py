"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[Path], Argument(exists=True, dir_okay=False, help="Arrow, Parquet, CSV or JSON files.")]
MenuFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="A menu, as YAML or JSON.")]
Out = Annotated[
    Path | None, Option("--out", "-o", help="The file to write; its ending gives the format. Default: print.")
]
Models = Annotated[list[str] | None, Option(help="NAME=FILE; repeat it. Default: NAME.sieve beside the menu.")]
InputRate = Annotated[
    float | None, Option("--rate", help="The events a second that the files stand for, if the menu has no time.")
]
Delimiter = Annotated[str | None, Option(help='What separates the cells of text files, such as ";" or "tab".')]
Decimal = Annotated[str | None, Option(help='The decimal mark of text files: "." or ",".')]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether text files name their columns; if not, c0, c1, ...")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
TriggerName = Annotated[str, Argument(help="The trigger's name.")]
Url = Annotated[str | None, Option(envvar="EVENTSIEVE_URL", help="The service. Default: http://127.0.0.1:8000.")]
Token = Annotated[str | None, Option(envvar="EVENTSIEVE_TOKEN", help="The service's bearer token.")]
