"""The bodies of requests and answers, for the OpenAPI document."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...events.formats.registry import Format
from ...filters.menu.schema import Menu
from . import problems


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, and how to mend it.")


class ActiveMenu(Menu):
    """A trigger's menu, with each model pinned to a version."""

    name: str
    menu: str = Field(description="The hash that its kept events carry as sieve_menu.")


class Summary(BaseModel):
    seen: int
    kept: int
    errors: int
    paths: dict[str, int] = Field(description="The events that each path kept.")
    menu: str


class Columns(BaseModel):
    """How the columns of a text file are read."""

    needed: list[str]
    numbers: list[str]
    texts: list[str]
    ids: list[str]
    named: list[str] = Field(description="Asked for by name, though of any type and perhaps absent.")
    declared: dict[str, str]


class TriggerInputs(BaseModel):
    created: datetime
    needs_input_rate: bool = Field(description="Whether files need a Sieve-Input-Rate, as the menu has no time.")
    columns: Columns


class ModelInputs(BaseModel):
    model: str = Field(description="name@version")
    columns: Columns


class PastMenu(BaseModel):
    version: int
    time: datetime
    menu: str | None = Field(description="Its hash; null where the trigger was deleted.")
    document: Menu | None


class Replayed(BaseModel):
    replayed: int
    kept: int = Field(description="Stored now, and not before.")
    errors: int = Field(description="Still undecided, and back in the error stream.")
    paths: dict[str, int]
    menu: str


class Status(BaseModel):
    status: Literal["ok"] = "ok"


BINARY: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}
TABLES: dict[str, Any] = {form.value: BINARY for form in Format}
_EVENTS = {"type": "array", "items": {"type": "object"}}
TABLES_IN = TABLES | {Format.JSON.value: {"schema": {"anyOf": [{"type": "object"}, _EVENTS]}}}
TABLES_OUT = TABLES | {Format.JSON.value: {"schema": _EVENTS}}
_MENU = {"schema": {"$ref": "#/components/schemas/Menu"}}
MENUS = {"application/yaml": _MENU, "application/json": _MENU}


def _counting_headers(descriptions: dict[str, str]) -> dict[str, Any]:
    return {name: {"description": text, "schema": {"type": "integer"}} for name, text in descriptions.items()}


Responses = dict[int | str, dict[str, Any]]
_COUNTS = {
    "Sieve-Seen": "With a table: the events of the request.",
    "Sieve-Kept": "With a table: the events in it.",
    "Sieve-Errors": "With a table: the events that some path could not decide. They are in the error stream.",
}
_OTHER_THAN_JSON = {name: content for name, content in TABLES.items() if name != Format.JSON.value}
KEPT_EVENTS: Responses = {200: {"content": _OTHER_THAN_JSON, "headers": _counting_headers(_COUNTS)}}
PAGE: Responses = {200: {"content": TABLES_OUT, "headers": _counting_headers({"Sieve-Cursor": "The next `after`."})}}


def body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def refusals() -> Responses:
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        "4XX": {"description": "Refused; nothing changed.", "content": content},
        "5XX": {"description": "Failed; nothing changed, and a retry may work.", "content": content},
    }
