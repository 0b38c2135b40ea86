"""What a worker has judged and not yet committed, and the transaction that commits it."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from confluent_kafka import TopicPartition

from ...events.batch import Batch, joined
from ...events.errors import SieveError
from ...filters.counts import KEPT_BYTES, SEEN_BYTES
from ...filters.outcome import Outcome
from ...filters.trigger import Result, Trigger
from ..logs import log
from . import topics
from .broker import PATIENCE
from .messages import USUAL_BYTES, Tally, split
from .partition import Partition
from .topics import Topic

#: A transaction is made when the oldest thing in the outbox has waited this many seconds, or it holds so many bytes.
_SECONDS, _BYTES = 0.25, 1 << 25


class Outbox:
    """For one menu. Nothing is sent before `commit`, so a transaction is open only briefly."""

    def __init__(self, trigger: Trigger, outputs: dict[str, Topic], limit: int) -> None:
        self.trigger, self._outputs, self.limit = trigger, outputs, limit
        self._clear()

    def _clear(self) -> None:
        self._outcomes: defaultdict[int, list[Outcome]] = defaultdict(list)
        self._dead: list[tuple[Any, str]] = []
        self._seen_bytes = self._held = 0
        self._since = time.monotonic()

    @property
    def due(self) -> bool:
        return self._held >= _BYTES or time.monotonic() - self._since >= _SECONDS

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
        self._dead.append((message, str(error)[:1000]))
        self._held += len(message)

    def _kept(self, outcomes: list[Outcome]) -> Iterator[Batch]:
        legend = self.trigger.program.legend
        for _, run in itertools.groupby((each for each in outcomes if each.kept), lambda outcome: outcome.layout):
            yield from map(Batch.of, Result(legend, list(run)).kept.to_batches())

    @staticmethod
    def _errors(outcomes: list[Outcome]) -> Iterator[Batch]:
        return map(Batch.of, joined(outcome.errors.arrow for outcome in outcomes if outcome.errors))

    def commit(self, producer: Any, consumer: Any, partitions: list[Partition]) -> None:
        """If this fails, the partitions and the producer must not be used again."""
        if moved := [partition for partition in partitions if partition.offset != partition.saved]:
            producer.begin_transaction()
            for role, number, value, key, headers in self._messages(moved):
                topic = self._outputs[role]
                producer.produce(topic.name, value, key, number % topic.partitions, headers=headers)
            offsets = [TopicPartition(partition.topic, partition.number, partition.offset) for partition in moved]
            # The group's generation goes with the offsets, so a worker that has lost a partition cannot commit.
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE)
            producer.commit_transaction(PATIENCE)
        if self._dead:
            log.warning(
                "%d messages went to %s, the first as: %s",
                len(self._dead),
                self._outputs[topics.DEAD].name,
                self._dead[0][1],
            )
        self._clear()

    def _messages(
        self, moved: list[Partition]
    ) -> Iterator[tuple[str, int, bytes | None, str | bytes | None, list[Any] | None]]:
        kept_bytes = 0
        for number, outcomes in self._outcomes.items():
            for role, batches in ((topics.KEPT, self._kept(outcomes)), (topics.ERRORS, self._errors(outcomes))):
                for value in (part for batch in batches for part in split(batch, self.limit)):
                    kept_bytes += len(value) * (role == topics.KEPT)
                    yield role, number, value, None, None
        for message, reason in self._dead:
            for letter, headers in _letters(message, reason, min(self.limit, USUAL_BYTES)):
                yield topics.DEAD, 0, letter, None, headers
        if self._outcomes or self._dead:
            yield topics.COUNTS, 0, self._tally(moved, kept_bytes).dump(), None, None
        for partition in moved:
            yield from ((topics.STATE, partition.number, value, key, None) for key, value in partition.records())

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


def _letters(message: Any, reason: str, size: int) -> Iterator[tuple[bytes | None, list[tuple[str, str]]]]:
    """A message's value, in parts if it is large, with where it came from and why it could not be judged."""
    value, source = message.value(), f"{message.topic()}/{message.partition()}/{message.offset()}"
    parts = [value[at : at + size] for at in range(0, len(value), size)] if value else [value]
    for number, part in enumerate(parts, 1):
        yield part, [("sieve-error", reason), ("sieve-source", source), ("sieve-part", f"{number}/{len(parts)}")]
