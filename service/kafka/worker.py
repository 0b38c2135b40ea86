"""`eventsieve consume`: one of the workers that share a trigger's input topic."""

import contextlib
import secrets
import signal
import socket
import sys
import threading
import time
from dataclasses import dataclass
from functools import partial

from tenacity import retry_if_exception_type

from ...events.errors import Invalid
from ...events.limits import Allowance
from ...filters.trigger import Trigger
from ..errors import Unavailable
from ..logs import log, start_logging
from ..names import check_name
from ..settings import Settings
from ..warmup import warm_up
from . import control, topics
from .background import Background, Steps, until_stopped
from .broker import Broker, Topic
from .heartbeats import HEARTBEAT_PERIOD, SAMPLE_PERIOD, Heartbeats
from .judging import Judge, Timing
from .notes import Heartbeat, Note, PartitionReport, Reader
from .outbox import Outbox
from .probes import serve_probes
from .session import Session
from .sharing import BudgetSharing
from .writing import TransactionSize


@dataclass(frozen=True)
class WorkerOptions:
    #: The trigger's name.
    name: str
    topic: str
    #: Without it, the menu is the one that the service activates.
    trigger: Trigger | None
    timing: Timing
    skip_lost: bool


def consume(broker: Broker, options: WorkerOptions, port: int | None) -> None:
    """Work until SIGINT or SIGTERM."""
    check_name(options.name)
    settings = Settings.of()
    start_logging(settings.log_level)
    if options.trigger:
        options.timing.check(options.trigger)
    with broker.explained():
        if options.topic == options.name:
            topics.of_input(broker, options.topic)
        worker = Worker(broker, options, settings)
    with serve_probes(settings.host, port, lambda: worker.fault) if port is not None else contextlib.nullcontext():
        warm_up()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: worker.stopping.set())
        worker.run()


class Worker:
    def __init__(self, broker: Broker, options: WorkerOptions, settings: Settings) -> None:
        self._broker = broker
        self._options = options
        self._id = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._allowance = partial(Allowance, settings.max_decoded_bytes, settings.max_rows)
        self._source = self._find_source()
        self._sharing = BudgetSharing(self._ends)
        self._heartbeats = Heartbeats(broker, topics.of_triggers(broker, [options.name])[0])
        self._follower = control.MenuFollower(broker, options.name, options.timing.check)
        self._size = TransactionSize(1 << 25)
        notes: dict[str, Note] = {control.READER: Reader(topic=options.topic)}
        if options.trigger:
            notes[control.RULES] = control.rules_of(options.trigger)
        control.announce(broker, options.name, notes)
        self.stopping = threading.Event()
        #: Why it is not ready.
        self.fault: str | None = "it is starting"
        #: The hash of the menu in use, and the reports of its partitions.
        self._working: tuple[str | None, dict[int, PartitionReport]] = None, {}

    def _find_source(self) -> Topic:
        source = self._broker.find(self._options.topic)
        if source is None:
            raise Invalid(f'there is no topic "{self._options.topic}" at {self._broker.servers}')
        return source

    def _current(self) -> Trigger | str:
        return self._options.trigger or self._follower.current

    def _ends(self) -> dict[int, int]:
        return {number: end for (_, number), end in self._broker.offsets(self._source.partition_ids).items()}

    def _trim(self) -> Steps:
        control.trim_input(self._broker, self._options.name, self._find_source())
        yield

    def _heartbeat(self) -> Heartbeat:
        menu, reports = self._working
        return Heartbeat(
            worker=self._id,
            topic=self._options.topic,
            menu=menu,
            fault=self.fault,
            gone=self.stopping.is_set(),
            partitions=reports,
        )

    def _set_fault(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            print(f"not ready: {fault}" if fault else f"worker {self._id} is ready", file=sys.stderr, flush=True)

    def run(self) -> None:
        exchange = partial(self._heartbeats.exchange, self._id, self._heartbeat, self._sharing.hear)
        threads = [Background(self._broker, exchange, self.stopping)]
        threads.append(Background(self._broker, self._trim, self.stopping, topics.TRIM_PERIOD))
        if not self._options.trigger:
            threads.append(Background(self._broker, self._follower.follow, self.stopping))
        retrying = until_stopped(
            self.stopping,
            0.5,
            retry=retry_if_exception_type((Unavailable, Invalid)),  # It was let in at first, so a refusal may pass.
            before_sleep=lambda attempt: self._set_fault(str(attempt.outcome.exception())),
        )
        try:
            retrying(self._work)
        except Exception as error:
            self.fault = str(error)
            raise
        finally:
            failed = not self.stopping.is_set()
            self.stopping.set()
            for thread in threads:
                thread.join()
            self._heartbeats.send_last(self._heartbeat().model_copy(update={"gone": not failed}))

    def _work(self) -> None:
        while not self.stopping.is_set():
            trigger = self._current()
            if isinstance(trigger, str):  # Outside the group, it leaves the partitions to others.
                self._set_fault(trigger)
                self.stopping.wait(0.05)
            else:
                with self._broker.explained():
                    self._run_session(trigger)

    def _judge_for(self, trigger: Trigger, outputs: topics.Outputs, limit: int) -> Judge:
        log.info("menu", extra={"fields": {"menu": trigger.program.menu_hash}})
        return Judge(trigger, self._options.timing, self._sharing, Outbox(trigger, outputs, limit), self._allowance)

    def _run_session(self, trigger: Trigger) -> None:
        """Until there is no menu to work with."""
        broker = self._broker
        self._source = self._find_source()
        (outputs,) = topics.of_triggers(broker, [self._options.name])
        limit = topics.message_limit(broker, outputs[topics.KEPT], outputs[topics.ERRORS], outputs[topics.DEAD])
        judge = self._judge_for(trigger, outputs, limit)
        group = broker.group(self._options.name)
        session = Session(broker, group, self._id, self._source, judge, self._size, self._options.skip_lost)
        reported = 0.0
        sampled = time.monotonic()
        try:
            while not self.stopping.is_set():
                current = self._current()
                if isinstance(current, str):
                    break
                if current is not trigger:
                    trigger = current
                    session.swap(self._judge_for(trigger, outputs, limit))
                session.step()
                now = time.monotonic()
                if trigger.program.stateful_rules or now - reported >= HEARTBEAT_PERIOD:
                    reports = self._sharing.report(trigger, list(session.partitions.values()))
                    self._working = trigger.program.menu_hash, reports
                    reported = now
                    self._set_fault(None if session.joined else self.fault and "it is joining the other workers")
                if now - sampled >= SAMPLE_PERIOD:
                    self._heartbeats.send_sample(trigger)
                    sampled = now
            self._heartbeats.send_sample(trigger)
        finally:
            self._working = None, {}
            session.close()
