"""The bodies of requests and answers, for the OpenAPI document."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...events.formats import Format
from ...filters.menu import Menu
from . import problems


class Problem(BaseModel):
    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, and how to mend it.")


class Card(BaseModel):
    """A model version. The other keys are the options it was trained with and its validation figures."""

    model_config = ConfigDict(extra="allow")

    name: str
    version: int
    created: datetime
    kind: str
    features: list[str]


class ModelSummary(BaseModel):
    name: str
    kind: str
    version: int = Field(description="The newest.")
    versions: list[int]


class Job(BaseModel):
    id: str
    status: Literal["queued", "running", "done", "failed"]
    model: Card | None
    error: Problem | None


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


class PathRates(BaseModel):
    passed: int = Field(description="Passed the condition, before the prescale.")
    kept: int
    pure: int = Field(description="Kept by this path alone.")
    unknown: int = Field(description="Left undecided.")
    kept_hz: float
    suppressed: int = Field(0, description="Held back by the cooldown.")
    evicted: int = Field(0, description="Entities that a full cooldown forgot early.")
    would_keep: int = Field(0, description="A shadow path would have kept them.")
    would_add: int = Field(0, description="Of those, the ones that no other path kept.")
    threshold: float | None = Field(None, description="The rank that an event now needs.")


class Rates(BaseModel):
    seen: int
    kept: int
    errors: int
    reduction: float | None = Field(description="Events seen for each one kept; null while none is kept.")
    paths: dict[str, PathRates]
    seconds: float = Field(description="The time that the counts cover.")
    seen_hz: float
    kept_hz: float
    menu: str | None


class Thresholds(BaseModel):
    time: datetime
    thresholds: dict[str, float | None]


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


def request(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def refusals() -> dict[int | str, dict[str, Any]]:
    content = {problems.MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {
        "4XX": {"description": "Refused; nothing changed.", "content": content},
        "5XX": {"description": "Failed; nothing changed, and a retry may work.", "content": content},
    }
