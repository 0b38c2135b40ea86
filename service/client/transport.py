"""Requests to the service, and their retries."""

import itertools
import os
import random
import ssl
import time
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from ...events.errors import SieveError

if TYPE_CHECKING:
    from ..kafka.sender import Sender

DEFAULT_URL = "http://127.0.0.1:8000"
#: Seconds to keep retrying by default; for a service that has never answered, whose address may well be wrong, fewer.
_PATIENCE, _FIRST_PATIENCE = 120, 2
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5
#: Statuses of the service, or of a proxy before it, that a retry may mend. So may any that has a Retry-After.
_PASSING = {408, 429, 502, 503, 504}


class ServiceError(SieveError):
    """The service refused a request, or could not be reached; then `status` is None."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class Transport:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        timeout: float | None = 120,
        patience: float | None = None,
    ) -> None:
        self._patience, self._answered = patience, False
        self.url = url or os.environ.get("EVENTSIEVE_URL") or DEFAULT_URL
        token = token or os.environ.get("EVENTSIEVE_TOKEN")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._kafka: Sender | None = None
        if self.url.startswith("kafka://"):
            from ..kafka import sender

            self._kafka, self.url = sender.Sender(self.url), self.url.partition("?")[0]
        self._http = httpx.Client(base_url="" if self._kafka else self.url, headers=headers, timeout=timeout)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self, method: str, kind: str, name: str | None, leaf: str = "", repeatable: bool = False, **arguments: Any
    ) -> httpx.Response:
        """A GET or a `repeatable` request is retried whatever became of it; another only if it surely did nothing."""
        if self._kafka:
            raise ServiceError(f"only `send` works with {self.url}; for the rest, use the address of the service")
        if params := arguments.get("params"):
            arguments["params"] = {key: value for key, value in params.items() if value is not None}
        repeatable, failing = repeatable or method == "GET", None
        url = f"/v1/{kind}" if name is None else f"/v1/{kind}/{quote(name, safe='@')}{leaf}"
        parts = arguments.get("content")
        for attempt in itertools.count():
            if isinstance(parts, list):  # httpx's requests live until a collection; a spent iterator holds no bytes.
                arguments["content"] = iter(parts)
            pause = min(_FIRST_PAUSE * 2 ** min(attempt, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
            try:
                response = self._http.request(method, url, **arguments)
            except httpx.TransportError as cause:
                error = ServiceError(f"no answer from {self.url} ({cause}); is `eventsieve serve` running there?")
                hopeful = (repeatable or isinstance(cause, httpx.ConnectError)) and not _is_lasting(cause)
            else:
                self._answered, status = True, response.status_code
                if response.is_success:
                    break
                is_problem = "problem+json" in response.headers.get("content-type", "")
                error = ServiceError(response.json()["detail"] if is_problem else response.text[:300], status)
                asked = response.headers.get("retry-after", "")
                hopeful = status == 429 or (repeatable and (status in _PASSING or bool(asked)))
                pause += int(asked) if asked.isdecimal() else 0
            failing, patience = failing or time.monotonic(), self._patience
            if patience is None:
                patience = _PATIENCE if self._answered else _FIRST_PATIENCE
            if not hopeful or time.monotonic() + pause > failing + patience:
                raise error
            time.sleep(pause)
        return response

    def _json(self, method: str, kind: str, name: str | None, leaf: str = "", **arguments: Any) -> dict[str, Any]:
        return dict(self._call(method, kind, name, leaf, **arguments).json())


def _is_lasting(error: BaseException | None) -> bool:
    """Whether the address or its certificate is at fault, which no retry mends."""
    if isinstance(error, httpx.UnsupportedProtocol | httpx.LocalProtocolError | ssl.SSLCertVerificationError):
        return True
    return error is not None and _is_lasting(error.__cause__ or error.__context__)
