"""Errors as RFC 9457 problem documents."""

import errno
import json
import sqlite3
from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from ...events.errors import SieveError
from ..errors import DiskFull, Refusal, Unavailable, status_of

MEDIA_TYPE = "application/problem+json"


class _Failure(Refusal):
    status = 500


def document(status: int, detail: str) -> dict[str, Any]:
    return {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}


def explained(error: Exception) -> SieveError:
    """What the client is told of an error. The cause of one that is not its own is for the log alone."""
    if isinstance(error, SieveError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull()
    if isinstance(error, OSError | MemoryError | sqlite3.OperationalError):
        return Unavailable("the service is short of memory or cannot use its disk, and nothing was stored; retry later")
    return _Failure("the service failed, and nothing was stored; its log has the cause under this X-Request-Id")


def answer(error: SieveError) -> Response:
    status = status_of(error)
    headers = error.headers if isinstance(error, Refusal) else None
    return Response(json.dumps(document(status, str(error))), status, headers, MEDIA_TYPE)
