"""The running service, whatever its front door: named triggers and models on one data folder."""

import asyncio
import json
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from ..events.errors import Invalid, no_such
from ..filters.menu.loading import load_menu
from ..filters.menu.schema import Menu
from ..filters.trigger import Trigger
from .errors import Conflict, NotFound
from .ingest.capacity import Gate, MemoryLimit
from .settings import Settings
from .store.archive import Archive, Stream
from .store.chunks import ERRORS, KEPT, stream_base
from .store.database import Database
from .store.journal import Journal
from .store.keys import Keys
from .store.ledger import Ledger
from .store.pages import read_page
from .store.registry import Registry, Version
from .store.upkeep import Upkeep
from .store.writer import Statement, Writer

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise Invalid(f"{name!r:.80} is no name: use up to 64 letters, digits, dots, dashes and underscores")


@dataclass(eq=False)
class HostedTrigger:
    """A named trigger. A request takes `trigger` once, so it sees one menu however often that is swapped."""

    name: str
    ledger: Ledger
    #: None once it is deleted; its events and counts stay.
    trigger: Trigger | None = None
    #: Held by whoever reads the ledger's state to make the next.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    replaying: asyncio.Lock = field(default_factory=asyncio.Lock)

    def active(self) -> Trigger:
        if self.trigger is None:
            raise NotFound(f'trigger "{self.name}" was deleted; activate a menu to bring it back')
        return self.trigger

    def streams(self) -> dict[Stream, int]:
        """The newest `sieve_seq` of its kept and of its error events."""
        return {Stream.of(self.name, self.ledger.number, kind): self.ledger.seqs[kind] for kind in (KEPT, ERRORS)}

    def describe(self) -> dict[str, Any]:
        trigger = self.active()
        return {"name": self.name, "menu": trigger.program.menu_hash} | trigger.menu.document()


