"""A Kafka cluster by its address, and the clients that talk to it."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import confluent_kafka as kafka
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from ...events.errors import Invalid
from ..errors import Unavailable
from ..logs import log

#: Seconds to wait for the answer to one request.
TIMEOUT = 15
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
_COMMON = {"client.id": "eventsieve", "log_level": 0, "socket.nagle.disable": True, "reconnect.backoff.max.ms": 2000}
_PRODUCING = {"message.max.bytes": MAX_MESSAGE + (1 << 16), "queue.buffering.max.messages": 0, "retry.backoff.ms": 10}

#: A topic's name and the number of a partition.
PartitionId = tuple[str, int]


class Topic(NamedTuple):
    name: str
    partitions: int
    #: A topic that is deleted and created again has a new one.
    id: str

    @property
    def partition_ids(self) -> list[PartitionId]:
        return [(self.name, number) for number in range(self.partitions)]

    def offset_to_commit(self, number: int, offset: int) -> TopicPartition:
        """A group's offset, marked with the id of the topic in which it counts."""
        return TopicPartition(self.name, number, offset, self.id)

    def committed(self, consumer: Any, numbers: Iterable[int], timeout: int = 4 * TIMEOUT) -> dict[int, int]:
        """The offsets of a consumer's group. They are negative if it has none, or those of an earlier topic."""
        wanted = [TopicPartition(self.name, number) for number in numbers]
        answers = _checked(consumer.committed(wanted, timeout)) if wanted else []
        # An offset that an operator has set has no mark.
        return {each.partition: each.offset if each.metadata in (None, "", self.id) else -1 for each in answers}


def failure(code: int, text: str) -> KafkaException:
    return KafkaException(KafkaError(code, text))


def retrying(when: Callable[[Any], bool], **options: Any) -> Retrying:
    """Retries after the Kafka errors for which `when` is true."""
    wanted = retry_if_exception(lambda error: isinstance(error, KafkaException) and when(error.args[0]))
    return Retrying(retry=wanted, reraise=True, **options)


#: Repeats a question about a topic until the brokers agree on it.
once_settled = retrying(lambda error: error.code() in _UNSETTLED, stop=stop_after_delay(TIMEOUT), wait=wait_fixed(0.05))


