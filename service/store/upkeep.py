"""The work that goes on in the background: archiving, retention, and forgetting old idempotency keys."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial

from ..logs import log, log_failure
from ..settings import Settings
from .archive import Archive, Stream
from .keys import Keys

#: The seconds between two rounds of retention and expiry on an idle service.
_CLEANING_PERIOD = 10
#: The seconds before a task that failed is tried again.
_RETRY_DELAY = 5


class Upkeep:
    def __init__(
        self, archive: Archive, keys: Keys, settings: Settings, streams: Callable[[], dict[Stream, int]]
    ) -> None:
        """`streams` gives each stream's newest `sieve_seq`."""
        self._archive = archive
        self._keys = keys
        self._settings = settings
        self._streams = streams
        #: By task, when it last failed, until it succeeds.
        self.failed: dict[str, float] = {}
        self._stop = asyncio.Event()

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        self._stop.set()
        await self._task

    async def _run(self) -> None:
        pace = self._settings.archive_seconds
        cleaned = 0.0
        while not self._stop.is_set():
            moved = False
            for stream, last in self._streams().items():
                if self._archive.has_work(stream, last) and not self._stop.is_set():
                    moved |= bool(await self._try(f"archive {stream.folder}", partial(self._archive.move, stream)))
            if moved or time.monotonic() - cleaned >= min(pace, _CLEANING_PERIOD):
                cleaned = time.monotonic()
                await self._try("apply the retention", self._archive.retain)
                await self._try("forget old keys", self._expire)
            if not moved:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), max(min(pace, 1), pace / 60))

    async def _expire(self) -> None:
        while not self._stop.is_set() and await self._keys.expire(self._settings.key_seconds):
            pass

    async def _try(self, task: str, work: Callable[[], Awaitable[object]]) -> object:
        delay = min(self._settings.archive_seconds, _RETRY_DELAY)
        if task in self.failed and time.monotonic() - self.failed[task] < delay:
            return None
        try:
            result = await work()
        except Exception as error:  # The events stay in the database, and the other tasks go on.
            if task not in self.failed:
                log_failure(f"cannot {task}, and will keep trying", error)
            self.failed[task] = time.monotonic()
            return None
        if self.failed.pop(task, None):
            log.warning("can %s again", task)
        return result
