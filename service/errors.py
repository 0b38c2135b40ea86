"""What the service refuses or fails at, beyond bad input, and the HTTP status of each."""

from ..events.errors import SieveError, TooLarge, Unreadable


class Refusal(SieveError):
    status = 400
    #: Seconds after which the same request may work.
    retry_after: int | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"Retry-After": str(self.retry_after)} if self.retry_after else {}


class Unauthorized(Refusal):
    status = 401

    @property
    def headers(self) -> dict[str, str]:
        return {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class NotAllowed(Refusal):
    status = 405

    def __init__(self, detail: str, allowed: list[str]) -> None:
        super().__init__(detail)
        self._allowed = allowed

    @property
    def headers(self) -> dict[str, str]:
        return {"Allow": ", ".join(self._allowed)}


class NotAcceptable(Refusal):
    status = 406


class Stalled(Refusal):
    status = 408


class Conflict(Refusal):
    status = 409


class InFlight(Conflict):
    retry_after = 1


class Gone(Refusal):
    status = 410


class UnsupportedType(Refusal):
    status = 415


class Overloaded(Refusal):
    status = 429
    retry_after = 1


class HeadTooLarge(Refusal):
    status = 431


class Unavailable(Refusal):
    status = 503
    retry_after = 1


class DiskFull(Unavailable):
    status = 507
    retry_after = 10

    def __init__(self) -> None:
        super().__init__("the data folder's disk is full, so nothing was stored; free some space and retry")


def status_of(error: SieveError) -> int:
    if isinstance(error, Refusal):
        return error.status
    if isinstance(error, Unreadable):
        return 400
    return 413 if isinstance(error, TooLarge) else 422
