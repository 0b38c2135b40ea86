"""The topics of a cluster: creating those that are missing, and deleting the messages that are done with."""

import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from .broker import MAX_MESSAGE, PATIENCE, Broker, Place, once_settled

KEPT, ERRORS, COUNTS, DEAD, STATE, WORKERS, SAMPLE = "kept", "errors", "counts", "dead", "state", "workers", "sample"
#: Seconds between calls of `trim`, and for which it leaves a message.
TRIM_PERIOD, _WEEK = 300, 7 * 86400
#: A retention of a hundred years marks a topic as one for `trim`. It leaves those with any other alone.
_CENTURY = "3155760000000"
_LARGE = {"max.message.bytes": str(MAX_MESSAGE), "cleanup.policy": "delete"}
_HELD = _LARGE | {"retention.ms": _CENTURY}
_FOR_GOOD = _LARGE | {"retention.ms": "-1"}
_BRIEF = _LARGE | {"retention.ms": "3600000", "segment.ms": "600000"}
#: Only closed segments are compacted, and all the rest is read whenever a partition changes hands.
_COMPACT = _LARGE | {"cleanup.policy": "compact", "segment.ms": "600000", "segment.bytes": str(1 << 24)}
#: Partitions and settings.
_OF_A_TRIGGER = {
    KEPT: (4, _HELD),
    ERRORS: (1, _HELD),
    COUNTS: (1, _HELD),
    DEAD: (1, _FOR_GOOD),
    STATE: (12, _COMPACT),
    WORKERS: (1, _BRIEF),
    SAMPLE: (1, _BRIEF),
}
_INPUT_PARTITIONS = 12


class Topic(NamedTuple):
    name: str
    partitions: int

    @property
    def places(self) -> list[Place]:
        return [(self.name, number) for number in range(self.partitions)]


def of_trigger(broker: Broker, trigger: str) -> dict[str, Topic]:
    """By their role."""
    found = _ensure(broker, {f"{broker.prefix}.{trigger}.{role}": shape for role, shape in _OF_A_TRIGGER.items()})
    return dict(zip(_OF_A_TRIGGER, found, strict=True))


def control(broker: Broker) -> list[Topic]:
    """That of the menus, and that of the models."""
    return _ensure(broker, {f"{broker.prefix}.menus": (1, _COMPACT), f"{broker.prefix}.models": (1, _FOR_GOOD)})


def of_input(broker: Broker, name: str) -> Topic:
    return _ensure(broker, {name: (_INPUT_PARTITIONS, _HELD)})[0]


def message_limit(broker: Broker, *topics: Topic) -> int:
    """The largest value that all of them take, with room for its key and headers."""
    limit = min(MAX_MESSAGE, *(int(_setting(broker, topic.name, "max.message.bytes")) for topic in topics))
    return limit - min(4096, limit // 4)


def trim(broker: Broker, done: dict[Place, int]) -> None:
    """Delete the messages before some offsets, as far as they are a week old and in topics that were created here."""
    own = {topic for topic in {topic for topic, _ in done} if _setting(broker, topic, "retention.ms") == _CENTURY}
    places = [place for place, offset in done.items() if place[0] in own and offset > 0]
    young = broker.offsets(places, int(1000 * (time.time() - _WEEK)))
    cuts = [
        TopicPartition(*place, first if 0 <= first < done[place] else done[place]) for place, first in young.items()
    ]
    for answer in broker.admin.delete_records(cuts, request_timeout=PATIENCE).values() if cuts else ():
        answer.result()


def _setting(broker: Broker, topic: str, name: str) -> str:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    settings = once_settled(
        lambda: broker.admin.describe_configs([resource], request_timeout=PATIENCE)[resource].result()
    )
    return str(settings[name].value)


def _new(name: str, partitions: int, settings: dict[str, str], brokers: int) -> NewTopic:
    """Kafka's default is one replica however many brokers there are, though a group's offsets get three."""
    if brokers >= 3:
        return NewTopic(name, partitions, 3, config=settings | {"min.insync.replicas": "2"})
    return NewTopic(name, partitions, 2 if brokers == 2 else -1, config=settings)


def _ensure(broker: Broker, shapes: dict[str, tuple[int, dict[str, str]]]) -> list[Topic]:
    deadline, created = time.monotonic() + PATIENCE, False
    while True:
        cluster = broker.metadata()
        known = cluster.topics
        if not (missing := [name for name in shapes if name not in known or not known[name].partitions]):
            return [Topic(name, len(known[name].partitions)) for name in shapes]
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"topic {missing[0]} does not appear"))
        new = [_new(name, *shapes[name], len(cluster.brokers)) for name in missing]
        for answer in () if created else broker.admin.create_topics(new, request_timeout=PATIENCE).values():
            if (error := answer.exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise error
        created = True
        time.sleep(0.05)
