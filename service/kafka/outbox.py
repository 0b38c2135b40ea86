"""What a worker has judged and not yet committed, and the messages that it becomes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...events.errors import SieveError
from ...filters.accounting.counts import Counts
from ...filters.result import Result
from ...filters.trigger import Trigger
from ..logs import log
from . import topics
from .messages import Tally, letters, split, streams
from .partition import Partition
from .topics import Topic
from .writing import Outgoing

#: Seconds between transactions, and with a backlog, which each one holds up; and the bytes that bring one on.
_SECONDS, _BUSY_SECONDS, _BYTES = 0.2, 1, 1 << 25


class Outbox:
    """For one menu. Nothing is sent before it is emptied, so a transaction is open only briefly."""

    def __init__(self, trigger: Trigger, outputs: dict[str, Topic], limit: int) -> None:
        self.trigger, self._outputs, self.limit = trigger, outputs, limit
        self._clear()

    def _clear(self) -> None:
        #: By topic and input partition.
        self._events: defaultdict[tuple[str, int], list[Batch]] = defaultdict(list)
        self._counts = Counts(self.trigger.program.scheme)
        self._dead: list[tuple[Any, str]] = []
        self._held = 0
        self._since = time.monotonic()

    def is_due(self, busy: bool) -> bool:
        return self._held >= _BYTES or time.monotonic() - self._since >= (_BUSY_SECONDS if busy else _SECONDS)

    def check(self, result: Result) -> None:
        """Refuse a result with an event that would fit no message."""
        for _, events in _outputs(result):
            if len(events.layout.message) + len(events.message()) > self.limit // 2:
                list(split(events, self.limit))

    def add(self, number: int, result: Result) -> None:
        for role, events in _outputs(result):
            self._events[role, number].append(events)
            self._held += len(events.layout.message) + len(events.message())
        self._counts += result.total

    def set_aside(self, message: Any, error: SieveError) -> None:
        self._dead.append((message, str(error)))
        self._held += len(message)

    def empty(self, moved: list[Partition]) -> list[Outgoing]:
        """The messages of a transaction that moves some partitions on. From here on they count as saved."""
        messages = list(self._messages(moved))
        if self._dead:
            dead, (_, reason) = self._outputs[topics.DEAD].name, self._dead[0]
            log.warning("%d messages went to %s, the first as: %.1000s", len(self._dead), dead, reason)
        self._clear()
        return messages

    def _messages(self, moved: list[Partition]) -> Iterator[Outgoing]:
        for (role, number), batches in self._events.items():
            for value in streams(batches, self.limit):
                if role == topics.KEPT:
                    self._counts.kept_bytes += len(value)
                yield self._to(role, number, value)
        for message, reason in self._dead:
            yield from letters(self._outputs[topics.DEAD].name, message, reason, self.limit)
        if self._counts.seen_bytes or self._dead:
            yield self._to(topics.COUNTS, 0, self._tally(moved).dump())
        for partition in moved:
            yield from (self._to(topics.STATE, partition.number, value, key) for key, value in partition.records())

    def _to(self, role: str, number: int, value: bytes | None, key: str | None = None) -> Outgoing:
        topic = self._outputs[role]
        return Outgoing(topic.name, value, key, number % topic.partitions)

    def _tally(self, moved: list[Partition]) -> Tally:
        scheme, vector = self._counts.scheme, self._counts.vector
        busiest = max(moved, key=lambda partition: partition.seen)
        return Tally(
            menu=scheme.menu_hash,
            paths=list(scheme.paths),
            flow=scheme.flow,
            counts={int(place): int(vector[place]) for place in np.flatnonzero(vector)},
            thresholds=self.trigger.program.thresholds(busiest.keeper.state),
            dead_letters=len(self._dead),
        )


def _outputs(result: Result) -> list[tuple[str, Batch]]:
    pairs = (((topics.KEPT, outcome.kept), (topics.ERRORS, outcome.errors)) for outcome in result.outcomes)
    return [(role, events) for pair in pairs for role, events in pair if events]