class Engine:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.writer = Writer(database.connection)
        self.journal, self.models = Journal(self.writer), Registry(database, self.writer)
        self.keys, self.archive = Keys(database, self.writer), Archive(database, self.writer, settings)
        self.upkeep = Upkeep(self.archive, self.keys, settings, self._streams)
        self.memory, self.gate = MemoryLimit(settings), Gate(settings.max_queue_seconds)
        #: The requests that were refused, by status.
        self.refusals = Counter[int]()
        self.triggers: dict[str, HostedTrigger] = {}
        self.stopping = False
        self._changing = asyncio.Lock()

    async def start(self) -> None:
        with self.database.reading() as connection:
            for number, name, created in connection.execute("SELECT id, name, created FROM triggers").fetchall():
                ledger = Ledger(number, created)
                ledger.restore(connection)
                hosted = self.triggers[name] = HostedTrigger(name, ledger)
                query = "SELECT menu FROM menus WHERE trigger = ? ORDER BY id DESC LIMIT 1"
                if text := connection.execute(query, (number,)).fetchone()[0]:
                    hosted.trigger = await self.build(load_menu(json.loads(text)), from_history=True)
                    ledger.totals = ledger.totals.under(hosted.trigger.program.scheme)
                    hosted.trigger.program.thresholds(ledger.keeper.state)  # Restores the states before any request.
        for stream in self._streams():
            self.archive.sweep(stream)
        self.upkeep.start()

    def _streams(self) -> dict[Stream, int]:
        return {stream: last for hosted in self.triggers.values() for stream, last in hosted.streams().items()}

    def stop_waiting(self) -> None:
        """End the reads that wait for events, so that they do not hold up a shutdown."""
        self.stopping = True
        for hosted in self.triggers.values():
            hosted.ledger.announce()

    async def close(self) -> None:
        await self.upkeep.close()
        await self.journal.drain()
        self.archive.close()
        self.keys.close()
        self.writer.close()

    def hosted(self, name: str) -> HostedTrigger:
        if name not in self.triggers:
            raise NotFound(no_such("trigger", name, self.triggers))
        return self.triggers[name]

    async def build(self, menu: Menu, from_history: bool = False) -> Trigger:
        """A trigger with its models pinned. A menu from the history may use models that have since been deleted."""
        find = self.models.ever.__getitem__ if from_history else self.models.find
        try:
            versions = {alias: find(reference) for alias, reference in menu.models.items()}
        except NotFound as error:
            raise Invalid(f"menu: {error}") from None
        pinned = menu.model_copy(update={"models": {alias: version.reference for alias, version in versions.items()}})
        models = {version.reference: await self.models.load(version) for version in versions.values()}
        return await asyncio.to_thread(Trigger.sampling, pinned, models)

    async def activate(self, name: str, menu: Menu, from_history: bool = False) -> HostedTrigger:
        check_name(name)
        async with self._changing:
            if twins := [other for other in self.triggers if other != name and other.lower() == name.lower()]:
                raise Conflict(
                    f'"{name}" and trigger "{twins[0]}" would share a folder on some disks; choose another name'
                )
            trigger, now = await self.build(menu, from_history), time.time()
            hosted = self.triggers.get(name) or HostedTrigger(name, Ledger(len(self.triggers) + 1, now))
            number = hosted.ledger.number
            created: Statement = "INSERT OR IGNORE INTO triggers VALUES (?, ?, ?, NULL)", (number, name, now)
            await self.writer.write(created, _menu_row(number, trigger))
            async with hosted.turn:
                previous = hosted.trigger.program.state_keys if hosted.trigger else set()
                hosted.ledger.keeper.prune(previous | trigger.program.state_keys)
                hosted.ledger.totals = hosted.ledger.totals.under(trigger.program.scheme)
                hosted.trigger = trigger
            self.triggers[name] = hosted
            return hosted

    def model_version(self, reference: str) -> Version:
        """Like `Registry.find`, but also a deleted version that a rollback has put back to work."""
        if any(
            hosted.trigger and reference in hosted.trigger.menu.models.values() for hosted in self.triggers.values()
        ):
            return self.models.ever[reference]
        return self.models.find(reference)

    def history(self, name: str) -> list[dict[str, Any]]:
        """Every menu that a trigger has had, oldest first; None where it was deleted."""
        query = "SELECT time, hash, menu FROM menus WHERE trigger = ? ORDER BY id"
        with self.database.reading() as connection:
            rows = connection.execute(query, (self.hosted(name).ledger.number,)).fetchall()
        return [
            {
                "version": number,
                "time": datetime.fromtimestamp(at, UTC).isoformat(),
                "menu": digest,
                "document": json.loads(text or "null"),
            }
            for number, (at, digest, text) in enumerate(rows, 1)
        ]

    async def roll_back(self, name: str, version: int | None) -> HostedTrigger:
        """Activate a menu from the history again; by default, the last before the present one."""
        history = self.history(name)
        earlier = history[:-1] if version is None else history[version - 1 : version]
        if not (documents := [entry["document"] for entry in earlier if entry["document"]]):
            raise NotFound(
                f'trigger "{name}" has no ' + ("earlier menu" if version is None else f"menu of version {version}")
            )
        return await self.activate(name, load_menu(documents[-1]), from_history=True)

    async def deactivate(self, name: str) -> None:
        async with self._changing:
            hosted = self.hosted(name)
            hosted.active()
            await self.writer.write(_menu_row(hosted.ledger.number, None))
            hosted.trigger = None

    async def add_model(self, name: str, data: bytes) -> Version:
        check_name(name)
        async with self._changing:
            return await self.models.add(name, data)

    async def delete_model(self, reference: str) -> None:
        async with self._changing:
            versions = self.models.matching(reference)
            for hosted in self.triggers.values():
                for version in versions:
                    if hosted.trigger and version.reference in hosted.trigger.menu.models.values():
                        raise Conflict(f'trigger "{hosted.name}" uses {version.reference}; change its menu first')
            with self.database.reading() as connection:
                used = connection.execute("SELECT DISTINCT value FROM menus, json_each(menu, '$.models')").fetchall()
            await self.models.delete(versions, {reference for (reference,) in used})

    async def archive_now(self, name: str) -> None:
        for stream, last in self.hosted(name).streams().items():
            while await self.archive.move(stream, last):
                pass

    async def page(
        self, name: str, stream: int, after: int, limit: int, path: str | None, wait: float, strict: bool = False
    ) -> tuple[pa.Table, int]:
        """Stored events after a cursor, and the next cursor. With none yet, it waits up to `wait` seconds for some.

        Events that retention has removed are passed over, or with `strict` are an error.
        """
        ledger = self.hosted(name).ledger
        if path is not None and path not in (paths := ledger.totals.report()["paths"]):
            raise NotFound(f'trigger "{name}" has {no_such("path", path, paths)}')
        after = max(after, ledger.keeper.state.replayed) if stream == ERRORS else after
        base, deadline = stream_base(ledger.number, stream), time.monotonic() + wait
        while True:
            growth = ledger.growth()
            table, after = await asyncio.to_thread(read_page, self.database, base, after, limit, path, strict)
            if table.num_rows or self.stopping or (left := deadline - time.monotonic()) <= 0:
                return table, after
            try:
                await asyncio.wait_for(growth.wait(), left)
            except TimeoutError:
                return table, after


def _menu_row(number: int, trigger: Trigger | None) -> Statement:
    menu = (trigger.program.menu_hash, json.dumps(trigger.menu.document())) if trigger else (None, None)
    return "INSERT INTO menus (trigger, time, hash, menu) VALUES (?, ?, ?, ?)", (number, time.time(), *menu)
