"""The work that goes on in the background: archiving, retention, and forgetting old idempotency keys."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Awaitable, Callable
from functools import partial

from ..errors import Unavailable
from ..logs import log
from ..settings import Settings
from .archive import Archive, Stream
from .keys import Keys

#: The least seconds between two tidyings of an idle service, and before a chore that failed is tried again.
_TIDY, _PAUSE = 10, 5


class Upkeep:
    def __init__(
        self, archive: Archive, keys: Keys, settings: Settings, streams: Callable[[], dict[Stream, int]]
    ) -> None:
        """`streams` gives each stream's newest `sieve_seq`."""
        self._archive, self._keys, self._settings, self._streams = archive, keys, settings, streams
        #: By chore, when it last failed, until it succeeds.
        self.failed: dict[str, float] = {}
        self._stop = asyncio.Event()

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        self._stop.set()
        await self._task

    async def _run(self) -> None:
        pace, tidied = self._settings.archive_seconds, 0.0
        while not self._stop.is_set():
            moved = False
            for stream, last in self._streams().items():
                if self._archive.has_work(stream, last) and not self._stop.is_set():
                    moved |= bool(await self._try(f"archive {stream.folder}", partial(self._archive.move, stream)))
            if moved or time.monotonic() - tidied >= min(pace, _TIDY):
                tidied = time.monotonic()
                await self._try("apply the retention", self._archive.retain)
                await self._try("forget old keys", self._expire)
            if not moved:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), max(min(pace, 1), pace / 60))

    async def _expire(self) -> None:
        while not self._stop.is_set() and await self._keys.expire(self._settings.key_seconds):
            pass

    async def _try(self, chore: str, work: Callable[[], Awaitable[object]]) -> object:
        if chore in self.failed and time.monotonic() - self.failed[chore] < min(self._settings.archive_seconds, _PAUSE):
            return None
        try:
            result = await work()
        except Exception as error:  # The events stay in the database, and the other chores go on.
            if chore not in self.failed:
                expected = isinstance(error, OSError | sqlite3.Error | Unavailable)
                log.error("cannot %s, and will keep trying: %s", chore, error, exc_info=not expected)
            self.failed[chore] = time.monotonic()
            return None
        if self.failed.pop(chore, None):
            log.warning("can %s again", chore)
        return result
