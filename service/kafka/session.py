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
from .broker import Broker, Topic, failure, is_end
from .judging import Judge
from .partition import Partition, restore
from .writing import Outgoing, TransactionSize, transact

#: Messages are taken as many at a time as can be judged in this many seconds, within the bounds below.
_ROUND = 0.05
_FEWEST, _MOST = 4, 10_000
_MOST_BYTES = 1 << 22


class DataLost(SieveError):
    """Retention has deleted messages that nobody had judged."""


class Session:
    def __init__(
        self,
        broker: Broker,
        group: str,
        worker: str,
        source: Topic,
        judge: Judge,
        size: TransactionSize,
        skip_lost: bool,
    ) -> None:
        self._broker = broker
        self._source = source
        self._judge = judge
        self._size = size
        self._skip_lost = skip_lost
        self._producer = broker.transactional(f"{group}.{worker}", judge.outbox.limit)
        self._consumer = broker.consumer(group)
        self.partitions: dict[int, Partition] = {}
        #: Those it had before a rebalance, whose state still holds if nobody else has moved on.
        self._former: dict[int, Partition] = {}
        self.joined = False
        #: False during each step, and for good if one fails. Then nothing more is committed.
        self._healthy = True
        self._rebalanced = False
        #: How many messages to take next.
        self._count = 1
        self._committer = ThreadPoolExecutor(1, "eventsieve-commit")
        self._committing: Future[None] | None = None
        self._consumer.subscribe([source.name], *map(self._guarded, (self._assign, self._revoke, self._lose)))

    def _guarded(self, callback: Callable[[list[Any]], None]) -> Callable[[Any, list[Any]], None]:
        def call(_: Any, assignment: list[Any]) -> None:
            self._rebalanced = True
            if self._healthy:
                self._healthy = False
                callback(assignment)
                self._healthy = True

        return call

    def _assign(self, assignment: list[Any]) -> None:
        name = self._source.name
        committed = self._source.committed(self._consumer, [each.partition for each in assignment])
        self._broker.check_unchanged([self._source])
        same = {number: each for number, each in self._former.items() if each.saved == committed.get(number, -1) >= 0}
        states = self._judge.outbox.outputs[topics.STATE]
        fresh = restore(self._broker, states, self._source, committed.keys() - same, self._judge.trigger.program)
        earliest = self._broker.offsets([(name, each.number) for each in fresh], OFFSET_BEGINNING)
        for each in fresh:
            # The group's offset comes first, as an operator may have moved it; but the broker lets it expire.
            if committed[each.number] >= 0:
                each.offset = committed[each.number]
            first = earliest[name, each.number]
            if first > each.offset >= 0:
                self._lost(f"{first - each.offset:,} messages of partition {each.number}")
            each.offset = max(each.offset, first)
        self.partitions = same | {each.number: each for each in fresh}
        self._former = {}
        self._consumer.assign([TopicPartition(name, each.number, each.offset) for each in self.partitions.values()])
        self.joined = True
        log.info("assigned", extra={"fields": {"partitions": sorted(self.partitions)}})

    def _lost(self, what: str) -> None:
        text = f"the broker has deleted {what} of topic {self._source.name} before they were judged"
        if not self._skip_lost:
            raise DataLost(f"{text}; raise its retention, and restart with --skip-lost to go on without them")
        log.error("%s; going on without them", text)

    def _revoke(self, _: list[Any]) -> None:
        self._begin_commit()
        self._finish_commit()
        self._former = self.partitions
        self.partitions = {}

    @staticmethod
    def _lose(_: list[Any]) -> None:
        raise KafkaException(KafkaError(KafkaError._ASSIGNMENT_LOST))

    def step(self) -> None:
        """Judge the next messages, and commit if that is due."""
        self._rebalanced = False
        messages = self._consumer.consume(self._count, _ROUND)
        if not self._healthy:
            raise failure(KafkaError._STATE, "a rebalance failed")
        self._healthy = False
        began = time.perf_counter()
        held = self._judge.outbox.bytes
        ends = {}
        if any(map(Message.error, messages)):
            ends = {each.partition(): each.offset() for each in messages if each.error() and self._is_end(each)}
            messages = [each for each in messages if not each.error()]
        for number, run in itertools.groupby(sorted(messages, key=Message.partition), Message.partition):
            if number in self.partitions:
                self._take(self.partitions[number], list(run))
        for number in () if self._rebalanced else ends.keys() & self.partitions.keys():
            partition = self.partitions[number]
            partition.offset = max(partition.offset, ends[number])  # The end lies past the markers of transactions.
            partition.caught_up = True
        busy = len(messages) >= self._count
        if messages:
            by_time = len(messages) * _ROUND / (time.perf_counter() - began)
            by_input = _MOST_BYTES / max(len(messages[-1]), 1)
            # Only what a transaction can hold goes below the fewest.
            by_output = len(messages) * self._size.bytes / max(self._judge.outbox.bytes - held, 1)
            self._count = max(int(min(max(min(by_time, by_input), _FEWEST), by_output, 4 * self._count, _MOST)), 1)
        if self._judge.outbox.is_due(busy, self._size.bytes):
            self._begin_commit()
        self._healthy = True

    def _is_end(self, message: Any) -> bool:
        partition = self.partitions.get(message.partition())
        if partition and message.error().code() == KafkaError._AUTO_OFFSET_RESET:
            at = self._source.name, partition.number
            end = self._broker.offsets([at])[at]
            self._broker.check_unchanged([self._source])
            if partition.offset > end:
                raise DataLost(
                    f"partition {partition.number} of topic {self._source.name} ends before offset {partition.offset}, "
                    "which was reached; to go on, reset the consumer group's offsets"
                )
        return is_end(message)  # After any other reset, the next session finds what is lost.

    def _take(self, partition: Partition, messages: list[Any]) -> None:
        if self._rebalanced or messages[0].offset() < partition.offset:  # Some may be from before, and so come twice.
            offsets = list(map(Message.offset, messages))
            highest = itertools.accumulate(offsets, max, initial=partition.offset - 1)
            messages = list(itertools.compress(messages, map(operator.gt, offsets, highest)))
        if messages:
            self._judge.judge(partition, messages)
            partition.offset = messages[-1].offset() + 1

    def swap(self, judge: Judge) -> None:
        """Go on with another menu."""
        self._healthy = False
        for partition in self.partitions.values():
            partition.prune(judge.trigger.program)
        self._begin_commit()
        self._judge = judge
        self._healthy = True

    def _begin_commit(self) -> None:
        """Judging goes on during a commit, as a failure would end the session anyway."""
        self._finish_commit()
        moved = [partition for partition in self.partitions.values() if partition.offset != partition.saved]
        offsets = [self._source.offset_to_commit(partition.number, partition.offset) for partition in moved]
        # The group's generation goes with the offsets, so a worker that has lost a partition cannot commit.
        group = self._consumer.consumer_group_metadata() if moved else None
        self._committing = self._committer.submit(self._commit, self._judge.outbox.empty(moved), offsets, group)

    def _commit(self, messages: list[Outgoing], offsets: list[Any], group: Any) -> None:
        # A consumer goes on at its old offset in a topic that was created again, and says nothing.
        self._broker.check_unchanged([self._source, *self._judge.outbox.outputs.values()])
        if messages:
            transact(self._producer, messages, offsets, group)
            self._size.add(messages)

    def _finish_commit(self) -> None:
        if self._committing:
            self._committing.result()

    def close(self) -> None:
        """Leave the group. Unless something has failed, that commits what is judged."""
        with contextlib.suppress(KafkaException):
            if not self._healthy:
                self._committer.shutdown()
                self._producer.abort_transaction(2)
        with contextlib.suppress(KafkaException):
            self._consumer.close()
        self._committer.shutdown()
        self._producer.purge()
        del self._producer  # The consumer's callbacks hold this session, and would keep its connections open.
