"""The FastAPI application: its routes, its refusals and its OpenAPI document."""

from collections import Counter
from importlib.metadata import version
from typing import Any, get_origin

from fastapi import Depends, FastAPI, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.params import Query
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.routing import Match
from starlette.types import ASGIApp

from ...events.errors import Invalid, from_validation, no_such
from ...filters.menu.schema import Menu
from ..errors import NotAllowed, NotFound
from . import model_routes, monitor_routes, schemas, service_routes, study_routes, trigger_routes
from .access import scopes_for


async def _refuse_unknown_parameters(request: Request) -> None:
    """FastAPI would ignore them, and so answer another question than the one that was meant."""
    if not request.query_params:
        return
    route = request.scope["route"]
    is_list = {
        field.alias: get_origin(field.field_info.annotation) is list
        for field in get_flat_params(route.dependant)
        if getattr(field.field_info, "in_", Query.in_) is Query.in_
    }
    is_list |= {own["name"]: "items" in own["schema"] for own in (route.openapi_extra or {}).get("parameters", ())}
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in is_list:
            raise Invalid(no_such("query parameter", name[:80], is_list))
        if count > 1 and not is_list[name]:
            raise Invalid(f'the query parameter "{name}" takes one value, and has {count}')


class Api(FastAPI):
    def __init__(self, secured: bool) -> None:
        super().__init__(
            title="eventsieve",
            summary="A trigger for high-rate event streams.",
            version=version("eventsieve"),
            openapi_url=None,  # FastAPI's own route would make the document on the event loop.
            redirect_slashes=False,
            generate_unique_id_function=lambda route: route.name,
            dependencies=[Depends(_refuse_unknown_parameters)],
            responses=schemas.refusals(),
            exception_handlers={RequestValidationError: self._reword, HTTPException: self._reword},
        )
        self._secured = secured
        for routes in (model_routes, trigger_routes, study_routes, monitor_routes, service_routes):
            self.include_router(routes.router)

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
