"""The Python client of the service."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import quote

import httpx
import numpy as np
import pyarrow as pa

from ..events import sources
from ..events.batch import END_OF_STREAM, Batch
from ..events.errors import Invalid, SieveError
from ..events.formats import Format
from ..events.hints import Hints
from ..events.output import encode
from ..events.tables import table_of
from ..filters.menu import MenuSource, load_menu
from ..filters.parsed import ParsedMenu
from ..models.dataset import hints_for
from ..models.features import feature_hints
from ..models.model import Model, load_model
from ..models.options import Options

DEFAULT_URL = "http://127.0.0.1:8000"
_ARROW = {"Content-Type": Format.ARROW_STREAM.value}
#: A request holds about this many bytes of events, in record batches small enough to stay in the server's cache.
_REQUEST_BYTES, _BATCH_BYTES = 1 << 24, 1 << 20
_PAGE = 100_000


class ServiceError(SieveError):
    """The service refused a request, or could not be reached; then `status` is None."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    """Talks to a running service. The address and token default to `EVENTSIEVE_URL` and `EVENTSIEVE_TOKEN`."""

    def __init__(self, url: str | None = None, token: str | None = None, timeout: float | None = 120) -> None:
        self.url = url or os.environ.get("EVENTSIEVE_URL") or DEFAULT_URL
        token = token or os.environ.get("EVENTSIEVE_TOKEN")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._http = httpx.Client(base_url=self.url, headers=headers, timeout=timeout)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, kind: str, name: str, leaf: str = "", **arguments: Any) -> httpx.Response:
        if params := arguments.get("params"):
            arguments["params"] = {key: value for key, value in params.items() if value is not None}
        try:
            response = self._http.request(method, f"/v1/{kind}/{quote(name, safe='@')}{leaf}", **arguments)
        except httpx.TransportError as error:
            raise ServiceError(f"no answer from {self.url} ({error}); is `eventsieve serve` running there?") from error
        if not response.is_success:
            is_problem = "problem+json" in response.headers.get("content-type", "")
            raise ServiceError(response.json()["detail"] if is_problem else response.text[:300], response.status_code)
        return response

    def _json(self, method: str, kind: str, name: str, leaf: str = "", **arguments: Any) -> dict[str, Any]:
        return dict(self._call(method, kind, name, leaf, **arguments).json())

    def train(self, name: str, events: sources.Source, **options: Any) -> dict[str, Any]:
        """Train a new version of a model on the service, and return its card."""
        chosen = Options.of(**options)
        table = table_of([batch.arrow for batch in sources.batches(events, hints_for(chosen))])
        params, body = chosen.model_dump(exclude_unset=True), encode(table, Format.ARROW_STREAM)
        return self._json("POST", "models", name, params=params, content=body, headers=_ARROW, timeout=None)

    def upload(self, name: str, model: Model | str | os.PathLike[str]) -> dict[str, Any]:
        """Store a model, or a model file, as a new version."""
        return self._json(
            "PUT", "models", name, content=(model if isinstance(model, Model) else load_model(model)).to_bytes()
        )

    def download(self, name: str) -> Model:
        return Model.from_bytes(
            self._call("GET", "models", name, headers={"Accept": "application/octet-stream"}).content
        )

    def card(self, name: str) -> dict[str, Any]:
        return self._json("GET", "models", name)

    def score(self, name: str, events: sources.Source) -> pa.Table:
        return table_of(list(self.score_batches(name, events)))

    def score_batches(
        self, name: str, events: sources.Source, progress: sources.Progress | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Like `score`, a batch at a time, all by one version of the model."""
        card = self.card(name)
        for body in _bodies(sources.batches(events, feature_hints(card["features"], card["formulas"]), progress)):
            answer = self._call("POST", "models", f"{card['name']}@{card['version']}", "/score", **body)
            yield from pa.ipc.open_stream(answer.content)

    def activate(self, name: str, menu: MenuSource) -> dict[str, Any]:
        """Make a menu the trigger's own, and return it with its models pinned."""
        return self._json("PUT", "triggers", name, json=load_menu(menu).document())

    def menu(self, name: str) -> dict[str, Any]:
        return self._json("GET", "triggers", name)

    def send(
        self,
        name: str,
        events: sources.Source,
        progress: sources.Progress | None = None,
        *,
        input_rate: float | None = None,
    ) -> dict[str, Any]:
        """Send events to a trigger, and return the counts once the kept ones are on disk.

        More than about 16 MB go in several requests, each all or nothing; an error says how many events had arrived.
        """
        hints = Hints()
        if not sources.is_table(events):
            menu_now, hints = self._hints(name)
            if sources.has_files(events):
                menu_now.check_clock(input_rate)
        totals, paths, menu = Counter[str](), Counter[str](), None
        try:
            for body in _bodies(sources.batches(events, hints, progress)):
                body["headers"] |= {} if input_rate is None else {"Sieve-Input-Rate": str(input_rate)}
                answer = self._json("POST", "triggers", name, "/events", **body)
                menu = answer.pop("menu")
                paths.update(answer.pop("paths"))
                totals.update(answer)
        except SieveError as error:
            if totals["seen"]:
                error.args = (f"{error} (the first {totals['seen']:,} events were accepted)",)
            raise
        return {count: totals[count] for count in ("seen", "kept", "errors")} | {"paths": dict(paths), "menu": menu}

    def _hints(self, name: str) -> tuple[ParsedMenu, Hints]:
        """A trigger's menu, and how to read text as it would."""
        menu = ParsedMenu(
            load_menu({key: value for key, value in self.menu(name).items() if key not in ("name", "menu")})
        )
        hints = menu.hints()
        for card in map(self.card, menu.menu.models.values()):
            hints |= feature_hints(card["features"], card["formulas"])
        return menu, hints

    def history(self, name: str) -> list[dict[str, Any]]:
        """Every menu that a trigger has had, oldest first."""
        return list(self._call("GET", "triggers", name, "/history").json())

    def rollback(self, name: str, to: int | None = None) -> dict[str, Any]:
        """Activate a version from the history again; by default, the one before."""
        return self._json("POST", "triggers", name, "/rollback", params={"to": to})

    def thresholds(self, name: str, window: float | None = None) -> list[dict[str, Any]]:
        """The thresholds of the paths with a rank, over time."""
        return list(self._call("GET", "triggers", name, "/thresholds", params={"window": window}).json())

    def backtest(
        self, name: str, menu: MenuSource, *, path: str | None = None, input_rate: float | None = None
    ) -> dict[str, Any]:
        """Predict what a menu would keep, from the trigger's stored zero-bias sample and against its active menu."""
        params, document = {"path": path, "input_rate": input_rate}, load_menu(menu).document()
        return self._json("POST", "triggers", name, "/backtest", params=params, json=document, timeout=None)

    def explain(self, name: str, events: sources.Source, row: int = 0) -> dict[str, Any]:
        """What the trigger would do with one event, and why."""
        event = sources.one_event(sources.batches(events, self._hints(name)[1]), row)
        return self._json("POST", "triggers", name, "/explain", **next(_bodies(iter([event]))))

    def replay(self, name: str) -> dict[str, Any]:
        """Put the error stream to the active menu."""
        return self._json("POST", "triggers", name, "/replay", timeout=None)

    def pages(
        self,
        name: str,
        after: int = 0,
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
            answer = self._call(
                "GET", "triggers", name, "/errors" if errors else "/events", params=params, timeout=wait + 120
            )
            page, after = pa.ipc.open_stream(answer.content).read_all(), int(answer.headers["Sieve-Cursor"])
            yield page
            if not page.num_rows and not wait:
                return
            limit = limit and limit - page.num_rows

    def read(
        self, name: str, after: int = 0, limit: int | None = None, path: str | None = None, errors: bool = False
    ) -> pa.Table:
        """The kept events whose `sieve_seq` is above `after`, or with `errors` the error events."""
        pages = list(self.pages(name, after, limit, path, errors))
        batches = [batch for page in pages for batch in page.to_batches() if batch.num_rows]
        return table_of(batches) if batches or not pages else pages[0]

    def follow(self, name: str, after: int = 0, path: str | None = None, errors: bool = False) -> Iterator[pa.Table]:
        """Like `read`, a table at a time, and then each new one as it is stored."""
        return (page for page in self.pages(name, after, None, path, errors, wait=30) if page.num_rows)

    def rates(self, name: str, window: float | None = None) -> dict[str, Any]:
        """Counts and rates since the trigger was created, or over the last `window` seconds."""
        return self._json("GET", "triggers", name, "/rates", params={"window": window})


def _bodies(batches: Iterator[Batch]) -> Iterator[dict[str, Any]]:
    """The arguments of requests that carry the batches, with the messages of each left unjoined."""
    parts: list[bytes] = []
    size, layout = 0, None

    def body() -> dict[str, Any]:
        content = [*parts, END_OF_STREAM]
        return {"content": iter(content), "headers": _ARROW | {"Content-Length": str(sum(map(len, content)))}}

    for batch in batches:
        for piece in _pieces(batch):
            if parts and (piece.layout is not layout or size >= _REQUEST_BYTES):
                yield body()
                parts, size = [], 0
            layout = piece.layout
            parts += [*([] if parts else [layout.message]), piece.message().tobytes()]
            size += len(parts[-1])
    if parts:
        yield body()


def _pieces(batch: Batch) -> Iterator[Batch]:
    layout, arrow = batch.layout, batch.arrow
    size = batch.rows * layout.row_bits // 8 if layout.flat else arrow.nbytes
    step = max(batch.rows * max(_BATCH_BYTES, 8192 * len(layout.names)) // max(size, 1), 1)
    if step >= batch.rows:
        yield batch
        return
    for start in range(0, batch.rows, step):
        if layout.shares_values:  # A slice would drag every value of the whole along.
            yield batch.take(np.arange(start, min(start + step, batch.rows)))
        else:
            yield Batch.of(arrow.slice(start, step), layout)
