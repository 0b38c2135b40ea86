"""Requests to the service, and their retries."""

import os
import ssl
import time
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential, wait_random_exponential

from ...events.errors import SieveError

if TYPE_CHECKING:
    from ..kafka.sender import Sender

DEFAULT_URL = "http://127.0.0.1:8000"
#: Seconds to keep retrying by default; for a service that has never answered, whose address may well be wrong, fewer.
_PATIENCE, _FIRST_PATIENCE = 120, 2
#: Half of a pause. Both halves double with each attempt, and one is random.
_HALF_PAUSE = {"multiplier": 0.025, "max": 2.5}
_PAUSE = wait_exponential(**_HALF_PAUSE) + wait_random_exponential(**_HALF_PAUSE)
#: Statuses of the service, or of a proxy before it, that a retry may mend. So may any that has a Retry-After.
_TRANSIENT = {408, 429, 502, 503, 504}


class ServiceError(SieveError):
    """The service refused a request, or could not be reached; then `status` is None."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class _Transient(Exception):
    """A failure that a retry may mend."""

    def __init__(self, error: ServiceError, retry_after: int = 0) -> None:
        self.error = error
        self.retry_after = retry_after


class Transport:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        timeout: float | None = 120,
        patience: float | None = None,
    ) -> None:
        self._patience = patience
        self._answered = False
        self.url = url or os.environ.get("EVENTSIEVE_URL") or DEFAULT_URL
        token = token or os.environ.get("EVENTSIEVE_TOKEN")
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._kafka: Sender | None = None
        if self.url.startswith("kafka://"):
            from ..kafka import sender

            self._kafka = sender.Sender(self.url)
            self.url = self.url.partition("?")[0]  # Its settings may hold a password.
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
        if arguments.get("params"):
            arguments["params"] = {key: value for key, value in arguments["params"].items() if value is not None}
        url = f"/v1/{kind}" if name is None else f"/v1/{kind}/{quote(name, safe='@')}{leaf}"
        failures: list[float] = []

        def pause(state: Any) -> float:
            return float(_PAUSE(state) + state.outcome.exception().retry_after)

        def is_out_of_patience(state: RetryCallState) -> bool:
            failures.append(time.monotonic())
            usual = _PATIENCE if self._answered else _FIRST_PATIENCE
            waited = failures[-1] - failures[0]
            return waited + state.upcoming_sleep > (usual if self._patience is None else self._patience)

        retrying = Retrying(time.sleep, is_out_of_patience, pause, retry_if_exception_type(_Transient), reraise=True)
        try:
            return retrying(self._attempt, method, url, repeatable or method == "GET", arguments)
        except _Transient as failure:
            raise failure.error from None

    def _attempt(self, method: str, url: str, repeatable: bool, arguments: dict[str, Any]) -> httpx.Response:
        if isinstance(arguments.get("content"), list):
            # httpx's requests live until a garbage collection; a spent iterator holds no bytes.
            arguments = arguments | {"content": iter(arguments["content"])}
        try:
            response = self._http.request(method, url, **arguments)
        except httpx.TransportError as cause:
            error = ServiceError(f"no answer from {self.url} ({cause}); is `eventsieve serve` running there?")
            may_retry = (repeatable or isinstance(cause, httpx.ConnectError)) and not _is_permanent(cause)
            raise (_Transient(error) if may_retry else error) from None
        self._answered = True
        if response.is_success:
            return response
        is_problem = "problem+json" in response.headers.get("content-type", "")
        error = ServiceError(response.json()["detail"] if is_problem else response.text[:300], response.status_code)
        retry_after = response.headers.get("retry-after", "")
        if error.status == 429 or (repeatable and (error.status in _TRANSIENT or retry_after)):
            raise _Transient(error, int(retry_after) if retry_after.isdecimal() else 0)
        raise error

    def _json(self, method: str, kind: str, name: str | None, leaf: str = "", **arguments: Any) -> dict[str, Any]:
        return dict(self._call(method, kind, name, leaf, **arguments).json())


def _is_permanent(error: BaseException | None) -> bool:
    """Whether the address or its certificate is at fault, which no retry mends."""
    if isinstance(error, httpx.UnsupportedProtocol | httpx.LocalProtocolError | ssl.SSLCertVerificationError):
        return True
    return error is not None and _is_permanent(error.__cause__ or error.__context__)
