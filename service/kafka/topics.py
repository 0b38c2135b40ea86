"""The topics of a cluster, and creating those that are missing."""

import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from .broker import MAX_MESSAGE, PATIENCE, Broker, Place

KEPT, ERRORS, COUNTS, DEAD, STATE, WORKERS, SAMPLE = "kept", "errors", "counts", "dead", "state", "workers", "sample"
_LARGE = {"max.message.bytes": str(MAX_MESSAGE)}
_BRIEF = {"retention.ms": "3600000", "segment.ms": "600000"} | _LARGE
#: Only closed segments are compacted, and all the rest is read whenever a partition changes hands.
_COMPACT = {"cleanup.policy": "compact", "segment.ms": "600000", "segment.bytes": str(1 << 24)} | _LARGE
#: Partitions and settings. Replication, and the retention of the others, are the broker's defaults.
_OF_A_TRIGGER = {
    KEPT: (4, _LARGE),
    ERRORS: (1, _LARGE),
    COUNTS: (1, _LARGE),
    DEAD: (1, _LARGE),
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
    return _ensure(
        broker, {f"{broker.prefix}.menus": (1, _COMPACT), f"{broker.prefix}.models": (1, {"retention.ms": "-1"})}
    )


def of_input(broker: Broker, name: str) -> Topic:
    return _ensure(broker, {name: (_INPUT_PARTITIONS, _LARGE)})[0]


def message_limit(broker: Broker, *topics: Topic) -> int:
    """The largest value that all of them take, with room for its key and headers."""
    resources = [ConfigResource(ResourceType.TOPIC, topic.name) for topic in topics]
    answers = [broker.admin.describe_configs([each], request_timeout=PATIENCE)[each] for each in resources]
    limit = min(MAX_MESSAGE, *(int(answer.result()["max.message.bytes"].value) for answer in answers))
    return limit - min(4096, limit // 4)


def _ensure(broker: Broker, shapes: dict[str, tuple[int, dict[str, str]]]) -> list[Topic]:
    deadline, created = time.monotonic() + PATIENCE, False
    while True:
        known = broker.admin.list_topics(timeout=PATIENCE).topics
        if not (missing := [name for name in shapes if name not in known or not known[name].partitions]):
            return [Topic(name, len(known[name].partitions)) for name in shapes]
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"topic {missing[0]} does not appear"))
        new = [NewTopic(name, shapes[name][0], config=shapes[name][1]) for name in missing]
        for answer in () if created else broker.admin.create_topics(new, request_timeout=PATIENCE).values():
            if (error := answer.exception()) and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise error
        created = True
        time.sleep(0.05)
