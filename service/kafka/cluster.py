"""The service's part in a cluster: it publishes menus, collects the workers' output, and watches them."""

import asyncio
import contextlib
import threading
import time
from collections import defaultdict
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, TopicPartition

from ...events.arrow.ipc import StreamDecoder
from ...events.errors import SieveError
from ...events.limits import Allowance
from ...filters.accounting.kept_columns import WEIGHT
from ...filters.evaluation.sample import Drawn
from ..engine import Engine
from ..hosted import HostedTrigger
from . import heartbeats as gossip
from . import topics
from .broker import Broker, is_end
from .collector import Collector
from .control import Publisher
from .messages import Heartbeat, as_memory
from .threads import Retrying

#: A worker counts as gone after this many silent seconds; one that stopped with a fault is listed for longer.
_SILENT, _SILENT_FAULT = 5, 60
_LAG_PERIOD = 1


class Cluster:
    def __init__(self, address: str, engine: Engine) -> None:
        broker = Broker(address)
        _ = broker.admin  # A wrong setting is refused now. An absent broker is waited for.
        self._broker, self._engine, self._stopping = broker, engine, threading.Event()
        self._collector = Collector(broker, engine)
        #: Each is replaced and never changed, as several threads read them.
        self._outputs: dict[HostedTrigger, dict[str, topics.Topic]] = {}
        self._published: dict[str, str] = {}
        self._lags: dict[str, tuple[int | None, int | None]] = {}
        self._workers: defaultdict[str, dict[str, tuple[float, Heartbeat]]] = defaultdict(dict)
        #: By trigger, the topic that its workers last said they read.
        self._sources: dict[str, str] = {}
        self._threads: dict[str, Retrying] = {}
        for name in ("publish", "collect", "listen", "measure", "trim"):
            self._threads[name] = Retrying(broker, getattr(self, f"_{name}"), self._stopping)

    async def close(self) -> None:
        """A thread that waits for an absent broker is left behind; it can store nothing more."""
        self._stopping.set()
        deadline = time.monotonic() + 3
        for thread in self._threads.values():
            await asyncio.to_thread(thread.join, max(deadline - time.monotonic(), 0))

    def _going(self, name: str) -> bool:
        if thread := self._threads.get(name):
            thread.fault = None
        return not self._stopping.is_set()

    def _publish(self) -> None:
        publisher = Publisher(self._broker)
        while not self._stopping.wait(0.1):
            for name, hosted in list(self._engine.triggers.items()):
                if hosted not in self._outputs:
                    self._outputs = self._outputs | {hosted: topics.of_trigger(self._broker, name)}
                trigger, note = hosted.trigger, publisher.published.get(name)
                if trigger is None and note:
                    publisher.withdraw(name)
                elif trigger and (note is None or note.menu != trigger.program.menu_hash):
                    files = {
                        reference: self._engine.models.ever[reference].file
                        for reference in trigger.menu.models.values()
                    }
                    publisher.publish(name, trigger, files)
            self._published = {name: note.menu for name, note in publisher.published.items()}
            self._going("publish")

    def _collect(self) -> None:
        if not (outputs := self._outputs):
            self._stopping.wait(0.1)
            return
        with contextlib.closing(self._collector.collect(outputs)) as steps:
            for _ in steps:
                if not self._going("collect") or outputs is not self._outputs:
                    return

    def _listen(self) -> None:
        if not (outputs := self._outputs):
            self._stopping.wait(0.1)
            return
        roles = {
            own[role].name: (hosted, role)
            for hosted, own in outputs.items()
            for role in (topics.WORKERS, topics.SAMPLE)
        }
        starts = [TopicPartition(own[topics.SAMPLE].name, 0, OFFSET_END) for own in outputs.values()]
        starts += [gossip.recent(self._broker, own[topics.WORKERS]) for own in outputs.values()]
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign(starts)
            while self._going("listen") and outputs is self._outputs:
                for message in (each for each in consumer.consume(1000, 0.2) if not is_end(each)):
                    hosted, role = roles[message.topic()]
                    with contextlib.suppress(SieveError):
                        (self._hear if role == topics.WORKERS else _adopt_sample)(hosted, message)

    def _hear(self, hosted: HostedTrigger, message: Any) -> None:
        heartbeat, now = Heartbeat.load(message.value()), time.time()
        self._sources[hosted.name] = heartbeat.topic
        heard = self._workers[hosted.name] | {heartbeat.worker: (min(message.timestamp()[1] / 1000, now), heartbeat)}
        self._workers[hosted.name] = {name: each for name, each in heard.items() if each[0] > now - _SILENT_FAULT}

    def _measure(self) -> None:
        self._lags = {}  # After a failure, the last ones no longer hold.
        while not self._stopping.wait(_LAG_PERIOD):
            self._broker.admin.list_topics(timeout=5)  # So that an absent broker shows even with no trigger.
            self._lags = {hosted.name: self._lag(hosted) for hosted in self._outputs}
            self._going("measure")

    def _lag(self, hosted: HostedTrigger) -> tuple[int | None, int | None]:
        """The offsets that no worker has judged, and those not yet stored, as far as they are known."""
        source = self._sources.get(hosted.name, hosted.name)
        places = topics.Topic(source, self._broker.partitions(source)).places
        judged = self._broker.committed(self._broker.group(hosted.name), places)
        judged |= self._broker.offsets([place for place in places if judged[place] < 0], OFFSET_BEGINNING)
        stored = {place: cursor.offset for place, cursor in self._collector.cursors_of(hosted).items()}
        ends = self._broker.offsets([*judged, *stored])
        lag, uncollected = (
            sum(max(ends[place] - offset, 0) for place, offset in each.items()) if each else None
            for each in (judged, stored)
        )
        return lag, uncollected

    def _trim(self) -> None:
        topics.trim(self._broker, {place: cursor.offset for place, cursor in self._collector.cursors.items()})
        self._going("trim")
        self._stopping.wait(topics.TRIM_PERIOD)

    def status(self) -> dict[str, Any]:
        faults = list(dict.fromkeys(thread.fault for thread in self._threads.values() if thread.fault))
        triggers = {name: self._trigger(hosted) for name, hosted in self._engine.triggers.items()}
        return {"broker": self._broker.servers, "faults": faults, "triggers": triggers}

    def _trigger(self, hosted: HostedTrigger) -> dict[str, Any]:
        menu, now = hosted.trigger.program.menu_hash if hosted.trigger else None, time.time()
        cursors = self._collector.cursors_of(hosted).values()
        lag, uncollected = self._lags.get(hosted.name, (None, None))
        workers = [
            {
                "id": name,
                "ready": not beat.fault,
                "fault": beat.fault,
                "menu": beat.menu,
                "partitions": sorted(beat.partitions),
            }
            for name, (at, beat) in sorted(self._workers[hosted.name].items())
            if not beat.gone and at > now - (_SILENT_FAULT if beat.fault else _SILENT)
        ]
        return {
            "published": self._published.get(hosted.name) == menu,
            "lag": lag,
            "uncollected": uncollected,
            # A zero until the stored counts are read would look like a fall, and then like new losses.
            "dead_letters": sum(cursor.dead_letters for cursor in cursors) if cursors else None,
            "lost": sum(cursor.lost for cursor in cursors) if cursors else None,
            "workers": workers,
        }


def _adopt_sample(hosted: HostedTrigger, message: Any) -> None:
    trigger, headers, memory = hosted.trigger, dict(message.headers() or ()), as_memory(message.value() or b"")
    if trigger and trigger.sample and headers.get(gossip.MENU) == trigger.program.menu_hash.encode():
        seen = int(headers[gossip.SEEN])
        for batch in StreamDecoder(Allowance(1 << 26, 1 << 20)).rest(memory, len(memory)):
            trigger.sample.adopt(Drawn(batch, np.array(batch.arrow[WEIGHT]), float(headers[gossip.CHANCE])), seen)
            seen = 0
