"""The topics of a cluster: creating those that are missing, and deleting the messages that are done with."""

import time

from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType

from .broker import MAX_MESSAGE, TIMEOUT, Broker, PartitionId, Topic, once_settled

KEPT, ERRORS, COUNTS, DEAD, STATE, WORKERS, SAMPLE = "kept", "errors", "counts", "dead", "state", "workers", "sample"
#: Seconds between calls of `trim`.
TRIM_PERIOD = 300
_WEEK = 7 * 86400
#: A retention of a hundred years marks a topic as one for `trim`. It leaves those with any other alone.
_CENTURY = "3155760000000"
_LARGE = {"max.message.bytes": str(MAX_MESSAGE), "cleanup.policy": "delete"}
_TRIMMED = _LARGE | {"retention.ms": _CENTURY}
_PERMANENT = _LARGE | {"retention.ms": "-1"}
_BRIEF = _LARGE | {"retention.ms": "3600000", "segment.ms": "600000"}
#: Only closed segments are compacted, and all the rest is read whenever a partition changes hands.
_COMPACT = _LARGE | {"cleanup.policy": "compact", "segment.ms": "600000"}
#: Partitions and settings.
_OF_A_TRIGGER = {
    KEPT: (4, _TRIMMED),
    ERRORS: (1, _TRIMMED),
    COUNTS: (1, _TRIMMED),
    DEAD: (1, _PERMANENT),
    STATE: (12, _COMPACT),
    WORKERS: (1, _BRIEF),
    SAMPLE: (1, _BRIEF),
}
_INPUT = 12, _TRIMMED

#: A trigger's own topics, by their role.
Outputs = dict[str, Topic]


def name_of(broker: Broker, trigger: str, role: str) -> str:
    return f"{broker.prefix}.{trigger}.{role}"


def of_triggers(broker: Broker, triggers: list[str]) -> list[Outputs]:
    shapes = {name_of(broker, trigger, role): shape for trigger in triggers for role, shape in _OF_A_TRIGGER.items()}
    found = {topic.name: topic for topic in _ensure(broker, shapes)} if triggers else {}
    return [{role: found[name_of(broker, trigger, role)] for role in _OF_A_TRIGGER} for trigger in triggers]


def control(broker: Broker) -> list[Topic]:
    """The topic of the menus, and that of the models."""
    return _ensure(broker, {f"{broker.prefix}.menus": (1, _COMPACT), f"{broker.prefix}.models": (1, _PERMANENT)})


def of_input(broker: Broker, name: str) -> Topic:
    return _ensure(broker, {name: _INPUT})[0]


def message_limit(broker: Broker, *topics: Topic) -> int:
    """The largest value that all of the topics take, with room for its key and headers."""
    limit = min(MAX_MESSAGE, *(int(_setting(broker, topic.name, "max.message.bytes")) for topic in topics))
    return limit - min(4096, limit // 4)


def trim(broker: Broker, topic: Topic, done: dict[PartitionId, int]) -> None:
    """Delete a topic's messages before some offsets, as far as they are a week old, if it was created here."""
    if _setting(broker, topic.name, "retention.ms") != _CENTURY:
        return
    begun = [partition for partition in topic.partition_ids if done.get(partition, 0) > 0]
    young = broker.offsets(begun, int(1000 * (time.time() - _WEEK)))
    delete_before(broker, topic, {at: first if 0 <= first < done[at] else done[at] for at, first in young.items()})


def delete_before(broker: Broker, topic: Topic, offsets: dict[PartitionId, int]) -> None:
    if offsets:
        broker.check_unchanged([topic])
        cuts = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        for answer in broker.admin.delete_records(cuts, request_timeout=TIMEOUT).values():
            answer.result()


def _setting(broker: Broker, topic: str, name: str) -> str:
    resource = ConfigResource(ResourceType.TOPIC, topic)
    found = once_settled(lambda: broker.admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result())
    return str(found[name].value)


def _new(name: str, partitions: int, settings: dict[str, str], brokers: int) -> NewTopic:
    """Kafka's default is one replica however many brokers there are, though a group's offsets get three."""
    if brokers >= 3:
        return NewTopic(name, partitions, 3, config=settings | {"min.insync.replicas": "2"})
    return NewTopic(name, partitions, 2 if brokers == 2 else -1, config=settings)


def _ensure(broker: Broker, shapes: dict[str, tuple[int, dict[str, str]]]) -> list[Topic]:
    cluster = broker.metadata()
    missing = [_new(name, *shape, len(cluster.brokers)) for name, shape in shapes.items() if name not in cluster.topics]
    if missing:
        for answer in broker.admin.create_topics(missing, request_timeout=TIMEOUT).values():
            error = answer.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise error
    return once_settled(broker.describe, shapes)
