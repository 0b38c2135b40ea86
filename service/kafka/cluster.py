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
from . import heartbeats, topics
from .background import Background, Steps
from .broker import Broker, PartitionId, is_end
from .collector import Collector
from .control import MenuPublisher
from .messages import as_memory
from .notes import Heartbeat

#: A worker counts as gone after this many silent seconds; one that stopped with a fault is listed for longer.
_SILENT, _SILENT_FAULT = 5, 60
#: Seconds between looks at the triggers, and between questions to the broker about topics and lag.
_LOOK_PERIOD, _ASK_PERIOD = 0.1, 1


class Cluster:
    def __init__(self, address: str, engine: Engine) -> None:
        self._broker = Broker(address)
        _ = self._broker.admin  # A wrong setting is refused now. An absent broker is waited for.
        self._engine = engine
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._publisher: MenuPublisher | None = None
        self._collector: Collector | None = None
        #: Each is replaced and never changed, as several threads read them.
        self._outputs: dict[HostedTrigger, topics.Outputs] = {}
        self._lags: dict[str, dict[str, int | None]] = {}
        self._workers: defaultdict[str, dict[str, tuple[float, Heartbeat]]] = defaultdict(dict)
        #: By trigger, the topic that its workers last said they read.
        self._sources: dict[str, str] = {}
        pauses = {self._publish: _LOOK_PERIOD, self._collect: 0, self._listen: 0, self._measure: _ASK_PERIOD}
        pauses[self._trim] = topics.TRIM_PERIOD
        self._threads = [Background(self._broker, work, self._stopping, pause) for work, pause in pauses.items()]

    async def close(self) -> None:
        """A thread that waits for an absent broker is left behind; it can store nothing more."""
        self._stopping.set()
        deadline = time.monotonic() + 3
        for thread in self._threads:
            await asyncio.to_thread(thread.join, max(deadline - time.monotonic(), 0))

    def _publish(self) -> Steps:
        """Keep the topics and the menus in them up to date. It starts again each second, to find changed topics."""
        if self._publisher is None or self._publisher.topics != topics.control(self._broker):
            self._publisher = MenuPublisher(self._broker)
        self._find_outputs()
        for _ in range(round(_ASK_PERIOD / _LOOK_PERIOD)):
            if len(self._outputs) != len(self._engine.triggers):
                self._find_outputs()
            triggers = {hosted.name: hosted.trigger for hosted in self._outputs}
            self._publisher.update(triggers, lambda reference: self._engine.models.ever[reference].file)
            yield

    def _find_outputs(self) -> None:
        triggers = list(self._engine.triggers.values())
        outputs = dict(zip(triggers, topics.of_triggers(self._broker, [each.name for each in triggers]), strict=True))
        if outputs != self._outputs:
            self._outputs = outputs

    def _collect(self) -> Steps:
        outputs = self._outputs
        if not outputs:
            self._stopping.wait(_LOOK_PERIOD)
            return
        self._collector = Collector(self._broker, self._engine, self._loop, outputs)
        with contextlib.closing(self._collector.collect()) as steps:
            while outputs is self._outputs:
                yield next(steps)

    def _listen(self) -> Steps:
        outputs = self._outputs
        if not outputs:
            self._stopping.wait(_LOOK_PERIOD)
            return
        handlers = {own[topics.WORKERS].name: (self._hear, hosted) for hosted, own in outputs.items()}
        handlers |= {own[topics.SAMPLE].name: (_adopt_sample, hosted) for hosted, own in outputs.items()}
        starts = [TopicPartition(own[topics.SAMPLE].name, 0, OFFSET_END) for own in outputs.values()]
        starts += [heartbeats.recent(self._broker, own[topics.WORKERS]) for own in outputs.values()]
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign(starts)
            while outputs is self._outputs:
                for message in (each for each in consumer.consume(1000, 0.2) if not is_end(each)):
                    handle, hosted = handlers[message.topic()]
                    with contextlib.suppress(SieveError):
                        handle(hosted, message)
                yield

    def _hear(self, hosted: HostedTrigger, message: Any) -> None:
        heartbeat = Heartbeat.load(message.value())
        now = time.time()
        self._sources[hosted.name] = heartbeat.topic
        heard = self._workers[hosted.name] | {heartbeat.worker: (min(message.timestamp()[1] / 1000, now), heartbeat)}
        self._workers[hosted.name] = {name: each for name, each in heard.items() if each[0] > now - _SILENT_FAULT}

    def _measure(self) -> Steps:
        self._lags = {}  # After a failure, the last ones no longer hold.
        while True:
            self._broker.admin.list_topics(timeout=5)  # So that an absent broker shows even with no trigger.
            self._lags = {hosted.name: self._lag(hosted) for hosted in self._outputs}
            yield

    def _lag(self, hosted: HostedTrigger) -> dict[str, int | None]:
        """The offsets that no worker has judged, and those not yet stored, as far as they are known."""
        source = self._broker.find(self._sources.get(hosted.name, hosted.name))
        judged = self._broker.judged(hosted.name, source) if source else {}
        judged |= self._broker.offsets([at for at, offset in judged.items() if offset < 0], OFFSET_BEGINNING)
        stored = self._collector.stored_of(hosted) if self._collector else {}
        collected = {at: each.offset for at, each in stored.items()}
        return {"lag": self._waiting(judged), "uncollected": self._waiting(collected)}

    def _waiting(self, done: dict[PartitionId, int]) -> int | None:
        return sum(max(end - done[at], 0) for at, end in self._broker.offsets(done).items()) if done else None

    def _trim(self) -> Steps:
        if self._collector:
            self._collector.trim()
        yield

    def status(self) -> dict[str, Any]:
        faults = list(dict.fromkeys(thread.fault for thread in self._threads if thread.fault))
        triggers = {name: self._status_of(hosted) for name, hosted in self._engine.triggers.items()}
        return {"broker": self._broker.servers, "faults": faults, "triggers": triggers}

    def _status_of(self, hosted: HostedTrigger) -> dict[str, Any]:
        active = hosted.trigger.program.menu_hash if hosted.trigger else None
        note = self._publisher.published.get(hosted.name) if self._publisher else None
        status: dict[str, Any] = {"published": (note.menu if note else None) == active}
        status |= self._lags.get(hosted.name, {"lag": None, "uncollected": None})
        stored = self._collector.stored_of(hosted).values() if self._collector else ()
        for count in ("dead_letters", "lost", "misplaced"):
            # A zero until the stored counts are read would look like a fall, and then like new losses.
            status[count] = sum(getattr(each, count) for each in stored) if stored else None
        status["workers"] = [
            {
                "id": name,
                "ready": not beat.fault,
                "fault": beat.fault,
                "menu": beat.menu,
                "partitions": sorted(beat.partitions),
            }
            for name, (at, beat) in sorted(self._workers[hosted.name].items())
            if not beat.gone and at > time.time() - (_SILENT_FAULT if beat.fault else _SILENT)
        ]
        return status


def _adopt_sample(hosted: HostedTrigger, message: Any) -> None:
    trigger = hosted.trigger
    headers = dict(message.headers() or ())
    if trigger and trigger.sample and headers.get(heartbeats.MENU) == trigger.program.menu_hash.encode():
        seen = int(headers[heartbeats.SEEN])
        memory = as_memory(message.value() or b"")
        for batch in StreamDecoder(Allowance(1 << 26, 1 << 20)).rest(memory, len(memory)):
            trigger.sample.adopt(Drawn(batch, np.array(batch.arrow[WEIGHT]), float(headers[heartbeats.CHANCE])), seen)
            seen = 0
