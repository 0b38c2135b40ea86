"""The service's triggers and models by name, and every change to them. Changes take turns."""

import asyncio
import time

from ..events.errors import Invalid, no_such
from ..events.kernels.threads import pool
from ..filters.menu.loading import load_menu
from ..filters.menu.schema import Menu
from ..filters.trigger import Trigger
from .errors import Conflict, NotFound
from .hosted import HostedTrigger
from .names import check_name
from .store.database import Database
from .store.ledger import Ledger
from .store.menus import menu_row, stored_triggers, trigger_row
from .store.registry import Registry, Version
from .store.writer import Writer

#: A new menu is compiled for so many of the latest layouts before it takes over.
_PREPARED = 4


class Catalogue:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database = database
        self._writer = writer
        self._changing = asyncio.Lock()
        self.models = Registry(database, writer)
        self.triggers: dict[str, HostedTrigger] = {}

    async def restore(self) -> None:
        for name, ledger in stored_triggers(self._database).items():
            hosted = self.triggers[name] = HostedTrigger(name, ledger, self._database)
            if document := hosted.history()[-1]["document"]:
                await _install(hosted, await self.build(load_menu(document), from_history=True))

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
            for other in self.triggers:
                if other != name and other.lower() == name.lower():
                    raise Conflict(
                        f'"{name}" and trigger "{other}" would share a folder on some disks; choose another name'
                    )
            trigger = await self.build(menu, from_history)
            hosted = self.triggers.get(name)
            if hosted is None:
                hosted = HostedTrigger(name, Ledger(len(self.triggers) + 1, time.time()), self._database)
            elif hosted.trigger:  # The old menu serves meanwhile.
                await asyncio.to_thread(trigger.runner.prepare, hosted.trigger.runner.plans.layouts[-_PREPARED:])
            row = await asyncio.to_thread(menu_row, hosted.ledger.number, trigger)
            await self._writer.write(trigger_row(name, hosted.ledger), row)
            await _install(hosted, trigger)
            self.triggers[name] = hosted
            return hosted

    async def roll_back(self, name: str, version: int | None) -> HostedTrigger:
        """Activate a menu from the history again; by default, the last before the present one."""
        history = await asyncio.to_thread(self.hosted(name).history)
        earlier = history[:-1] if version is None else history[version - 1 : version]
        documents = [past["document"] for past in earlier if past["document"]]
        if not documents:
            wanted = "earlier menu" if version is None else f"menu of version {version}"
            raise NotFound(f'trigger "{name}" has no {wanted}')
        return await self.activate(name, await asyncio.to_thread(load_menu, documents[-1]), from_history=True)

    async def deactivate(self, name: str) -> None:
        async with self._changing:
            hosted = self.hosted(name)
            hosted.active()
            await self._writer.write(menu_row(hosted.ledger.number, None))
            hosted.trigger = None

    def _users(self, reference: str) -> list[str]:
        """The triggers whose active menus use a model version."""
        menus = {name: hosted.trigger.menu for name, hosted in self.triggers.items() if hosted.trigger}
        return [name for name, menu in menus.items() if reference in menu.models.values()]

    def model_version(self, reference: str) -> Version:
        """Like `Registry.find`, but also a deleted version that a rollback has put back to work."""
        return self.models.ever[reference] if self._users(reference) else self.models.find(reference)

    async def add_model(self, name: str, data: bytes) -> Version:
        check_name(name)
        async with self._changing:
            return await self.models.add(name, data)

    async def delete_model(self, reference: str) -> None:
        async with self._changing:
            versions = self.models.matching(reference)
            for version in versions:
                if users := self._users(version.reference):
                    raise Conflict(f'trigger "{users[0]}" uses {version.reference}; change its menu first')
            await self.models.delete(versions)


async def _install(hosted: HostedTrigger, trigger: Trigger) -> None:
    ledger = hosted.ledger
    async with hosted.turn:
        # This restores the stages' stored states. Requests wait for it, so it must not queue behind reads.
        await asyncio.get_running_loop().run_in_executor(pool(), trigger.program.thresholds, ledger.keeper.state)
        previous = hosted.trigger.program.state_keys if hosted.trigger else set()
        ledger.keeper.prune(previous | trigger.program.state_keys)
        ledger.totals = ledger.totals.under(trigger.program.scheme)
        hosted.trigger = trigger
