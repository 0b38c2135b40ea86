"""Requests to the service, and the bodies that carry events."""

import os
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import quote

import httpx
import numpy as np

from ...events.batch import END_OF_STREAM, Batch
from ...events.errors import SieveError
from ...events.formats import Format

DEFAULT_URL = "http://127.0.0.1:8000"
ARROW = {"Content-Type": Format.ARROW_STREAM.value}
#: A request holds about this many bytes of events, in record batches small enough to stay in the server's cache.
_REQUEST_BYTES, _BATCH_BYTES = 1 << 24, 1 << 20


class ServiceError(SieveError):
    """The service refused a request, or could not be reached; then `status` is None."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class Transport:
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


def bodies(batches: Iterator[Batch]) -> Iterator[dict[str, Any]]:
    """The arguments of requests that carry the batches, with the messages of each left unjoined."""
    parts: list[bytes] = []
    size, layout = 0, None

    def body() -> dict[str, Any]:
        content = [*parts, END_OF_STREAM]
        return {"content": iter(content), "headers": ARROW | {"Content-Length": str(sum(map(len, content)))}}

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
