"""The ASGI application: access control, request ids and the log, in front of FastAPI."""

import asyncio
import contextlib
import logging
import time

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from ..engine import Engine
from ..logs import log
from ..monitor.monitor import Monitor
from ..training.jobs import Jobs
from . import problems, request_log
from .access import ADMIN, Access, scopes_for
from .api import Api

#: These keep a page on another site from loading an answer as a script or an image, or in a frame.
_GUARDS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"SAMEORIGIN"),
]
_LARGE_ANSWER = 1 << 20


class App:
    def __init__(self, engine: Engine, jobs: Jobs, monitor: Monitor, access: Access) -> None:
        self.engine = engine
        self.access = access
        self.verbose = log.isEnabledFor(logging.DEBUG)
        self._api = Api(access.needs_token)
        self._api.state.engine = engine
        self._api.state.jobs = jobs
        self._api.state.monitor = monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()
        headers = dict(scope["headers"])
        method, path = scope["method"], scope["path"]
        request_id = request_log.request_id(headers)
        scopes = scopes_for(method, path)
        reservation = scope["reservation"] = self.engine.memory.reservation()
        status = 0
        # A socket that is closed with bytes unread is reset, and a client that is still sending never sees the answer.
        closing = b"close" in headers.get(b"connection", b"").lower() or scope["http_version"] == "1.0"
        must_read = closing and b"expect" not in headers

        async def read() -> Message:
            nonlocal must_read
            message = await receive()
            must_read = must_read and message.get("more_body", False) and "cut_off" not in scope
            return message

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id), *_GUARDS]
            elif not message.get("more_body") and (must_read or len(message.get("body", b"")) >= _LARGE_ANSWER):
                await send({**message, "more_body": True})
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self.engine.settings.max_stall_seconds):
                        while must_read:
                            await read()
                message = {"type": "http.response.body"}  # This waits for the client, while the memory stays reserved.
            await send(message)

        try:
            if scopes:
                self.access.check(headers, scopes)
            await self._api(scope, read if must_read else receive, answer)
            request_log.record(request_id, method, path, status, began, routine=scopes != (ADMIN,))
        except Exception as error:
            if status:
                raise
            await self.refuse(request_id, method, path, began, error)(scope, receive, answer)
        finally:
            reservation.release()

    def refuse(self, request_id: bytes, method: str, path: str, began: float, error: Exception) -> Response:
        """Count and log an error, and give its answer."""
        response = problems.answer(problems.explained(error))
        self.engine.refusals[response.status_code] += 1
        request_log.record(request_id, method, path, response.status_code, began, False, error)
        return response
