"""The keys of a menu, and what each may hold."""

import math
import re
from typing import Annotated, Any, Literal, NamedTuple, Self

import pyarrow as pa
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from ...events.expressions.durations import seconds_in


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

    description: str = Field("", max_length=2000, description="What the path is for. It changes no verdict.")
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

    id: Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str) else x or [])] = Field(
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
    paths: dict[PathName, Annotated[Path, BeforeValidator(lambda x: {} if x is None else x)]] = Field(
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
