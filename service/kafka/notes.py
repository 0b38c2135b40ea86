"""The messages that hold JSON. They share one format version: 2 is written, and 1 is still read."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ...events.errors import Unreadable, from_validation
from ...filters.accounting.counts import Scheme


class NewerFormat(Unreadable):
    """A note that a later release can read."""


class Note(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format: Literal[1, 2] = 2

    def dump(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def load(cls, value: bytes | None) -> Self:
        try:
            return cls.model_validate_json(value or b"")
        except ValidationError as error:
            if any(each["loc"] == ("format",) and isinstance(each["input"], int) for each in error.errors()):
                raise NewerFormat("a newer eventsieve wrote it; upgrade this one") from None
            raise Unreadable(str(from_validation("a message", error))) from None


class ModelLocation(BaseModel):
    """Where a model file is in the models topic."""

    sha256: str
    offset: int
    messages: int = Field(ge=1)
    #: Unknown in format 1.
    topic_id: str | None = None


class Activation(Note):
    """A trigger's menu."""

    menu: str
    document: dict[str, Any]
    #: By reference.
    models: dict[str, ModelLocation]


class SendingRules(Note):
    """What a sender must know of a trigger."""

    columns: dict[str, Any]
    needs_input_rate: bool
    #: Whether every partition must get a part of every batch, as budgets go by time.
    timed: bool
    #: The key of the cooldowns, if they share one column; "" if they have other keys.
    key: str | None


class Reader(Note):
    """The input topic that a trigger's workers read."""

    topic: str


class Tally(Note):
    """The counts of one transaction."""

    menu: str
    paths: list[str]
    flow: int = Field(ge=0)
    #: The places in the count vector that are not zero, and their counts.
    counts: dict[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=0, lt=2**63)]]
    thresholds: dict[str, float | None]
    dead_letters: int
    #: Kept events whose cooldown's key belongs in another partition.
    misplaced: int = 0

    @property
    def scheme(self) -> Scheme:
        return Scheme(self.menu, tuple(self.paths), self.flow)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if max(self.counts, default=0) >= self.scheme.size:
            raise ValueError("it has more counts than its paths have")
        return self


class Checkpoint(Note):
    """How far an input partition has been judged, and the state there but for the entries of its stages."""

    offset: int
    state: str
    #: Of the input topic; unknown in format 1.
    topic_id: str | None = None
    partitions: int | None = None
    #: After entities have changed partitions: the time until which the cooldowns of the others count here too.
    inherits_until: float | None = None


class RankCurve(BaseModel):
    """The best ranks of a partition, descending, with the share of a budget that each would take."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    ranks: list[float]
    shares: list[float]
    #: If the partition has gone quiet, the time on the budget's clock from which this fades.
    until: float


class PartitionReport(BaseModel):
    """How busy one partition is, and what it asks of the budgets."""

    offset: int
    #: Whether its worker has read any of it, or found its end.
    started: bool
    #: Events judged in a second.
    hz: float
    #: By the budget's key; None while it is too early to say.
    budgets: dict[str, RankCurve | None]


class Heartbeat(Note):
    worker: str
    #: The input that it reads.
    topic: str
    menu: str | None
    #: Why it is not ready.
    fault: str | None
    gone: bool = False
    partitions: dict[int, PartitionReport]
