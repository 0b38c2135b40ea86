"""The arguments and options that commands share."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypedDict

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from ..client.client import Client
    from ..client.documents import Documents


def events_a_second(text: str) -> float:
    from ...filters.menu.schema import Rate

    try:
        return Rate.of(text).per_unit if "/" in text else float(text)
    except ValueError:
        raise BadParameter("write events a second, such as 1000, or a rate such as 20000/d") from None


def listening_port(text: str) -> int | None:
    """None for a value that the settings ignore."""
    from ..settings import Settings

    settings = Settings.of(port=text)
    return settings.port if "port" in settings.model_fields_set else None


Files = Annotated[list[Path], Argument(exists=True, dir_okay=False, help="Arrow, Parquet, CSV or JSON files.")]
MenuFile = Annotated[Path, Argument(exists=True, dir_okay=False, help="A menu, as YAML or JSON.")]
Out = Annotated[
    Path | None, Option("--out", "-o", help="The file to write; its ending gives the format. Default: print.")
]
Models = Annotated[list[str] | None, Option(help="NAME=FILE; repeat it. Default: NAME.sieve beside the menu.")]
InputRate = Annotated[
    float | None,
    Option(
        "--rate",
        parser=events_a_second,
        metavar="RATE",
        help="The input rate that the events stand for, if the menu has no time: 1000 (a second) or 20000/d.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]
TriggerName = Annotated[str, Argument(help="The trigger's name.")]
Token = Annotated[str | None, Option(envvar="EVENTSIEVE_TOKEN", help="The service's bearer token.")]


class Text(TypedDict):
    """How text files are laid out."""

    delimiter: Annotated[str | None, Option(help='What separates the cells of text files, such as ";" or "tab".')]
    decimal: Annotated[str | None, Option(help='The decimal mark of text files: "." or ",".')]
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether text files name their columns; if not, c0, c1, ...")
    ]


@dataclass
class Service(ExitStack):
    """Where the service is. On exit it closes its clients."""

    url: Annotated[str | None, Option(envvar="EVENTSIEVE_URL", help="The service. Default: http://127.0.0.1:8000.")]
    token: Token

    def __post_init__(self) -> None:
        super().__init__()

    def client(self, patience: float | None = None) -> "Client":
        from ..client.client import Client

        return self.enter_context(Client(self.url, self.token, patience=patience))

    def documents(self) -> "Documents":
        """A client that starts sooner, and carries no events."""
        from ..client.documents import Documents

        return self.enter_context(Documents(self.url, self.token))
