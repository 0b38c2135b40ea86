"""What a worker has judged and not yet committed, and the messages that it becomes."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch, joined
from ...events.errors import SieveError
from ...filters.accounting.counts import KEPT_BYTES, SEEN_BYTES
from ...filters.outcome import Outcome
from ...filters.result import Result
from ...filters.trigger import Trigger
from ..logs import log
from . import topics
from .messages import USUAL_BYTES, Tally, letters, split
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
        self._outcomes: defaultdict[int, list[Outcome]] = defaultdict(list)
        self._dead: list[tuple[Any, str]] = []
        self._seen_bytes = self._held = 0
        self._since = time.monotonic()

    def is_due(self, busy: bool) -> bool:
        return self._held >= _BYTES or time.monotonic() - self._since >= (_BUSY_SECONDS if busy else _SECONDS)

    def add(self, number: int, outcomes: list[Outcome], size: int) -> None:
        """Refuses all of them if one event would fit no message."""
        parts = [part for outcome in outcomes for part in (outcome.kept, outcome.errors) if part]
        held = sum([len(part.layout.message) + len(part.message()) for part in parts])
        if held > self.limit // 2:
            for batch in itertools.chain(self._kept(outcomes), self._errors(outcomes)):
                list(split(batch, self.limit))
        self._outcomes[number] += outcomes
        self._seen_bytes, self._held = self._seen_bytes + size, self._held + held

    def set_aside(self, message: Any, error: SieveError) -> None:
        self._dead.append((message, str(error)))
        self._held += len(message)

    def _kept(self, outcomes: list[Outcome]) -> Iterator[Batch]:
        legend = self.trigger.program.legend
        outcomes = [outcome for outcome in outcomes if outcome.kept]
        # Runs that will fit a message, which spares copying them again to split them.
        sizes = (len(each.kept.message()) + 4 * each.verdicts.nbytes for each in outcomes if each.kept)
        keys = zip(
            [each.layout for each in outcomes],
            (total // (USUAL_BYTES * 3 // 4) for total in itertools.accumulate(sizes)),
            strict=True,
        )
        for _, run in itertools.groupby(outcomes, lambda _: next(keys)):
            yield from map(Batch.of, Result(legend, list(run)).kept.to_batches())

    @staticmethod
    def _errors(outcomes: list[Outcome]) -> Iterator[Batch]:
        return map(Batch.of, joined(outcome.errors.arrow for outcome in outcomes if outcome.errors))

    def empty(self, moved: list[Partition]) -> list[Outgoing]:
        """The messages of a transaction that moves some partitions on. From here on they count as saved."""
        messages = list(self._messages(moved))
        if self._dead:
            dead, (_, reason) = self._outputs[topics.DEAD].name, self._dead[0]
            log.warning("%d messages went to %s, the first as: %.1000s", len(self._dead), dead, reason)
        self._clear()
        return messages

    def _messages(self, moved: list[Partition]) -> Iterator[Outgoing]:
        kept_bytes = 0
        for number, outcomes in self._outcomes.items():
            for role, batches in ((topics.KEPT, self._kept(outcomes)), (topics.ERRORS, self._errors(outcomes))):
                for value in (part for batch in batches for part in split(batch, self.limit)):
                    kept_bytes += len(value) * (role == topics.KEPT)
                    yield self._to(role, number, value)
        for message, reason in self._dead:
            yield from letters(self._outputs[topics.DEAD].name, message, reason, self.limit)
        if self._outcomes or self._dead:
            yield self._to(topics.COUNTS, 0, self._tally(moved, kept_bytes).dump())
        for partition in moved:
            yield from (self._to(topics.STATE, partition.number, value, key) for key, value in partition.records())

    def _to(self, role: str, number: int, value: bytes | None, key: str | None = None) -> Outgoing:
        topic = self._outputs[role]
        return Outgoing(topic.name, value, key, number % topic.partitions)

    def _tally(self, moved: list[Partition], kept_bytes: int) -> Tally:
        scheme = self.trigger.program.scheme
        vectors = (each.counts for outcomes in self._outcomes.values() for each in outcomes if each.counts is not None)
        counts = sum(vectors, np.zeros(scheme.size, np.int64))
        counts[SEEN_BYTES], counts[KEPT_BYTES] = self._seen_bytes, kept_bytes
        return Tally(
            menu=scheme.menu,
            paths=list(scheme.paths),
            flow=scheme.flow,
            counts={int(place): int(counts[place]) for place in np.flatnonzero(counts)},
            thresholds=self.trigger.thresholds_in(max(moved, key=lambda partition: partition.seen).state),
            dead_letters=len(self._dead),
        )
