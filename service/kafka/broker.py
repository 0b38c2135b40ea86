"""A Kafka cluster by its address, and the clients that talk to it."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from ...events.errors import Invalid
from ..errors import Unavailable
from ..logs import log

#: Seconds to wait for the answer to one request.
PATIENCE = 15
#: The largest message that is written.
MAX_MESSAGE = 1 << 23
_VARIABLE = re.compile(r"EVENTSIEVE_KAFKA_((?:SECURITY|SASL|SSL)_\w+)")
_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError._SSL,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
}
#: What a broker says of a topic that is new to it, or whose leader is changing.
_UNSETTLED = {
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
}
_PRODUCING = {"message.max.bytes": MAX_MESSAGE + (1 << 16), "queue.buffering.max.messages": 0, "retry.backoff.ms": 10}

#: A topic and the number of a partition.
Place = tuple[str, int]
T = TypeVar("T")


class Broker:
    """`address` is `[kafka://]host:port[,host:port][/prefix][?setting=value&...]`."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address if "://" in address else f"kafka://{address}")
        self.servers, self.prefix = parts.netloc, parts.path.strip("/") or "eventsieve"
        if (
            parts.scheme != "kafka"
            or not re.fullmatch(r"[^@\s]+", self.servers)
            or not re.fullmatch(r"[\w.-]+", self.prefix, re.ASCII)
        ):
            raise Invalid("write a Kafka address as kafka://host:9092, perhaps with /prefix and ?setting=value")
        variables = {_VARIABLE.fullmatch(name): value for name, value in os.environ.items() if value}
        self._settings = {match[1].lower().replace("_", "."): value for match, value in variables.items() if match}
        self._settings |= dict(parse_qsl(parts.query))
        #: What a client last complained of.
        self._complaint: Any = None
        #: Consumers that are sound and not in use, by their group and isolation.
        self._idle: defaultdict[tuple[str | None, str], list[Any]] = defaultdict(list)

    def _make(self, kind: Any, defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        """The user's settings replace the defaults, but none that exactly-once rests on."""
        own = {"bootstrap.servers": self.servers, "error_cb": self._complain}
        usual = {
            "client.id": "eventsieve",
            "log_level": 0,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 2000,
        }
        try:
            return kind(usual | defaults | self._settings | fixed | own)
        except KafkaException as error:
            raise Invalid(f"Kafka settings: {error.args[0].str()}") from None

    def _complain(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            log.debug("Kafka: %s", error.str())
            self._complaint = error

    @cached_property
    def admin(self) -> Any:
        return self._make(AdminClient, {}, {})

    def group(self, trigger: str) -> str:
        """The consumer group of a trigger's workers."""
        return f"{self.prefix}.{trigger}"

    def consumer(self, group: str | None = None, isolation: str = "read_committed") -> Any:
        """It says when it reaches an end, and fails where data is gone."""
        defaults = {
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 500,
            "fetch.wait.max.ms": 100,
            "queued.max.messages.kbytes": 16384,  # What is fetched ahead is still in cache when it is judged.
            "fetch.queue.backoff.ms": 1,
            "topic.metadata.refresh.interval.ms": 10_000,
        }
        fixed = {
            "group.id": group or f"{self.prefix}.readers",
            "group.protocol": "classic",
            "partition.assignment.strategy": "roundrobin",
            "isolation.level": isolation,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
        }
        return self._make(Consumer, defaults, fixed)

    def producer(self, idempotent: bool = True) -> Any:
        """Only an idempotent one keeps the order of its messages, and only that can fail for good."""
        return self._make(
            Producer, _PRODUCING | {"message.timeout.ms": 1000 * PATIENCE}, {"enable.idempotence": idempotent}
        )

    def transactional(self, name: str, limit: int) -> Any:
        """A producer that has ended whatever transaction its name had left open. `limit` is that of its topics."""
        defaults = {"transaction.timeout.ms": 1000 * PATIENCE, "batch.size": min(limit, 1_000_000)}
        producer = self._make(Producer, _PRODUCING | defaults, {"transactional.id": name})
        producer.init_transactions(PATIENCE)
        return producer

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Raise the client's errors as ours: `Invalid` if we are not let in, else `Unavailable`."""
        try:
            yield
        except KafkaException as failure:
            self.admin.poll(0)
            errors, self._complaint = [failure.args[0], *filter(None, [self._complaint])], None
            kind = Invalid if any(error.code() in _REFUSALS for error in errors) else Unavailable
            raise kind(f"Kafka at {self.servers}: {'; '.join(error.str() for error in errors)}") from None

    def metadata(self) -> Any:
        """The brokers and all topics, as asking for one by name might create it. A refusal is not waited out."""
        for seconds in (1, 2):
            with contextlib.suppress(KafkaException):
                return self.admin.list_topics(timeout=seconds)
            self.admin.poll(0)
            if (complaint := self._complaint) and complaint.code() in _REFUSALS:
                self._complaint = None
                raise KafkaException(complaint)
        return self.admin.list_topics(timeout=PATIENCE - 3)

    def partitions(self, topic: str) -> int:
        """How many a topic has; 0 if there is no such topic."""
        found = self.metadata().topics.get(topic)
        return len(found.partitions) if found else 0

    @contextlib.contextmanager
    def _lent(self, group: str | None, isolation: str) -> Iterator[Any]:
        """A consumer that joins no group. One that has failed is closed, and the next learns the leaders afresh."""
        idle = self._idle[group, isolation]
        try:
            consumer = idle.pop()
        except IndexError:
            consumer = self.consumer(group, isolation)
        try:
            yield consumer
        except Exception:
            consumer.close()
            raise
        idle.append(consumer)

    def offsets(self, places: Iterable[Place], at: int = OFFSET_END) -> dict[Place, int]:
        """Where some partitions end, counting what is not committed yet; or begin, `at` OFFSET_BEGINNING.

        At a time in milliseconds, it is the first message that is no older, and negative if there is none.
        """
        # The admin client's list_offsets states leader epoch 0, and so fails for good once a leader has changed.
        wanted = [TopicPartition(*place, at) for place in places]

        def ask() -> dict[Place, int]:
            with self._lent(None, "read_uncommitted") as consumer:
                return by_place(consumer.offsets_for_times(wanted, PATIENCE))

        return once_settled(ask) if wanted else {}

    def committed(self, group: str, places: Iterable[Place]) -> dict[Place, int]:
        """How far a group has got, without waiting for its open transactions. It is negative if it has not begun."""
        # The admin client's list_consumer_group_offsets crashes the process if the group's coordinator is changing.
        wanted = [TopicPartition(*place) for place in places]
        with self._lent(group, "read_uncommitted") as consumer:
            return by_place(consumer.committed(wanted, PATIENCE) if wanted else [])

    def read(self, places: Iterable[Place], start: int | None = None) -> Generator[Any, None, None]:
        """The messages of some partitions up to their present ends. It waits for the transactions that are open."""
        ends = self.offsets(places)
        starts = self.offsets(ends, OFFSET_BEGINNING) if start is None else dict.fromkeys(ends, start)
        if not (ends := {place: end for place, end in ends.items() if starts[place] < end}):
            return
        with self._lent(None, "read_committed") as consumer:
            consumer.assign([TopicPartition(*place, starts[place]) for place in ends])
            with contextlib.suppress(GeneratorExit):  # The caller may stop early.
                yield from _until(consumer, ends)
            consumer.unassign()


def _until(consumer: Any, ends: dict[Place, int]) -> Iterator[Any]:
    heard = time.monotonic()
    while ends:
        if (message := consumer.poll(0.2)) is None:
            if time.monotonic() - heard > 4 * PATIENCE:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"cannot read to the end of {min(ends)[0]}"))
            continue
        heard, place = time.monotonic(), (message.topic(), message.partition())
        if not is_end(message):
            yield message
        elif message.offset() >= ends.get(place, 0):
            ends.pop(place, None)


def once_settled(ask: Callable[[], T]) -> T:
    """Ask about a topic until the brokers agree on it."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return ask()
        except KafkaException as failure:
            if failure.args[0].code() not in _UNSETTLED or time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def is_end(message: Any) -> bool:
    """Whether it only says that its offset is its partition's end. Raises any other error that it stands for."""
    if (error := message.error()) is None:
        return False
    if error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return True


def by_place(answers: list[Any]) -> dict[Place, int]:
    """The offsets in a consumer's answer. A partition with an error must not pass for one that has none."""
    if errors := [answer.error for answer in answers if answer.error]:
        raise KafkaException(errors[0])
    return {(answer.topic, answer.partition): answer.offset for answer in answers}
