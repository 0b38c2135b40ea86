"""The client's calls for menus and events."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ...events.arrow.tables import table_of
from ...events.errors import Invalid
from ...events.formats import sources
from ...events.formats.dialect import Dialect
from ...filters.menu.loading import MenuSource, load_menu
from ..inputs import load_hints
from .bodies import bodies
from .transport import Transport

_PAGE = 100_000


class Triggers(Transport):
    def activate(self, name: str, menu: MenuSource) -> dict[str, Any]:
        """Make a menu the trigger's own, and return it with its models pinned."""
        return self._json("PUT", "triggers", name, json=load_menu(menu).document())

    def backtest(
        self, name: str, menu: MenuSource, *, path: str | None = None, input_rate: float | None = None
    ) -> dict[str, Any]:
        """Predict what a menu would keep, from the trigger's stored zero-bias sample and against its active menu."""
        params = {"path": path, "input_rate": input_rate}
        document = load_menu(menu).document()
        return self._json("POST", "triggers", name, "/backtest", params=params, json=document, timeout=None)

    def explain(self, name: str, events: sources.Source, row: int = 0, **dialect: Any) -> dict[str, Any]:
        """What the trigger would do with one event, and why. It takes `delimiter`, `decimal` and `header` too."""
        hints = load_hints(self._json("GET", "triggers", name, "/inputs")["columns"]).using(Dialect.of(**dialect))
        event = sources.one_event(sources.batches(events, hints), row)
        return self._json("POST", "triggers", name, "/explain", **next(bodies(iter([event]))))

    def pages(
        self,
        name: str,
        after: int | None = None,
        limit: int | None = None,
        path: str | None = None,
        errors: bool = False,
        wait: float = 0,
    ) -> Iterator[pa.Table]:
        """Stored events a page at a time, to the end; the last page is empty. With `wait`, there is no end."""
        if errors and path:
            raise Invalid("error events cannot be chosen by path")
        while limit is None or limit > 0:
            params = {"after": after, "limit": min(limit or _PAGE, _PAGE), "path": path, "wait": wait or None}
            leaf = "/errors" if errors else "/events"
            answer = self._call("GET", "triggers", name, leaf, params=params, timeout=wait + 120)
            page = pa.ipc.open_stream(answer.content).read_all()
            after = int(answer.headers["Sieve-Cursor"])
            yield page
            if not page.num_rows and not wait:
                return
            limit = limit and limit - page.num_rows

    def read(
        self,
        name: str,
        after: int | None = None,
        limit: int | None = None,
        path: str | None = None,
        errors: bool = False,
    ) -> pa.Table:
        """The kept events whose `sieve_seq` is above `after`, or with `errors` the error events.

        By default it starts at the oldest that retention has left; an `after` before that is an error.
        """
        pages = list(self.pages(name, after, limit, path, errors))
        batches = [batch for page in pages for batch in page.to_batches() if batch.num_rows]
        return table_of(batches) if batches or not pages else pages[0]

    def follow(
        self, name: str, after: int | None = None, path: str | None = None, errors: bool = False
    ) -> Iterator[pa.Table]:
        """Like `read`, a table at a time, and then each new one as it is stored."""
        return (page for page in self.pages(name, after, None, path, errors, wait=30) if page.num_rows)
