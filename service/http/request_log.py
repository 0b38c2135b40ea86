"""Request ids, and the log's line for a request."""

import itertools
import logging
import re
import secrets
import time

from ...events.errors import SieveError
from ..logs import cause, log

_GIVEN = re.compile(rb"[\w.:/+=-]{1,128}")
_OWN = secrets.token_hex(6).encode() + b"-%x"
_numbers = itertools.count(1)


def request_id(headers: dict[bytes, bytes]) -> bytes:
    """The caller's own, if it is fit for a header and a log, or else a new one."""
    given = headers.get(b"x-request-id")
    return given if given and _GIVEN.fullmatch(given) else _OWN % next(_numbers)


def record(
    request: bytes, method: str, path: str, status: int, began: float, routine: bool, error: Exception | None = None
) -> None:
    """Log an answer. A `routine` request that succeeds, such as a read or a batch of events, is only for debugging."""
    level = logging.DEBUG if routine and status < 400 else logging.INFO
    if status >= 500:
        level = logging.ERROR
    if log.isEnabledFor(level):
        fields = {"request_id": request.decode(), "method": method, "path": path[:200], "status": status}
        fields["seconds"] = round(time.monotonic() - began, 6)
        unexpected = None if isinstance(error, SieveError) or status == 507 else error
        log.log(level, "%s", cause(error) if error else "answered", exc_info=unexpected, extra={"fields": fields})
