"""Writing messages so that they are known to have arrived: one by one, or all or nothing."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from .broker import PATIENCE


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
    """Commit messages with a group's offsets. After an error the outcome is open, and the producer of no more use.

    With more `tries`, a call that timed out is taken up again, and a transaction that has to be aborted is repeated.
    """
    for left in reversed(range(tries)):
        producer.begin_transaction()
        try:
            for *message, headers in messages:
                producer.produce(*message, headers=headers)
            if offsets:
                _resumed(partial(producer.send_offsets_to_transaction, offsets, group), tries)
            _resumed(producer.commit_transaction, tries)
            return
        except KafkaException as failure:
            error = failure.args[0]
            # `produce` says only that the state is wrong, once an earlier message has failed.
            if not (left and (error.txn_requires_abort() or error.code() == KafkaError._STATE)):
                raise
            _resumed(producer.abort_transaction, tries)


def _resumed(call: Callable[[float], None], tries: int) -> None:
    for left in reversed(range(tries)):
        try:
            return call(PATIENCE)
        except KafkaException as failure:
            if not (left and failure.args[0].retriable()):
                raise
