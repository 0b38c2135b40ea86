"""Sending events to a trigger's topic, each exactly once."""

import contextlib
import itertools
import random
import secrets
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...events.errors import SieveError
from ...events.formats.hints import Hints
from ...filters.evaluation.ids import id_keys
from ...filters.trigger import checked_rate
from ..errors import Unavailable
from ..inputs import dump_hints
from ..names import check_name
from . import topics
from .broker import Broker
from .control import latest
from .messages import DEALT, INPUT_RATE, Intake, split
from .writing import Line, Outgoing

_TRANSACTION_BYTES = 1 << 24
#: With this many events for each partition, dealing by key is about even.
_BULK = 100
#: Seconds for which a trigger's facts are trusted.
_FRESH = 5
_UNKNOWN = Intake(columns=dump_hints(Hints()), needs_input_rate=False, timed=False, key=None)


class Sender:
    def __init__(self, address: str) -> None:
        self._broker = Broker(address)
        #: By trigger, one that is sound and not in use. Making a producer takes longer than most sends.
        self._idle: dict[str, Line | None] = {}
        self._facts: dict[str, tuple[float, topics.Topic, int, Intake]] = {}
        self._turn = itertools.count(random.randrange(1 << 16))

    def _about(self, name: str) -> tuple[topics.Topic, int, Intake]:
        if name not in self._facts or time.monotonic() > self._facts[name][0]:
            check_name(name)
            try:
                facts = self._ask(name)
            except Unavailable:  # What is known will do while a transaction waits for the broker.
                if name not in self._facts:
                    raise
                facts = self._facts[name][1:]
            self._facts[name] = time.monotonic() + _FRESH, *facts
        return self._facts[name][1:]

    def _ask(self, name: str) -> tuple[topics.Topic, int, Intake]:
        with self._broker.explained():
            topic, note = topics.of_input(self._broker, name), latest(self._broker, "intake").get(name)
            return topic, topics.message_limit(self._broker, topic), Intake.load(note) if note else _UNKNOWN

    def inputs(self, name: str) -> dict[str, Any]:
        """As the service's route of that name."""
        return self._about(name)[2].model_dump() | {"created": f"{self._broker.servers}/{self._broker.prefix}"}

    def send(self, name: str, batches: Iterator[Batch], input_rate: float | None, run: str | None) -> Iterator[int]:
        """Yields the events that it skips, as an earlier call of the same `run` sent them; then each transaction's."""
        checked_rate(input_rate)
        (topic, limit, _), group = self._about(name), f"{self._broker.prefix}.send.{name}.{run or secrets.token_hex(8)}"
        with self._broker.explained(), contextlib.ExitStack() as stack:
            if run:
                marker = stack.enter_context(contextlib.closing(self._broker.consumer(group)))
                line = Line(self._broker, group, topic.name, limit, marker)
            else:
                line = self._idle.pop(name, None) or Line(self._broker, group, topic.name, limit)
            yield (skipped := line.done if run else 0)
            for messages, events in self._transactions(name, _after(batches, skipped), input_rate):
                line.commit(messages, events)
                yield events
            if not run:
                self._idle[name] = line

    def _transactions(
        self, name: str, batches: Iterator[Batch], input_rate: float | None
    ) -> Iterator[tuple[list[Outgoing], int]]:
        messages: list[Outgoing] = []
        size = events = 0
        for batch in (part for whole in batches for part in whole.slices() if part.rows):
            topic, limit, intake = self._about(name)
            bulk = batch.rows >= _BULK * topic.partitions
            for number, part in _dealt(batch, topic.partitions, intake, bool(input_rate), next(self._turn)):
                share = part.rows / batch.rows if bulk or intake.key == "" else 1 / topic.partitions
                headers = {INPUT_RATE: repr(input_rate * share)} if input_rate else {}
                if number is not None and (intake.key is None or (intake.key and bulk)):
                    headers[DEALT] = str(topic.partitions)
                for value in split(part, limit):
                    partition = next(self._turn) % topic.partitions if number is None else number
                    messages.append(Outgoing(topic.name, value, None, partition, headers))
                    size += len(value)
            events += batch.rows
            if size >= _TRANSACTION_BYTES:
                yield messages, events
                messages, size, events = [], 0, 0
        if messages:
            yield messages, events


def _after(batches: Iterator[Batch], skipped: int) -> Iterator[Batch]:
    for batch in batches:
        if skipped < batch.rows:
            yield batch.take(np.arange(skipped, batch.rows)) if skipped else batch
        skipped = max(skipped - batch.rows, 0)


def _dealt(
    batch: Batch, partitions: int, intake: Intake, has_rate: bool, turn: int
) -> Iterator[tuple[int | None, Batch]]:
    """The parts of a batch with their partitions; None where any will do."""
    if intake.key == "":  # No way of dividing the events keeps every cooldown's entities together.
        yield 0, batch
    elif intake.key is None and not (intake.timed or has_rate):
        yield None, batch
    else:
        numbers = np.arange(turn, turn + batch.rows)
        with contextlib.suppress(SieveError):  # Without its key, a batch will be set aside wherever it goes.
            numbers = id_keys(batch, [intake.key]) if intake.key else numbers
        numbers = numbers % partitions
        yield from ((int(number), batch.take(np.flatnonzero(numbers == number))) for number in np.unique(numbers))
