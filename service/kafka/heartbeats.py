"""What workers tell each other and the service beside the events: heartbeats, and samples for drift."""

import contextlib
from collections.abc import Callable

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, TopicPartition

from ...events.arrow.arrays import wrap
from ...events.arrow.batch import Batch
from ...events.errors import TooLarge, Unreadable
from ...filters.accounting.kept_columns import WEIGHT
from ...filters.trigger import Trigger
from . import topics
from .background import Steps
from .broker import Broker, Topic, is_end
from .messages import USUAL_BYTES, split
from .notes import Heartbeat

#: In seconds.
HEARTBEAT_PERIOD = 0.25
SAMPLE_PERIOD = 5
#: A new listener reads so many past heartbeats, which tell of partitions that have no owner now.
_PAST = 500
#: The headers of a sample.
MENU, CHANCE, SEEN = "sieve-menu", "sieve-chance", "sieve-seen"


def recent(broker: Broker, topic: Topic) -> TopicPartition:
    partition = topic.name, 0
    first, end = (broker.offsets([partition], at)[partition] for at in (OFFSET_BEGINNING, OFFSET_END))
    return TopicPartition(*partition, max(end - _PAST, first))


class Heartbeats:
    """Nothing here is needed for a right result, so nothing is waited for."""

    def __init__(self, broker: Broker, outputs: topics.Outputs) -> None:
        self._broker = broker
        self._outputs = outputs
        self._producer = broker.producer(idempotent=False)

    def exchange(self, worker: str, own: Callable[[], Heartbeat], hear: Callable[[Heartbeat, float], None]) -> Steps:
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([recent(self._broker, self._outputs[topics.WORKERS])])
            while True:
                self._send(topics.WORKERS, own().dump(), worker)
                for message in consumer.consume(10_000, HEARTBEAT_PERIOD):
                    if not is_end(message) and message.key() != worker.encode():
                        with contextlib.suppress(Unreadable):
                            hear(Heartbeat.load(message.value()), message.timestamp()[1] / 1000)
                yield

    def send_last(self, heartbeat: Heartbeat) -> None:
        self._send(topics.WORKERS, heartbeat.dump(), heartbeat.worker)
        self._producer.flush(2)

    def send_sample(self, trigger: Trigger) -> None:
        if trigger.sample is None:
            return
        seen = trigger.sample.seen
        for events, weights, chance in trigger.sample.close_period():
            columns = events.arrow.drop_columns([WEIGHT] if WEIGHT in events.layout.positions else [])
            with contextlib.suppress(TooLarge):
                for value in split(Batch.of(columns.append_column(WEIGHT, wrap(np.array(weights)))), USUAL_BYTES):
                    headers = {MENU: trigger.program.menu_hash, CHANCE: repr(chance), SEEN: str(seen)}
                    self._send(topics.SAMPLE, value, None, headers)
                    seen = 0

    def _send(self, role: str, value: bytes, key: str | None, headers: dict[str, str] | None = None) -> None:
        with contextlib.suppress(BufferError):
            self._producer.produce(self._outputs[role].name, value, key, 0, headers=headers)
        self._producer.poll(0)
