"""Errors as RFC 9457 problem documents."""

import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from starlette.responses import Response

from ...events.errors import SieveError
from ..errors import status_of

MEDIA_TYPE = "application/problem+json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}, 507: {"Retry-After": "10"}}


def document(status: int, detail: str) -> dict[str, Any]:
    return {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(document(status, detail)), status, headers or _HEADERS.get(status), MEDIA_TYPE)


def answer(error: Exception) -> Response:
    if isinstance(error, SieveError):
        return problem(status_of(error), str(error))
    logging.getLogger("eventsieve").error("a request failed", exc_info=error)
    if isinstance(error, OSError | MemoryError):
        return problem(503, "the service is short of disk or memory, and nothing was stored; retry later")
    return problem(500, "the service failed, and nothing was stored; its log has the cause")
