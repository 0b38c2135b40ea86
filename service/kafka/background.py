"""Work in the background that outlasts a broker's absence."""

import contextlib
import threading
from collections.abc import Callable, Generator
from typing import Any

from tenacity import Retrying, stop_when_event_set, wait_fixed

from ...events.errors import SieveError
from ..logs import cause, log
from .broker import Broker

#: Some work, which yields after each step.
Steps = Generator[None, None, None]


def until_stopped(stopping: threading.Event, pause: float, **options: Any) -> Retrying:
    """Retries with a pause between attempts, until `stopping` is set."""
    options |= {"sleep": stopping.wait, "retry_error_callback": lambda _: None}
    return Retrying(stop=stop_when_event_set(stopping), wait=wait_fixed(pause), **options)


class Background(threading.Thread):
    """Takes the steps of some work with a pause between them, and starts it again when it ends or fails."""

    def __init__(self, broker: Broker, work: Callable[[], Steps], stopping: threading.Event, pause: float = 0) -> None:
        super().__init__(name="eventsieve-kafka", daemon=True)
        self._broker = broker
        self._work = work
        self._stopping = stopping
        self._pause = pause
        #: Why the last step failed, until one succeeds.
        self.fault: str | None = None
        self.start()

    def run(self) -> None:
        until_stopped(self._stopping, 1, before_sleep=self._report)(self._take_steps)

    def _take_steps(self) -> None:
        while not self._stopping.is_set():
            with self._broker.explained(), contextlib.closing(self._work()) as steps:
                for _ in steps:
                    self.fault = None
                    if self._stopping.wait(self._pause):
                        return

    def _report(self, attempt: Any) -> None:
        error = attempt.outcome.exception()
        if str(error) != self.fault:
            is_ours = isinstance(error, SieveError)
            log.error("%s", error if is_ours else cause(error), exc_info=None if is_ours else error)
        self.fault = str(error)
