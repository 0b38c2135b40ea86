"""A worker's stay in its consumer group. Any failure ends it, and the next starts from what is committed."""

import contextlib
import itertools
import operator
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from ...events.errors import SieveError
from ..logs import log
from . import topics
from .broker import PATIENCE, Broker, by_place, is_end
from .judging import Judge
from .partition import Partition, restore
from .topics import Topic
from .writing import transact

#: Messages are taken as many at a time as can be judged in this many seconds, within these bounds.
_ROUND, _FEWEST, _MOST, _MOST_BYTES = 0.05, 4, 10_000, 1 << 22


class DataLost(SieveError):
    """Retention has deleted messages that nobody had judged."""


class Session:
    def __init__(
        self,
        broker: Broker,
        group: str,
        worker: str,
        source: str,
        outputs: dict[str, Topic],
        judge: Judge,
        skip_lost: bool,
    ) -> None:
        self._broker, self._source, self._states, self._skip_lost = broker, source, outputs[topics.STATE], skip_lost
        self._producer = broker.transactional(f"{group}.{worker}", judge.outbox.limit)
        self.judge, self._consumer = judge, broker.consumer(group)
        self.partitions: dict[int, Partition] = {}
        #: Those it had before a rebalance, whose state still holds if nobody else has moved on.
        self._former: dict[int, Partition] = {}
        self.joined, self._sound, self._rebalanced, self._count = False, True, False, _FEWEST
        self._committer = ThreadPoolExecutor(1, "eventsieve-commit")
        self._committing: Future[None] | None = None
        guard = self._guarded
        self._consumer.subscribe([source], guard(self._assign), guard(self._revoke), guard(self._lose))

    def _guarded(self, callback: Callable[[list[Any]], None]) -> Callable[[Any, list[Any]], None]:
        def call(_: Any, places: list[Any]) -> None:
            self._rebalanced = True
            if self._sound:
                self._sound = False
                callback(places)
                self._sound = True

        return call

    def _assign(self, places: list[Any]) -> None:
        answers = self._consumer.committed(places, 4 * PATIENCE) if places else []
        committed = {number: offset for (_, number), offset in by_place(answers).items()}
        same = {number: each for number, each in self._former.items() if each.saved == committed.get(number, -1) >= 0}
        fresh = [Partition.new(self._source, number) for number in committed if number not in same]
        restore(self._broker, self._states, fresh)
        earliest = self._broker.offsets([(self._source, each.number) for each in fresh], OFFSET_BEGINNING)
        for each in fresh:
            # The group's offset comes first, as an operator may have moved it; but the broker lets it expire.
            if committed[each.number] >= 0:
                each.offset = each.saved = committed[each.number]
            if (first := earliest[self._source, each.number]) > each.offset >= 0:
                self._lost(f"{first - each.offset:,} messages of partition {each.number}")
            each.offset = max(each.offset, first)
        self.partitions, self._former = same | {each.number: each for each in fresh}, {}
        self._consumer.assign(
            [TopicPartition(self._source, each.number, each.offset) for each in self.partitions.values()]
        )
        self.joined = True
        log.info("assigned", extra={"fields": {"partitions": sorted(self.partitions)}})

    def _lost(self, what: str) -> None:
        text = f"the broker has deleted {what} of topic {self._source} before they were judged"
        if not self._skip_lost:
            raise DataLost(f"{text}; raise its retention, and restart with --skip-lost to go on without them")
        log.error("%s; going on without them", text)

    def _revoke(self, _: list[Any]) -> None:
        self._commit()
        self._committed()
        self._former, self.partitions = self.partitions, {}

    @staticmethod
    def _lose(_: list[Any]) -> None:
        raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST))

    def step(self) -> None:
        """Judge the next messages, and commit if that is due."""
        self._rebalanced = False
        messages = self._consumer.consume(self._count, _ROUND)
        if not self._sound:
            raise KafkaException(KafkaError(KafkaError._STATE, "a rebalance failed"))
        self._sound, began, ends = False, time.perf_counter(), {}
        if any(map(Message.error, messages)):
            ends = {each.partition(): each.offset() for each in messages if each.error() and self._is_end(each)}
            messages = [each for each in messages if not each.error()]
        for number, run in itertools.groupby(sorted(messages, key=Message.partition), Message.partition):
            if partition := self.partitions.get(number):
                self._judge(partition, list(run))
        for number, end in ({} if self._rebalanced else ends).items():
            if partition := self.partitions.get(number):  # The end lies past the markers that close transactions.
                partition.offset, partition.caught_up = max(partition.offset, end), True
        busy = len(messages) >= self._count
        if messages:
            room = min(_ROUND / (time.perf_counter() - began), _MOST_BYTES / max(len(messages[-1]) * len(messages), 1))
            self._count = int(min(max(room * len(messages), _FEWEST), 4 * self._count, _MOST))
        if self.judge.outbox.is_due(busy):
            self._commit()
        self._sound = True

    def _is_end(self, message: Any) -> bool:
        partition = self.partitions.get(message.partition())
        if partition and message.error().code() == KafkaError._AUTO_OFFSET_RESET:
            place = self._source, partition.number
            if partition.offset > self._broker.offsets([place])[place]:
                raise DataLost(
                    f"partition {partition.number} of topic {self._source} ends before offset {partition.offset}, "
                    "which was reached; if the topic was made anew, reset the consumer group's offsets"
                )
        return is_end(message)  # After any other reset, the next session finds what is lost.

    def _judge(self, partition: Partition, messages: list[Any]) -> None:
        if self._rebalanced or messages[0].offset() < partition.offset:  # Some may be from before, and so come twice.
            offsets = list(map(Message.offset, messages))
            highest = itertools.accumulate(offsets, max, initial=partition.offset - 1)
            messages = list(itertools.compress(messages, map(operator.gt, offsets, highest)))
        if messages:
            self.judge.judge(partition, messages)
            partition.offset = messages[-1].offset() + 1

    def swap(self, judge: Judge) -> None:
        """Go on with another menu."""
        self._sound = False
        self._commit()
        self.judge, self._sound = judge, True

    def _commit(self) -> None:
        """Begin to commit what is judged. Judging goes on meanwhile, as a failure would end the session anyway."""
        self._committed()
        moved = [partition for partition in self.partitions.values() if partition.offset != partition.saved]
        offsets = [TopicPartition(partition.topic, partition.number, partition.offset) for partition in moved]
        if messages := self.judge.outbox.empty(moved):
            # The group's generation goes with the offsets, so a worker that has lost a partition cannot commit.
            group = self._consumer.consumer_group_metadata()
            self._committing = self._committer.submit(transact, self._producer, messages, offsets, group)

    def _committed(self) -> None:
        if self._committing:
            self._committing.result()

    def close(self) -> None:
        """Leave the group. Unless something has failed, that commits what is judged."""
        with contextlib.suppress(KafkaException):
            if not self._sound:
                self._committer.shutdown()
                self._producer.abort_transaction(2)
        with contextlib.suppress(KafkaException):
            self._consumer.close()
        self._committer.shutdown()
        self._producer.purge()
        del self._producer  # The consumer's callbacks hold this session, and would keep its connections open.
