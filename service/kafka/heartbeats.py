"""What workers tell each other and the service beside the events: heartbeats, and samples for drift."""

import contextlib
import threading
from collections.abc import Callable

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, TopicPartition

from ...events.arrow.arrays import wrap
from ...events.arrow.batch import Batch
from ...events.errors import TooLarge, Unreadable
from ...filters.accounting.kept_columns import WEIGHT
from ...filters.trigger import Trigger
from . import topics
from .broker import Broker, is_end
from .messages import USUAL_BYTES, Heartbeat, split
from .topics import Topic

#: Seconds between heartbeats, and between samples.
BEAT, SAMPLE_PERIOD = 0.25, 5
#: A new listener reads so many past heartbeats, which tell of partitions that have no owner now.
_PAST = 500
MENU, CHANCE, SEEN = "sieve-menu", "sieve-chance", "sieve-seen"


def recent(broker: Broker, topic: Topic) -> TopicPartition:
    place = topic.name, 0
    first, end = (broker.offsets([place], at)[place] for at in (OFFSET_BEGINNING, OFFSET_END))
    return TopicPartition(*place, max(end - _PAST, first))


class Gossip:
    """Nothing here is needed for a right result, so nothing is waited for."""

    def __init__(self, broker: Broker, outputs: dict[str, Topic], stopping: threading.Event) -> None:
        self._broker, self._outputs, self._stopping = broker, outputs, stopping
        self._producer = broker.producer(idempotent=False)

    def run(self, worker: str, heartbeat: Callable[[], Heartbeat], hear: Callable[[Heartbeat, float], None]) -> None:
        """Until it is stopped, or Kafka fails."""
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([recent(self._broker, self._outputs[topics.WORKERS])])
            while not self._stopping.is_set():
                self._send(topics.WORKERS, heartbeat().dump(), worker)
                for message in consumer.consume(10_000, BEAT):
                    if not is_end(message) and message.key() != worker.encode():
                        with contextlib.suppress(Unreadable):
                            hear(Heartbeat.load(message.value()), message.timestamp()[1] / 1000)

    def farewell(self, heartbeat: Heartbeat) -> None:
        self._send(topics.WORKERS, heartbeat.dump(), heartbeat.worker)
        self._producer.flush(2)

    def share_sample(self, trigger: Trigger) -> None:
        if trigger.sample is None:
            return
        seen, period = trigger.sample.seen, trigger.sample.close_period()
        for events, weights, chance in period:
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
