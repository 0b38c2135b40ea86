"""What messages hold: events as whole Arrow streams, and notes as JSON with a format version."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ...events.arrow.batch import END_OF_STREAM, Batch
from ...events.errors import TooLarge, Unreadable, from_validation
from ...events.kernels.jit import Array
from ...filters.accounting.counts import Scheme
from .writing import Outgoing

#: Events are split into messages below Kafka's default limit, whatever the topic allows.
USUAL_BYTES = 900_000
#: Headers: the events a second that a message's partition stands for, and among how many events are dealt evenly.
INPUT_RATE, DEALT = "sieve-input-rate", "sieve-dealt"


def split(batch: Batch, limit: int) -> Iterator[bytes]:
    """Arrow streams that hold a batch, in order. Only that of a lone event may be unusually large."""
    size, usual = (
        len(batch.layout.message) + len(records := batch.message()) + len(END_OF_STREAM),
        min(USUAL_BYTES, limit),
    )
    if size <= (limit if batch.rows == 1 else usual):
        yield b"".join([batch.layout.message, records, END_OF_STREAM])
    elif batch.rows == 1:
        raise TooLarge(f"one event takes {size:,} bytes, and the topic's max.message.bytes leaves room for {limit:,}")
    else:
        del records
        for rows in np.array_split(np.arange(batch.rows), min(max(size * 21 // (20 * usual) + 1, 2), batch.rows)):
            yield from split(batch.take(rows), limit)


def streams(batches: list[Batch], limit: int) -> Iterator[bytes]:
    """Like `split`, with neighbours of one layout in the same stream as far as they fit."""
    room = min(USUAL_BYTES, limit) - len(END_OF_STREAM)
    for layout, run in itertools.groupby(batches, lambda batch: batch.layout):
        parts: list[bytes | memoryview] = []
        size = len(layout.message)
        for batch in run:
            records = batch.message()
            if parts and size + len(records) > room:
                yield b"".join([layout.message, *parts, END_OF_STREAM])
                parts, size = [], len(layout.message)
            if size + len(records) > room:
                yield from split(batch, limit)
            else:
                parts.append(records)
                size += len(records)
        if parts:
            yield b"".join([layout.message, *parts, END_OF_STREAM])


def letters(topic: str, message: Any, reason: str, limit: int) -> Iterator[Outgoing]:
    """For a dead-letter topic: a message's value, in parts if it is large, with its source and what is wrong."""
    value, size = message.value(), min(limit, USUAL_BYTES)
    parts = [value[at : at + size] for at in range(0, len(value), size)] if value else [value]
    facts = {
        "sieve-error": reason[:1000],
        "sieve-source": f"{message.topic()}/{message.partition()}/{message.offset()}",
    }
    for number, part in enumerate(parts, 1):
        yield Outgoing(topic, part, headers=facts | {"sieve-part": f"{number}/{len(parts)}"})


class _Memory:
    def __init__(self, value: bytes) -> None:
        interface = np.frombuffer(value, np.uint8).__array_interface__
        self.value, self.__array_interface__ = value, interface | {"data": (interface["data"][0], False)}


def as_memory(value: bytes) -> Array:
    """A message's bytes, without a copy. They pass for writable, or each kernel that reads them would compile again."""
    return np.asarray(_Memory(value))


class NewerFormat(Unreadable):
    """A note that a later release can read."""


class Note(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format: Literal[1] = 1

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


class Stretch(BaseModel):
    """Where a model file is in the models topic."""

    sha256: str
    offset: int
    messages: int = Field(ge=1)


class Activation(Note):
    """A trigger's menu."""

    menu: str
    document: dict[str, Any]
    #: By reference.
    models: dict[str, Stretch]


class Intake(Note):
    """What a sender must know of a trigger."""

    columns: dict[str, Any]
    needs_input_rate: bool
    #: Whether every partition must get a part of every batch, as budgets go by time.
    timed: bool
    #: The key of the cooldowns, if they share one column; "" if they have other keys.
    key: str | None


class Tally(Note):
    """The counts of one transaction."""

    menu: str
    paths: list[str]
    flow: int = Field(ge=0)
    #: The places in the count vector that are not zero, and their counts.
    counts: dict[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=0, lt=2**63)]]
    thresholds: dict[str, float | None]
    dead_letters: int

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

    format: Literal[1, 2] = 2  # type: ignore[assignment]
    offset: int
    state: str


class Curve(BaseModel):
    """The best ranks of a partition, descending, with the share of a budget that each would take."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    ranks: list[float]
    shares: list[float]
    #: If the partition has gone quiet, the time on the budget's clock from which this fades.
    until: float


class Demand(BaseModel):
    """What one partition asks of the budgets."""

    offset: int
    #: Whether its worker has read any of it, or found its end.
    started: bool
    #: Events judged in a second.
    hz: float
    #: By the budget's key; None while it is too early to say.
    budgets: dict[str, Curve | None]


class Heartbeat(Note):
    worker: str
    #: The input that it reads.
    topic: str
    menu: str | None
    #: Why it is not ready.
    fault: str | None
    gone: bool = False
    partitions: dict[int, Demand]
