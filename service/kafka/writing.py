"""Writing messages so that they are known to have arrived: one by one, or all or nothing."""

import contextlib
import math
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException
from tenacity import stop_after_attempt

from ..errors import Conflict
from .broker import TIMEOUT, Broker, Topic, retrying

#: Each try waits for the broker as long as any request, so a sender outlasts an absence of two minutes.
_TRIES = 8
_MEGABYTE = 1 << 20


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: str | None = None
    partition: int = 0
    headers: dict[str, str] | None = None


def write(producer: Any, messages: Iterable[Outgoing]) -> int:
    """Wait until the broker has all the messages, or the producer gives up. Returns the lowest offset."""
    reports: list[tuple[Any, Any]] = []
    for *message, headers in messages:
        producer.produce(*message, headers=headers, on_delivery=lambda *report: reports.append(report))
    producer.flush()
    for error, _ in reports:
        if error:
            raise KafkaException(error)
    return int(min(message.offset() for _, message in reports))


class TransactionSize:
    """How many bytes to put in a transaction, so that it ends before its timeout even under a broker's quota.

    A broker measures a quota over ten seconds. So a quarter of what it took in that time passes within a few seconds.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._taken = 0.0
        self._since = time.monotonic()

    def _recent(self) -> float:
        return self._taken * math.exp((self._since - time.monotonic()) / 10)

    @property
    def bytes(self) -> int:
        return min(max(int(self._recent() / 4), _MEGABYTE), self._most)

    def add(self, committed: list[Outgoing]) -> None:
        self._taken = self._recent() + bytes_of(committed)
        self._since = time.monotonic()


def bytes_of(messages: list[Outgoing]) -> int:
    return sum(len(message.value or b"") for message in messages)


def transact(producer: Any, messages: list[Outgoing], offsets: list[Any], group: Any, tries: int = 1) -> None:
    """Commit messages with a group's offsets. After an error the producer is of no more use.

    With more `tries`, a call that timed out is taken up again.
    """
    resumed = retrying(lambda error: error.retriable(), stop=stop_after_attempt(tries))
    producer.begin_transaction()
    for *message, headers in messages:
        producer.produce(*message, headers=headers)
    if offsets:
        resumed(producer.send_offsets_to_transaction, offsets, group, TIMEOUT)
    resumed(producer.commit_transaction, TIMEOUT)


class TransactionalSender:
    """A sender's transactions. Given a consumer, it stores how many events it has `sent` as that group's offset."""

    def __init__(self, broker: Broker, name: str, topic: Topic, limit: int, consumer: Any = None) -> None:
        self._broker = broker
        self._name = name
        self._topic = topic
        self._limit = limit
        self._consumer = consumer
        self._producer = broker.transactional(name, limit)
        #: Whether the present attempt has begun its transaction.
        self._begun = False
        self.sent = 0 if consumer is None else self._stored()

    def _stored(self) -> int:
        return max(self._topic.committed(self._consumer, [0])[0], 0)

    def commit(self, messages: list[Outgoing], events: int) -> None:
        """A failed transaction is repeated by a new producer: aborting fails for good if the broker never saw it."""
        repeated = retrying(self._may_repeat, stop=stop_after_attempt(_TRIES), before_sleep=self._disconnect)
        try:
            repeated(self._attempt, messages, events)
        except BaseException:
            if self._producer is not None:
                with contextlib.suppress(KafkaException):  # Or readers would wait for it to time out.
                    self._producer.abort_transaction(2)
            raise
        self.sent += events

    def _attempt(self, messages: list[Outgoing], events: int) -> None:
        self._begun = False
        if self._producer is None:
            self._producer = self._broker.transactional(self._name, self._limit)
            if self._consumer is not None and self._stored() != self.sent:
                raise Conflict("another send with the same key or files has gone on meanwhile")
        offsets = []
        group = None
        if self._consumer is not None:
            if self._broker.describe([self._topic.name])[0].id != self._topic.id:
                raise Conflict(f"topic {self._topic.name} was deleted during this send; send it all again")
            offsets = [self._topic.offset_to_commit(0, self.sent + events)]
            group = self._consumer.consumer_group_metadata()
        self._begun = True
        transact(self._producer, messages, offsets, group, _TRIES)

    def _may_repeat(self, error: Any) -> bool:
        """Whether the failed transaction is sure never to commit. `produce` says only that the state is wrong."""
        return not self._begun or error.txn_requires_abort() or error.code() == KafkaError._STATE

    def _disconnect(self, _: object) -> None:
        self._producer = None
