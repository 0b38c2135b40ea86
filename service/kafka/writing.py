"""Writing messages so that they are known to have arrived: one by one, or all or nothing."""

import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from ..errors import Conflict
from .broker import PATIENCE, Broker, by_place

#: Each try waits for the broker as long as any request, so a sender rides out an absence of two minutes.
_TRIES = 8


class Outgoing(NamedTuple):
    topic: str
    value: bytes | None
    key: str | None = None
    partition: int = 0
    headers: dict[str, str] | None = None


def write(producer: Any, messages: Iterable[Outgoing]) -> int:
    """Wait until the broker has them all. Returns the lowest offset."""
    reports: list[tuple[Any, Any]] = []
    for *message, headers in messages:
        producer.produce(*message, headers=headers, on_delivery=lambda *report: reports.append(report))
    if producer.flush(2 * PATIENCE):
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
    if errors := [error for error, _ in reports if error]:
        raise KafkaException(errors[0])
    return int(min(message.offset() for _, message in reports))


def transact(producer: Any, messages: list[Outgoing], offsets: list[Any], group: Any, tries: int = 1) -> None:
    """Commit messages with a group's offsets. After an error the producer is of no more use.

    With more `tries`, a call that timed out is taken up again.
    """
    producer.begin_transaction()
    for *message, headers in messages:
        producer.produce(*message, headers=headers)
    if offsets:
        _resumed(partial(producer.send_offsets_to_transaction, offsets, group), tries)
    _resumed(producer.commit_transaction, tries)


class Line:
    """A sender's transactions. With a `marker`, a consumer, it stores the events `done` as that group's offset."""

    def __init__(self, broker: Broker, name: str, topic: str, limit: int, marker: Any = None) -> None:
        self._connect, self._topic, self._marker = partial(broker.transactional, name, limit), topic, marker
        self._producer = self._connect()
        self.done = self._stored()

    def _stored(self) -> int:
        if self._marker is None:
            return 0
        return max(0, *by_place(self._marker.committed([TopicPartition(self._topic, 0)], 4 * PATIENCE)).values())

    def commit(self, messages: list[Outgoing], events: int) -> None:
        """One that is undone is repeated by a new producer, as aborting fails for good if the broker never saw it."""
        offsets, group = [], None
        if self._marker is not None:
            offsets, group = (
                [TopicPartition(self._topic, 0, self.done + events)],
                self._marker.consumer_group_metadata(),
            )
        for left in reversed(range(_TRIES)):
            try:
                if self._producer is None:
                    self._producer = self._connect()
                    if offsets and self._stored() != self.done:
                        raise Conflict("another send with the same key or files has gone on meanwhile")
                transact(self._producer, messages, offsets, group, _TRIES)
                self.done += events
                return
            except BaseException as failure:
                producer, self._producer = self._producer, None
                if left and isinstance(failure, KafkaException) and (producer is None or _is_undone(failure.args[0])):
                    continue
                with contextlib.suppress(KafkaException):  # Or readers would wait for it to time out.
                    if producer is not None:
                        producer.abort_transaction(2)
                raise


def _is_undone(error: Any) -> bool:
    """Whether the transaction that failed so is sure never to commit. `produce` says only that the state is wrong."""
    return bool(error.txn_requires_abort() or error.code() == KafkaError._STATE)


def _resumed(call: Callable[[float], None], tries: int) -> None:
    for left in reversed(range(tries)):
        try:
            return call(PATIENCE)
        except KafkaException as failure:
            if not (left and failure.args[0].retriable()):
                raise
