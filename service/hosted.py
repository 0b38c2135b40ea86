"""A named trigger of the service, and reading what it has stored."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ..events.errors import no_such
from ..filters.menu.loading import load_menu
from ..filters.menu.schema import Menu
from ..filters.trigger import Trigger
from .errors import NotFound
from .store import menus
from .store.archive import Stream
from .store.chunks import ERRORS, KEPT, stream_base
from .store.database import Database
from .store.ledger import Ledger
from .store.pages import PageQuery, read_page


@dataclass(eq=False)
class HostedTrigger:
    """A request takes `trigger` once, so it sees one menu however often that is swapped.

    The methods that read the store are for threads, except `wait_for_page`.
    """

    name: str
    ledger: Ledger
    database: Database
    #: None once it is deleted; its events and counts stay.
    trigger: Trigger | None = None
    #: Held by whoever reads the ledger's state to make the next.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    replaying: asyncio.Lock = field(default_factory=asyncio.Lock)
    #: Set at a shutdown, which reads that wait for events must not hold up.
    stopping: bool = False

    def active(self) -> Trigger:
        trigger = self.trigger
        if trigger is None:
            raise NotFound(f'trigger "{self.name}" was deleted; activate a menu to bring it back')
        return trigger

    def streams(self) -> dict[Stream, int]:
        """The newest `sieve_seq` of its kept and of its error events."""
        return {Stream.of(self.name, self.ledger.number, kind): self.ledger.seqs[kind] for kind in (KEPT, ERRORS)}

    def history(self) -> list[dict[str, Any]]:
        return menus.history(self.database, self.ledger.number)

    def past_menus(self) -> dict[str, Menu]:
        """By their hashes."""
        return {past["menu"]: load_menu(past["document"]) for past in self.history() if past["document"]}

    def page(self, stream: int, query: PageQuery) -> tuple[pa.Table, int]:
        """Stored events, and the next cursor. The error stream starts after those that have been replayed."""
        if query.path is not None:
            paths = self.ledger.totals.report()["paths"]
            if query.path not in paths:
                raise NotFound(f'trigger "{self.name}" has {no_such("path", query.path, paths)}')
        if stream == ERRORS:
            query = query._replace(after=max(query.after, self.ledger.keeper.state.replayed))
        return read_page(self.database, stream_base(self.ledger.number, stream), query)

    def pages(self, stream: int, query: PageQuery, end: int) -> Iterator[pa.Table]:
        """The events up to a `sieve_seq`, and perhaps some beyond."""
        while query.after < end:
            page, after = self.page(stream, query)
            if not page.num_rows:
                return
            yield page
            query = query._replace(after=after)

    async def wait_for_page(self, stream: int, query: PageQuery, seconds: float) -> tuple[pa.Table, int]:
        """Like `page`, but if there are no events yet, it waits so long for some."""
        deadline = time.monotonic() + seconds
        while True:
            growth = self.ledger.growth()
            table, after = await asyncio.to_thread(self.page, stream, query)
            left = deadline - time.monotonic()
            if table.num_rows or self.stopping or left <= 0:
                return table, after
            query = query._replace(after=after)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(growth.wait(), left)
