"""What protects the service under overload: a limit on the memory of requests, and a gate before the threads."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator

from ..events.kernels.threads import thread_count
from ..events.limits import Allowance
from .errors import Overloaded
from .settings import Settings


class MemoryLimit:
    """The bytes that all requests in flight hold."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._most = settings.max_bytes_in_flight
        self._lock = threading.Lock()
        self.used = 0

    def reservation(self) -> "Reservation":
        reservation = Reservation(self._settings.max_decoded_bytes, self._settings.max_rows)
        reservation.memory = self
        reservation.max_body = self._settings.max_body_bytes
        return reservation

    def resize(self, held: int, size: int) -> None:
        """A request on its own always fits; among others it must leave room for smaller ones."""
        with self._lock:
            others = self.used - held
            if size and others and others + size + (size >> 2) > self._most:
                raise Overloaded(f"other requests hold {others:,} bytes, which leaves no room for this one; retry it")
            self.used = others + size


class Reservation(Allowance):
    """One request's part of the memory limit: its body, what that decodes to or its answer, whichever is largest.

    Once it is released, another request may use it. A copy has no `memory`, and only counts.
    """

    memory: MemoryLimit | None = None
    max_body = _held = 0

    def check(self, rows: int, size: int) -> None:
        Allowance.check(self, rows, size)
        self.hold(self.bytes + size)

    def charge(self, rows: int, size: int) -> None:
        Allowance.charge(self, rows, size)
        if self.bytes > self._held:
            self.hold(self.bytes)

    def hold(self, size: int) -> None:
        if size > self._held and self.memory:
            self.memory.resize(self._held, size)
            self._held = size

    def release(self) -> None:
        if self.memory:
            self.memory.resize(self._held, 0)
        self._held = self.bytes = self.rows = 0


class Gate:
    """Lets a few requests at a time use the threads, and refuses those that would have to wait too long."""

    def __init__(self, most_seconds: float) -> None:
        self._most_seconds = most_seconds
        self._places = 2 * thread_count()
        self._free = asyncio.Semaphore(self._places)
        self.waiting = 0
        #: How long recent requests have stayed inside.
        self._stay = 0.0

    @contextlib.asynccontextmanager
    async def passage(self) -> AsyncIterator[None]:
        wait = self.waiting * self._stay / self._places
        if wait > self._most_seconds:
            raise Overloaded(f"about {wait:.2g} seconds of work are waiting already; retry, and send more slowly")
        self.waiting += 1
        try:
            await self._free.acquire()
        finally:
            self.waiting -= 1
        start = time.monotonic()
        try:
            yield
        finally:
            stay = time.monotonic() - start
            self._stay += (stay - self._stay) / 8 if self._stay else stay
            self._free.release()