class Broker:
    """`address` is `[kafka://]host:port[,host:port][/prefix][?setting=value&...]`."""

    def __init__(self, address: str) -> None:
        parts = urlsplit(address if "://" in address else f"kafka://{address}")
        self.servers = parts.netloc
        self.prefix = parts.path.strip("/") or "eventsieve"
        if parts.scheme != "kafka" or not re.fullmatch(r"[^@\s/]+/[\w.-]+", f"{self.servers}/{self.prefix}", re.ASCII):
            raise Invalid("write a Kafka address as kafka://host:9092, perhaps with /prefix and ?setting=value")
        variables = {_VARIABLE.fullmatch(name): value for name, value in os.environ.items() if value}
        self._settings = {match[1].lower().replace("_", "."): value for match, value in variables.items() if match}
        self._settings |= dict(parse_qsl(parts.query))
        #: The last error that a client reported in the background.
        self._last_error: Any = None
        #: Consumers that are not in use, by their group and isolation.
        self._idle: defaultdict[tuple[str | None, str], list[Any]] = defaultdict(list)

    def _make(self, kind: Any, defaults: dict[str, Any], fixed: dict[str, Any]) -> Any:
        """The user's settings replace the defaults, but none that exactly-once rests on."""
        own = {"bootstrap.servers": self.servers, "error_cb": self._note_error}
        try:
            return kind(_COMMON | defaults | self._settings | fixed | own)
        except KafkaException as error:
            raise Invalid(f"Kafka settings: {error.args[0].str()}") from None

    def _note_error(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            log.debug("Kafka: %s", error.str())
            self._last_error = error

    @cached_property
    def admin(self) -> Any:
        return self._make(AdminClient, {}, {})

    def group(self, trigger: str) -> str:
        """The consumer group of a trigger's workers."""
        return f"{self.prefix}.{trigger}"

    def consumer(self, group: str | None = None, isolation: str = "read_committed") -> Any:
        """A consumer that reports the end of each partition, and fails where data is gone."""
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
        return self._make(kafka.Consumer, defaults, fixed)

    def producer(self, idempotent: bool = True, patient: bool = False) -> Any:
        """Only an idempotent producer keeps the order of its messages. A `patient` one never times out."""
        fixed = {"enable.idempotence": idempotent} | ({"message.timeout.ms": 0} if patient else {})
        return self._make(kafka.Producer, _PRODUCING | {"message.timeout.ms": 1000 * TIMEOUT}, fixed)

    def transactional(self, name: str, limit: int) -> Any:
        """A producer that has ended whatever transaction its name had left open. `limit` is that of its topics."""
        defaults = {"transaction.timeout.ms": 1000 * TIMEOUT, "batch.size": min(limit, 1_000_000)}
        producer = self._make(kafka.Producer, _PRODUCING | defaults, {"transactional.id": name})
        producer.init_transactions(TIMEOUT)
        return producer

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Raise the client's errors as ours: `Invalid` if the broker refuses us, else `Unavailable`."""
        try:
            yield
        except KafkaException as raised:
            self.admin.poll(0)
            errors = [raised.args[0], *filter(None, [self._last_error])]
            self._last_error = None
            kind = Invalid if any(error.code() in _REFUSALS for error in errors) else Unavailable
            raise kind(f"Kafka at {self.servers}: {'; '.join(error.str() for error in errors)}") from None

    def metadata(self) -> Any:
        """The brokers and all topics, as asking for one by name might create it. A refused login is not retried."""

        def may_pass(_: Any) -> bool:
            self.admin.poll(0)
            return not self._last_error or self._last_error.code() not in _REFUSALS

        for attempt in retrying(may_pass, stop=stop_after_delay(TIMEOUT), wait=wait_fixed(0.05)):
            with attempt:
                cluster = self.admin.list_topics(timeout=attempt.retry_state.attempt_number)
        return cluster

    def describe(self, names: Iterable[str]) -> list[Topic]:
        """Fails if one of the topics is missing."""
        wanted = list(names)
        answers = self.admin.describe_topics(kafka.TopicCollection(wanted), request_timeout=TIMEOUT)
        found = [answers[name].result() for name in wanted]
        return [Topic(each.name, len(each.partitions), str(each.topic_id)) for each in found]

    def find(self, name: str) -> Topic | None:
        return once_settled(self.describe, [name])[0] if name in self.metadata().topics else None

    def check_unchanged(self, topics: Collection[Topic]) -> None:
        """Fail if a topic has grown or been created again. If none has, all that was read so far came from these."""
        for known, present in zip(topics, self.describe(topic.name for topic in topics), strict=True):
            if present != known:
                raise failure(KafkaError._STATE, f"topic {known.name} has new partitions, or was created again")

    @contextlib.contextmanager
    def _borrowed(self, group: str | None, isolation: str) -> Iterator[Any]:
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

    def offsets(self, partitions: Iterable[PartitionId], at: int = OFFSET_END) -> dict[PartitionId, int]:
        """Where some partitions end, counting what is not committed yet; or begin, `at` OFFSET_BEGINNING.

        At a time in milliseconds, it is the first message that is no older, and negative if there is none.
        """
        # The admin client's list_offsets states leader epoch 0, and so fails for good once a leader has changed.
        wanted = [TopicPartition(*partition, at) for partition in partitions]

        def ask() -> dict[PartitionId, int]:
            with self._borrowed(None, "read_uncommitted") as consumer:
                answers = _checked(consumer.offsets_for_times(wanted, TIMEOUT))
            return {(answer.topic, answer.partition): answer.offset for answer in answers}

        return once_settled(ask) if wanted else {}

    def judged(self, trigger: str, topic: Topic) -> dict[PartitionId, int]:
        """How far a trigger's workers have got, without their open transactions. It is negative before they begin."""
        # The admin client's list_consumer_group_offsets crashes the process if the group's coordinator is changing.
        with self._borrowed(self.group(trigger), "read_uncommitted") as consumer:
            offsets = topic.committed(consumer, range(topic.partitions), TIMEOUT)
        return {(topic.name, number): offset for number, offset in offsets.items()}

    def read(self, partitions: Iterable[PartitionId], start: int | None = None) -> Generator[Any, None, None]:
        """The messages of some partitions up to their present ends. It waits for the transactions that are open."""
        ends = self.offsets(partitions)
        starts = self.offsets(ends, OFFSET_BEGINNING) if start is None else dict.fromkeys(ends, start)
        ends = {partition: end for partition, end in ends.items() if starts[partition] < end}
        if not ends:
            return
        with self._borrowed(None, "read_committed") as consumer:
            consumer.assign([TopicPartition(*partition, starts[partition]) for partition in ends])
            with contextlib.suppress(GeneratorExit):  # The caller may stop early.
                yield from _until(consumer, ends)
            consumer.unassign()


def _until(consumer: Any, ends: dict[PartitionId, int]) -> Iterator[Any]:
    heard = time.monotonic()
    while ends:
        message = consumer.poll(0.2)
        if message is None:
            if time.monotonic() - heard > 4 * TIMEOUT:
                raise failure(KafkaError._TIMED_OUT, f"cannot read to the end of {min(ends)[0]}")
            continue
        heard = time.monotonic()
        partition = message.topic(), message.partition()
        if not is_end(message):
            yield message
        elif message.offset() >= ends.get(partition, 0):
            ends.pop(partition, None)


def is_end(message: Any) -> bool:
    """Whether a message only says that its offset is its partition's end. Raises any other error that it stands for."""
    error = message.error()
    if error is not None and error.code() != KafkaError._PARTITION_EOF:
        raise KafkaException(error)
    return error is not None


def _checked(answers: list[Any]) -> list[Any]:
    """A partition with an error must not pass for one that has no offset."""
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return answers
