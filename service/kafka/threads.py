"""Work in the background that outlasts a broker's absence."""

import threading
from collections.abc import Callable

from ...events.errors import SieveError
from ..logs import log
from .broker import Broker


class Retrying(threading.Thread):
    """Runs some work again whenever it fails, until `stopping` is set. The work clears `fault` once it is going."""

    def __init__(self, broker: Broker, work: Callable[[], None], stopping: threading.Event) -> None:
        super().__init__(name="eventsieve-kafka", daemon=True)
        self._broker, self._work, self._stopping = broker, work, stopping
        self.fault: str | None = None
        self.start()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                with self._broker.explained():
                    self._work()
            except Exception as error:  # Whatever it is, the next attempt may succeed.
                if str(error) != self.fault and not self._stopping.is_set():
                    log.error("%s", error, exc_info=not isinstance(error, SieveError))
                self.fault = str(error)
                self._stopping.wait(1)
