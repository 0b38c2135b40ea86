"""The parts of a running service on one data folder, and starting and stopping them."""

import asyncio
from collections import Counter

from .capacity import Gate, MemoryLimit
from .catalogue import Catalogue
from .settings import Settings
from .store.archive import Archive, Stream
from .store.database import Database
from .store.journal import Journal
from .store.keys import Keys
from .store.upkeep import Upkeep
from .store.writer import Writer


class Engine:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self.writer = Writer(database.connection)
        self.journal = Journal(self.writer)
        self.keys = Keys(database, self.writer)
        self.archive = Archive(database, self.writer, settings)
        self.upkeep = Upkeep(self.archive, self.keys, settings, self._streams)
        self.memory = MemoryLimit(settings)
        self.gate = Gate(settings.max_queue_seconds)
        self.catalogue = Catalogue(database, self.writer)
        self.models = self.catalogue.models
        self.triggers = self.catalogue.triggers
        self.hosted = self.catalogue.hosted
        #: The requests that were refused, by status.
        self.refusals = Counter[int]()

    async def start(self) -> None:
        await self.catalogue.restore()
        self.archive.start(self._streams())
        self.upkeep.start()

    def _streams(self) -> dict[Stream, int]:
        return {stream: last for hosted in self.triggers.values() for stream, last in hosted.streams().items()}

    def stop_waiting(self) -> None:
        """End the reads that wait for events."""
        for hosted in self.triggers.values():
            hosted.stopping = True
            hosted.ledger.announce()

    async def close(self) -> None:
        await self.upkeep.close()
        await self.journal.drain()
        self.archive.close()
        self.keys.close()
        self.writer.close()
        await asyncio.to_thread(self.database.erase_removed)
