"""What a worker has judged and not yet committed, and the messages that it becomes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...filters.accounting.counts import Counts
from ...filters.result import Result
from ...filters.trigger import Trigger
from ..logs import log
from . import topics
from .messages import dead_letters, source_of, split, streams
from .notes import Tally
from .partition import Partition
from .writing import Outgoing

#: Seconds between transactions; and with a backlog, which each one holds up.
_SECONDS, _BUSY_SECONDS = 0.2, 1


class Outbox:
    """For one menu. Nothing is sent before it is emptied, so a transaction is open only briefly."""

    def __init__(self, trigger: Trigger, outputs: topics.Outputs, limit: int) -> None:
        self._program = trigger.program
        self.outputs = outputs
        self.limit = limit
        self._clear()

    def _clear(self) -> None:
        #: By role and input partition.
        self._events: defaultdict[tuple[str, int], list[Batch]] = defaultdict(list)
        self._counts = Counts(self._program.scheme)
        self._dead: list[tuple[Any, str]] = []
        self._misplaced = 0
        self.bytes = 0
        self._since = time.monotonic()

    def is_due(self, busy: bool, most_bytes: int) -> bool:
        return self.bytes >= most_bytes or time.monotonic() - self._since >= (_BUSY_SECONDS if busy else _SECONDS)

    def check(self, result: Result) -> None:
        """Refuse a result with an event that would fit no message."""
        for _, events in _outputs(result):
            if len(events.layout.message) + len(events.message()) > self.limit // 2:
                list(split(events, self.limit))

    def add(self, number: int, result: Result, misplaced: int) -> None:
        for role, events in _outputs(result):
            self._events[role, number].append(events)
            self.bytes += len(events.layout.message) + len(events.message())
        self._counts += result.total
        self._misplaced += misplaced

    def set_aside(self, message: Any, reason: str) -> None:
        self._dead.append((message, reason))
        self.bytes += len(message)

    def empty(self, moved: list[Partition]) -> list[Outgoing]:
        """The messages of a transaction that moves some partitions on. From here on they count as saved."""
        messages = list(self._messages(moved))
        if self._dead:  # A reason may quote an event's values, so it is only in the dead letter.
            dead = self.outputs[topics.DEAD].name
            log.warning("%d messages went to %s, the first from %s", len(self._dead), dead, source_of(self._dead[0][0]))
        self._clear()
        return messages

    def _messages(self, moved: list[Partition]) -> Iterator[Outgoing]:
        for (role, number), batches in self._events.items():
            topic = self.outputs[role]
            for value in streams(batches, self.limit):
                if role == topics.KEPT:
                    self._counts.kept_bytes += len(value)
                yield Outgoing(topic.name, value, None, number % topic.partitions)
        for message, reason in self._dead:
            yield from dead_letters(self.outputs[topics.DEAD].name, message, reason, self.limit)
        if self._counts.seen_bytes or self._dead:
            yield Outgoing(self.outputs[topics.COUNTS].name, self._tally(moved).dump())
        for partition in moved:
            for key, record in partition.records():
                yield Outgoing(self.outputs[topics.STATE].name, record, key, partition.state_partition)

    def _tally(self, moved: list[Partition]) -> Tally:
        scheme = self._counts.scheme
        vector = self._counts.vector
        busiest = max(moved, key=lambda partition: partition.seen)
        return Tally(
            menu=scheme.menu_hash,
            paths=list(scheme.paths),
            flow=scheme.flow,
            counts={int(place): int(vector[place]) for place in np.flatnonzero(vector)},
            thresholds=self._program.thresholds(busiest.keeper.state),
            dead_letters=len(self._dead),
            misplaced=self._misplaced,
        )


def _outputs(result: Result) -> list[tuple[str, Batch]]:
    kept = [(topics.KEPT, outcome.kept) for outcome in result.outcomes if outcome.kept]
    return kept + [(topics.ERRORS, outcome.errors) for outcome in result.outcomes if outcome.errors]
