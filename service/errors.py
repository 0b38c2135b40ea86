"""What the service refuses or fails at, beyond bad input, and the HTTP status of each."""

from ..events.errors import SieveError, TooLarge, Unreadable


class Refusal(SieveError):
    status = 400


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class NotAcceptable(Refusal):
    status = 406


class Conflict(Refusal):
    status = 409


class UnsupportedType(Refusal):
    status = 415


class Unavailable(Refusal):
    status = 503


class DiskFull(Unavailable):
    status = 507


def status_of(error: SieveError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return 400 if isinstance(error, Unreadable) else 413 if isinstance(error, TooLarge) else 422
