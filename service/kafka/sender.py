"""Sending events to a trigger's topic, each exactly once."""

import contextlib
import itertools
import random
import secrets
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...events.arrow.batch import Batch
from ...events.errors import SieveError
from ...events.formats.hints import Hints
from ...filters.trigger import checked_rate
from ..errors import Unavailable
from ..inputs import dump_hints
from ..names import check_name
from ..pieces import pieces
from . import control, topics
from .broker import Broker, Topic
from .messages import INPUT_RATE, SPREAD, split
from .notes import SendingRules
from .partitioning import partitions_of
from .writing import Outgoing, TransactionalSender, TransactionSize, bytes_of

#: With this many events for each partition, dividing them by key is about even.
_BULK = 100
#: Seconds for which a destination is trusted.
_FRESH = 5
_NO_RULES = SendingRules(columns=dump_hints(Hints()), needs_input_rate=False, timed=False, key=None)


class _Destination(NamedTuple):
    topic: Topic
    limit: int
    rules: SendingRules


class Sender:
    def __init__(self, address: str) -> None:
        self._broker = Broker(address)
        #: Those that are not in use. Making a producer takes longer than most sends.
        self._idle: dict[Topic, TransactionalSender | None] = {}
        #: By trigger, with the time at which each was asked for.
        self._destinations: dict[str, tuple[float, _Destination]] = {}
        self._size = TransactionSize(1 << 24)
        self._turn = itertools.count(random.randrange(1 << 16))

    def _destination(self, name: str) -> _Destination:
        asked, known = self._destinations.get(name, (0, None))
        if known is None or time.monotonic() - asked > _FRESH:
            try:
                known = self._ask(name)
            except Unavailable:  # What is known will do while a transaction waits for the broker.
                if known is None:
                    raise
            self._destinations[name] = time.monotonic(), known
        return known

    def _ask(self, name: str) -> _Destination:
        check_name(name)
        with self._broker.explained():
            topic = topics.of_input(self._broker, name)
            note = control.latest(self._broker, control.RULES).get(name)
            rules = SendingRules.load(note) if note else _NO_RULES
            return _Destination(topic, topics.message_limit(self._broker, topic), rules)

    def inputs(self, name: str) -> dict[str, Any]:
        """As the service's route of that name."""
        return self._destination(name).rules.model_dump() | {"created": f"{self._broker.servers}/{self._broker.prefix}"}

    def topic_id(self, name: str) -> str:
        """Ask for the present id of a trigger's topic. Call it before a send that may be resumed."""
        known = self._destination(name).topic
        with self._broker.explained():
            if self._broker.find(name) != known:
                self._destinations.pop(name, None)
        return self._destination(name).topic.id

    def send(self, name: str, batches: Iterator[Batch], input_rate: float | None, run: str | None) -> Iterator[int]:
        """Yields the events that it skips, as an earlier call of the same `run` sent them; then each transaction's."""
        checked_rate(input_rate)
        topic, limit, _ = self._destination(name)
        group = f"{self._broker.prefix}.send.{name}.{run or secrets.token_hex(8)}"
        with self._broker.explained(), contextlib.ExitStack() as stack:
            if run:
                consumer = stack.enter_context(contextlib.closing(self._broker.consumer(group)))
                sender = TransactionalSender(self._broker, group, topic, limit, consumer)
            else:
                sender = self._idle.pop(topic, None) or TransactionalSender(self._broker, group, topic, limit)
            skipped = sender.sent if run else 0
            yield skipped
            for messages, events in self._transactions(name, batches, skipped, input_rate):
                sender.commit(messages, events)
                self._size.add(messages)
                yield events
            if not run:
                self._idle[topic] = sender

    def _transactions(
        self, name: str, batches: Iterator[Batch], skipped: int, input_rate: float | None
    ) -> Iterator[tuple[list[Outgoing], int]]:
        messages: list[Outgoing] = []
        events = 0
        slices = (part for batch in batches for part in batch.slices() if part.rows)
        for piece in pieces(slices, skipped, lambda _: self._size.bytes):
            messages += self._messages(self._destination(name), piece, input_rate)
            events += piece.rows
            if bytes_of(messages) >= 0.9 * self._size.bytes:  # A piece may fall a little short of its size.
                yield messages, events
                messages = []
                events = 0
        if messages:
            yield messages, events

    def _messages(self, destination: _Destination, batch: Batch, input_rate: float | None) -> Iterator[Outgoing]:
        topic, limit, rules = destination
        if rules.key is None and not (rules.timed or input_rate):
            for value in split(batch, limit):
                yield Outgoing(topic.name, value, None, next(self._turn) % topic.partitions)
            return
        numbers = np.arange(batch.rows) + next(self._turn)
        if rules.key is not None:
            with contextlib.suppress(SieveError):  # Without its key, a batch will be set aside wherever it goes.
                numbers = partitions_of(batch, rules.key, topic.partitions)
        numbers %= topic.partitions
        bulk = batch.rows >= _BULK * topic.partitions
        for number in np.unique(numbers).tolist():
            part = batch.take(np.flatnonzero(numbers == number))
            share = part.rows / batch.rows if bulk or rules.key == "" else 1 / topic.partitions
            headers = {INPUT_RATE: repr(input_rate * share)} if input_rate else {}
            if rules.key is None or (rules.key and bulk):
                headers[SPREAD] = str(topic.partitions)
            yield from (Outgoing(topic.name, value, None, number, headers) for value in split(part, limit))
