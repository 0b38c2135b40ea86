"""The menu as a user writes it."""

import contextlib
import difflib
import json
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path as FilePath
from typing import Annotated, Any, Literal, NamedTuple, Self

import pyarrow as pa
import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ...events.errors import Invalid, TooLarge, Unreadable, from_validation, listing
from ...events.expressions.times import seconds_in

MAX_BYTES = 1 << 20
#: Text with one of these endings is the name of a menu's file.
SUFFIXES = (".yaml", ".yml", ".json")


def _identifier(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("the name must be letters, digits and underscores, such as fast_jets")
    return name


def _type_name(name: str) -> str:
    try:
        pa.type_for_alias(name)
    except ValueError:
        raise ValueError("the type must be an Arrow type's name, such as int64, float32, string or bool") from None
    return name


Identifier = Annotated[str, StringConstraints(max_length=64), AfterValidator(_identifier)]
Expression = Annotated[str, BeforeValidator(lambda x: str(x) if isinstance(x, int | float) else x)]
PathName = Annotated[str, StringConstraints(min_length=1, max_length=128)]


class Rate(NamedTuple):
    """So many events in so many seconds, or as a share, so many in a hundred."""

    events: float
    period: float
    is_share: bool

    @classmethod
    def of(cls, text: str) -> "Rate":
        match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d{1,15})?)\s*(?:%|/(.+))\s*", text)
        if not match or not 0 < float(match[1]) <= (100 if match[2] is None else math.inf):
            raise ValueError("write a rate such as 100/s or 50/d, or a share such as 0.1%")
        return cls(float(match[1]), 100 if match[2] is None else seconds_in(match[2]), match[2] is None)

    @property
    def per_unit(self) -> float:
        return self.events / self.period


def _budget(text: str) -> str:
    Rate.of(text)
    return text


def _duration(text: str) -> str:
    seconds_in(text)
    return text


class OncePer(BaseModel):
    """A cooldown: one event for each entity in a while."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    key: Expression = Field(description="The column, or expression, that names the entity.")
    within: Annotated[str, AfterValidator(_duration)] = Field(description="How long it cools, such as 12h.")
    capacity: int = Field(1_000_000, ge=1, le=100_000_000, description="The most entities remembered.")

    @property
    def seconds(self) -> float:
        return seconds_in(self.within)


class Path(BaseModel):
    """One reason to keep an event."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    when: Expression = Field("true", description="The condition that an event must pass.")
    rank: Expression | None = Field(None, description="What makes an event better; the highest are kept.")
    keep: Annotated[str, AfterValidator(_budget)] | None = Field(None, description="With rank: 100/s, 50/d or 0.1%.")
    once_per: OncePer | None = None
    prescale: int = Field(1, ge=1, le=10**15, description="Keep one in this many of the events that pass.")
    unknown: Literal["error", "reject"] = Field("error", description="What becomes of an event that it cannot decide.")
    max_rate: Annotated[str, AfterValidator(_budget)] | None = Field(None, description="A cap, such as 100/s.")
    shadow: bool = Field(False, description="Count what it would keep, and keep nothing.")
    enabled: bool = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.rank is None) != (self.keep is None):
            raise ValueError("rank and keep go together, as in {rank: m.score, keep: 100/s}")
        if self.max_rate and Rate.of(self.max_rate).is_share:
            raise ValueError("max_rate takes a rate, such as 100/s; for a share, use prescale")
        return self


class Menu(BaseModel):
    """What a trigger keeps."""

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)

    id: Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)] = Field(
        [], description="The columns that identify an event. Prescales then choose by them."
    )
    time: Expression | None = Field(None, description="When each event happened, for budgets and cooldowns.")
    weight: str | None = Field(None, description="The column with each event's incoming weight.")
    seed: int = Field(0, description="Changes which events prescales choose.")
    types: dict[str, Annotated[str, AfterValidator(_type_name)]] = Field(
        {}, alias="schema", description="The types of columns that arrive as CSV or JSON."
    )
    models: dict[Identifier, str] = Field(
        {}, max_length=64, description="For each alias, a model: name or name@version."
    )
    define: dict[Identifier, Expression] = Field({}, max_length=1024, description="Named expressions.")
    store: list[Identifier] = Field([], description="Definitions to store with each kept event, as sieve_<name>.")
    paths: dict[PathName, Annotated[Path, BeforeValidator(lambda x: {} if x in (None, "") else x)]] = Field(
        min_length=1, max_length=1024
    )

    def zero_bias_path(self) -> str | None:
        """The path that keeps the most events whatever they hold."""
        blind = {
            name: path.prescale
            for name, path in self.paths.items()
            if path.enabled and path.when.strip().lower() == "true" and not (path.rank or path.once_per or path.shadow)
        }
        return min(blind, key=blind.__getitem__, default=None)

    def document(self) -> dict[str, Any]:
        """The menu as plain data, without the settings that are at their defaults."""
        return self.model_dump(exclude_defaults=True)


#: A menu as a mapping, as YAML or JSON text, or as the path of a file.
MenuSource = Menu | Mapping[str, Any] | str | bytes | os.PathLike[str]


def load_menu(source: MenuSource) -> Menu:
    if isinstance(source, os.PathLike) or (isinstance(source, str) and source.endswith(SUFFIXES)):
        source = FilePath(source).read_bytes()
    data = _parse(source) if isinstance(source, str | bytes) else source
    if not isinstance(data, Menu | Mapping):
        hint = "; curl sends a file's contents only after an @" * (isinstance(data, str) and data.endswith(SUFFIXES))
        raise Invalid("a menu is a mapping with `paths`, such as: paths: {high: {when: energy > 100}}" + hint)
    if isinstance(data, Mapping) and "name" in data and "menu" in data:  # As the service gives an active menu.
        data = {key: value for key, value in data.items() if key not in ("name", "menu")}
    try:
        return Menu.model_validate(data)
    except ValidationError as error:
        raise Invalid(f"{from_validation('menu', error)}{_suggestion(error)}") from None


def _suggestion(error: ValidationError) -> str:
    """The key that is nearest to the first unknown one, or else all that may stand there."""
    for fault in error.errors():
        if fault["type"] == "extra_forbidden":
            place = fault["loc"]
            level = Menu if len(place) == 1 else OncePer if len(place) > 3 else Path
            keys = [field.alias or name for name, field in level.model_fields.items()]
            near = difflib.get_close_matches(str(place[-1]).lower(), keys, n=1)
            return f'; did you mean "{near[0]}"?' if near else f"; the keys there are {listing(keys)}"
    return ""


def _without_repeats(pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise Invalid(f'menu: "{key}" is given twice in one place; the second would hide the first')
        mapping[key] = value
    return mapping


class _Loader(yaml.BaseLoader):
    """Reads every scalar as a string, so that a path named `no` or a column named `007` keeps its name."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats(self.construct_pairs(node, deep))


def _parse(text: str | bytes) -> Any:
    if len(text) > MAX_BYTES:
        raise TooLarge(f"the menu is larger than {MAX_BYTES:,} bytes; is it a file of events?")
    try:
        with contextlib.suppress(json.JSONDecodeError):  # JSON may be indented with tabs, and YAML may not.
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(text, _Loader)
    except Invalid:
        raise
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        hint = "; curl -d drops line breaks, so use --data-binary" * (isinstance(text, bytes) and b"\n" not in text)
        raise Unreadable(f"the menu is neither YAML nor JSON: {' '.join(str(error).split()):.300}{hint}") from None
