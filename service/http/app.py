"""The ASGI application: access control, request ids and the log, in front of FastAPI."""

import logging
import time
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...events.errors import from_validation
from ...filters.menu.schema import Menu
from ..engine import Engine
from ..errors import NotAllowed, NotFound
from ..logs import log
from ..monitor.monitor import Monitor
from ..training.jobs import Jobs
from . import calls, model_routes, monitor_routes, problems, routes, schemas, study_routes
from .access import ADMIN, Access, scopes_for

#: These keep a page on another site from loading an answer as a script or an image, or in a frame.
_GUARDS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"SAMEORIGIN"),
]
_LARGE_ANSWER = 1 << 20


class App:
    def __init__(self, engine: Engine, jobs: Jobs, monitor: Monitor, access: Access) -> None:
        self.engine, self.access, self._api = engine, access, _Api(access.needs_token)
        self._api.state.engine, self._api.state.jobs, self._api.state.monitor = engine, jobs, monitor
        self.verbose = log.isEnabledFor(logging.DEBUG)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, method, path, began = dict(scope["headers"]), scope["method"], scope["path"], time.monotonic()
        call, scopes, status = calls.request_id(headers), scopes_for(method, path), 0
        reservation = scope["reservation"] = self.engine.memory.reservation()

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", call), *_GUARDS]
            elif len(message.get("body", b"")) >= _LARGE_ANSWER and not message.get("more_body"):
                await send({**message, "more_body": True})
                message = {"type": "http.response.body"}  # This waits for the client, so the answer keeps its room.
            await send(message)

        try:
            if scopes:
                self.access.check(headers, scopes)
            await self._api(scope, receive, answer)
            calls.record(call, method, path, status, began, routine=scopes != (ADMIN,))
        except Exception as error:
            if status:
                raise
            await self.refuse(call, method, path, began, error)(scope, receive, answer)
        finally:
            reservation.release()

    def refuse(self, call: bytes, method: str, path: str, began: float, error: Exception) -> Response:
        """Count and log an error, and give its answer."""
        response = problems.answer(problems.explained(error))
        self.engine.refusals[response.status_code] += 1
        calls.record(call, method, path, response.status_code, began, False, error)
        return response


class _Api(FastAPI):
    def __init__(self, secured: bool) -> None:
        super().__init__(
            title="eventsieve",
            summary="A trigger for high-rate event streams.",
            version=version("eventsieve"),
            redoc_url=None,
            redirect_slashes=False,
            generate_unique_id_function=lambda route: route.name,
            responses=schemas.refusals(),
            exception_handlers={RequestValidationError: self._reword, HTTPException: self._reword},
        )
        self._secured = secured
        for router in (
            model_routes.router,
            routes.models,
            routes.triggers,
            study_routes.router,
            monitor_routes.router,
            routes.operations,
        ):
            self.include_router(router)

    def build_middleware_stack(self) -> ASGIApp:
        """Without its outermost layer, which would answer the errors that `App` does."""
        return super().build_middleware_stack().app  # type: ignore[attr-defined,no-any-return]

    async def _reword(self, request: Request, error: Exception) -> Response:
        """Raise FastAPI's own refusals as the service's."""
        if isinstance(error, RequestValidationError):
            raise from_validation("request", error)  # type: ignore[arg-type]
        missing = f"no route for {request.method} {request.scope['path']:.200}; see /docs"
        allowed = [
            method
            for method in ("GET", "POST", "PUT", "DELETE")
            if any(route.matches({**request.scope, "method": method})[0] is Match.FULL for route in self.routes)
        ]
        if allowed and request.method not in allowed:
            raise NotAllowed(missing, allowed)
        raise NotFound(missing)

    def openapi(self) -> dict[str, Any]:
        """FastAPI's document, with what it cannot see: bodies that are read as raw bytes, and the token."""
        document = super().openapi()
        extra = models_json_schema(
            [(Menu, "validation"), (schemas.Problem, "validation")], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= extra[1]["$defs"]
        if self._secured:
            document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            for path, operations in document["paths"].items():
                for method, operation in operations.items():
                    if scopes := scopes_for(method.upper(), path):
                        operation["security"] = [{"token": [scope]} for scope in scopes]
        return document
