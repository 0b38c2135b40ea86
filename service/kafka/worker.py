"""`eventsieve consume`: one of the workers that share a trigger's input topic."""

import contextlib
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from ...events.errors import Invalid
from ...events.limits import Allowance
from ...filters.trigger import Trigger
from ..errors import Unavailable
from ..logs import log, start_logging
from ..names import check_name
from ..settings import Settings
from ..warmup import warm_up
from . import topics
from .broker import Broker
from .control import Follower, Publisher
from .heartbeats import BEAT, SAMPLE_PERIOD, Gossip
from .judging import Judge, Timing
from .messages import Demand, Heartbeat
from .outbox import Outbox
from .probes import serve_probes
from .session import Session
from .sharing import Sharing
from .threads import Retrying


def consume(
    broker: Broker,
    name: str,
    topic: str | None,
    trigger: Trigger | None,
    timing: Timing,
    skip_lost: bool,
    port: int | None,
) -> None:
    """Work until SIGINT or SIGTERM. Without a `trigger`, its menu is the one that the service activates."""
    check_name(name)
    settings, stopping = Settings.of(), threading.Event()
    start_logging(settings.log_level)
    if trigger:
        timing.check(trigger)
    with broker.explained():
        if topic and not broker.partitions(topic):
            raise Invalid(f'there is no topic "{topic}" at {broker.servers}')
        worker = Worker(broker, name, topics.of_input(broker, topic or name), trigger, timing, settings, stopping)
    with serve_probes(settings.host, port, lambda: worker.fault) if port is not None else contextlib.nullcontext():
        warm_up()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopping.set())
        worker.run(skip_lost)


class Worker:
    def __init__(
        self,
        broker: Broker,
        name: str,
        source: topics.Topic,
        trigger: Trigger | None,
        timing: Timing,
        settings: Settings,
        stopping: threading.Event,
    ) -> None:
        self._broker, self._name, self._source, self._timing, self._stopping = broker, name, source, timing, stopping
        self._id = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._allowance = partial(Allowance, settings.max_decoded_bytes, settings.max_rows)
        self._outputs = topics.of_trigger(broker, name)
        self._limit = topics.message_limit(
            broker, *(self._outputs[role] for role in (topics.KEPT, topics.ERRORS, topics.DEAD))
        )
        self._sharing, self._gossip = Sharing(self._ends), Gossip(broker, self._outputs, stopping)
        self._chores: list[Callable[[], None]] = [
            partial(self._gossip.run, self._id, self._heartbeat, self._sharing.hear),
            self._trim,
        ]
        if trigger:
            Publisher(broker).describe(name, trigger)
            self._current: Callable[[], Trigger | str] = lambda: trigger
        else:
            follower = Follower(broker, name, timing.check, stopping)
            self._current = lambda: follower.current
            self._chores.append(follower.follow)
        #: Why it is not ready.
        self.fault: str | None = "it is starting"
        self._working: tuple[str | None, dict[int, Demand]] = None, {}

    def _ends(self) -> dict[int, int]:
        return {number: end for (_, number), end in self._broker.offsets(self._source.places).items()}

    def _trim(self) -> None:
        topics.trim(self._broker, self._broker.committed(self._broker.group(self._name), self._source.places))
        self._stopping.wait(topics.TRIM_PERIOD)

    def _heartbeat(self) -> Heartbeat:
        menu, demands = self._working
        return Heartbeat(
            worker=self._id,
            topic=self._source.name,
            menu=menu,
            fault=self.fault,
            gone=self._stopping.is_set(),
            partitions=demands,
        )

    def _set(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            print(f"not ready: {fault}" if fault else f"worker {self._id} is ready", file=sys.stderr, flush=True)

    def run(self, skip_lost: bool) -> None:
        threads = [Retrying(self._broker, chore, self._stopping) for chore in self._chores]
        try:
            while not self._stopping.is_set():
                trigger = self._current()
                if isinstance(trigger, str):  # Outside the group, it leaves the partitions to others.
                    self._set(trigger)
                    self._stopping.wait(0.05)
                    continue
                try:
                    with self._broker.explained():
                        self._work(trigger, skip_lost)
                except (Unavailable, Invalid) as error:  # It was let in at the start, so a refusal may pass too.
                    self._set(str(error))
                    self._stopping.wait(0.5)
        except Exception as error:
            self.fault = str(error)
            raise
        finally:
            failed = not self._stopping.is_set()
            self._stopping.set()
            for thread in threads:
                thread.join()
            self._gossip.farewell(self._heartbeat().model_copy(update={"gone": not failed}))

    def _judge_for(self, trigger: Trigger) -> Judge:
        log.info("menu", extra={"fields": {"menu": trigger.program.menu_hash}})
        return Judge(trigger, self._timing, self._sharing, Outbox(trigger, self._outputs, self._limit), self._allowance)

    def _work(self, trigger: Trigger, skip_lost: bool) -> None:
        """One session, until there is no menu to work with."""
        group, measured, sampled = self._broker.group(self._name), 0.0, time.monotonic()
        session = Session(
            self._broker, group, self._id, self._source.name, self._outputs, self._judge_for(trigger), skip_lost
        )
        try:
            while not self._stopping.is_set() and isinstance(current := self._current(), Trigger):
                if current is not trigger:
                    session.swap(self._judge_for(trigger := current))
                session.step()
                if (now := time.monotonic()) - measured >= (0 if trigger.program.stateful_rules else BEAT):
                    demands = self._sharing.measure(trigger, list(session.partitions.values()))
                    self._working, measured = (trigger.program.menu_hash, demands), now
                    self._set(None if session.joined else self.fault and "it is joining the other workers")
                if now - sampled >= SAMPLE_PERIOD:
                    self._gossip.share_sample(trigger)
                    sampled = now
            self._gossip.share_sample(trigger)
        finally:
            self._working = None, {}
            session.close()
