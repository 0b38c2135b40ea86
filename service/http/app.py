"""The ASGI application: access control in front of FastAPI."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from ...events.errors import SieveError, from_validation
from ...events.formats import Format
from ...filters.menu import Menu
from ..engine import Engine
from ..jobs import Jobs
from ..monitor.monitor import Monitor
from . import hot, model_routes, monitor_routes, problems, routes, schemas, study_routes
from .access import OPEN_PATHS, Access
from .body import Fill, Headers


class App:
    def __init__(self, engine: Engine, jobs: Jobs, monitor: Monitor, token: str | None) -> None:
        self._engine, self._access, self._api = engine, Access(token), _Api(secured=token is not None)
        self._api.state.engine, self._api.state.jobs, self._api.state.monitor = engine, jobs, monitor

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["path"] not in OPEN_PATHS:
                self._access.check(dict(scope["headers"]))
        except SieveError as error:
            return await problems.answer(error)(scope, receive, send)
        await self._api(scope, receive, send)

    async def serve(self, handler: hot.Handler, name: str, headers: Headers, fill: Fill) -> tuple[Format, bytes]:
        """Run a hot route without ASGI."""
        self._access.check(headers)
        return await handler(self._engine, name, headers, fill)


class _Api(FastAPI):
    def __init__(self, secured: bool) -> None:
        super().__init__(
            title="eventsieve",
            summary="A trigger for high-rate event streams.",
            version=version("eventsieve"),
            redoc_url=None,
            generate_unique_id_function=lambda route: route.name,
            responses=schemas.refusals(),
            exception_handlers=dict.fromkeys([SieveError, RequestValidationError, HTTPException, Exception], _refuse),
        )
        self._secured = secured
        for router in (
            model_routes.router,
            routes.triggers,
            study_routes.router,
            monitor_routes.router,
            routes.operations,
        ):
            self.include_router(router)

    def openapi(self) -> dict[str, Any]:
        """FastAPI's document, with what it cannot see: bodies that are read as raw bytes, and the token."""
        document = super().openapi()
        extra = models_json_schema(
            [(Menu, "validation"), (schemas.Problem, "validation")], ref_template="#/components/schemas/{model}"
        )
        document["components"]["schemas"] |= extra[1]["$defs"]
        if self._secured:
            document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            for path in document["paths"].keys() - OPEN_PATHS:
                for operation in document["paths"][path].values():
                    operation["security"] = [{"token": []}]
        return document


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problems.problem(
            error.status_code, f"no route for {request.method} {request.url.path}; see /docs", error.headers
        )
    return problems.answer(from_validation("request", error) if isinstance(error, RequestValidationError) else error)  # type: ignore[arg-type]
