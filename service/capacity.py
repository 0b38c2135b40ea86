"""What keeps the service within its means under overload: room for bytes, and a gate before the threads."""

import asyncio
import contextlib
import threading
import time
from collections.abc import AsyncIterator

from ..events.limits import Allowance
from ..events.threads import thread_count
from .errors import Overloaded
from .settings import Settings


class Room:
    """The bytes that all requests in flight hold."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.used, self.lock = settings, 0, threading.Lock()


class Share(Allowance):
    """One request's part of the room: its body, what that decodes to or its answer, whichever is largest.

    Once it is released, another request may use it.
    """

    __slots__ = ("_held", "_room", "max_body")

    def __init__(self, room: Room) -> None:
        Allowance.__init__(self, room.settings.max_decoded_bytes, room.settings.max_rows)
        self._room, self._held, self.max_body = room, 0, room.settings.max_body_bytes

    def check(self, rows: int, size: int) -> None:
        Allowance(self.max_bytes, self.max_rows, self.bytes, self.rows).charge(rows, size)
        self.hold(self.bytes + size)

    def charge(self, rows: int, size: int) -> None:
        Allowance.charge(self, rows, size)
        if self.bytes > self._held:
            self.hold(self.bytes)

    def hold(self, size: int) -> None:
        """Grow to `size`. A request on its own always fits; among others it must leave room for smaller ones."""
        if size <= self._held:
            return
        room = self._room
        with room.lock:
            others = room.used - self._held
            if others and others + size + (size >> 2) > room.settings.max_bytes_in_flight:
                raise Overloaded(f"other requests hold {others:,} bytes, which leaves no room for this one; retry it")
            room.used, self._held = others + size, size

    def release(self) -> None:
        with self._room.lock:
            self._room.used -= self._held
        self._held = self.bytes = self.rows = 0


class Gate:
    """Lets a few requests at a time use the threads, and refuses those that would have to wait too long."""

    def __init__(self, most_seconds: float) -> None:
        self._most_seconds, self._places = most_seconds, 2 * thread_count()
        self._free = asyncio.Semaphore(self._places)
        self.waiting = 0
        #: How long recent requests have stayed inside.
        self._stay = 0.0

    @contextlib.asynccontextmanager
    async def passage(self) -> AsyncIterator[None]:
        if (wait := self.waiting * self._stay / self._places) > self._most_seconds:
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
