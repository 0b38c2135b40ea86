"""What routes share: the running service, and reading a request's body."""

import asyncio
from functools import partial
from typing import Annotated, Literal

from fastapi import Depends, Query, Request, Response

from ...events.errors import Unreadable
from ...events.formats.dialect import Dialect
from ...filters.menu.loading import MAX_BYTES, load_menu
from ...filters.menu.schema import Menu
from ..engine import Engine
from ..monitor.monitor import Monitor
from ..training.jobs import Jobs
from . import hot
from .body import BROKEN_OFF, Body


async def _engine(request: Request) -> Engine:
    return request.app.state.engine  # type: ignore[no-any-return]


async def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs  # type: ignore[no-any-return]


async def _monitor(request: Request) -> Monitor:
    return request.app.state.monitor  # type: ignore[no-any-return]


def _about(option: str) -> str | None:
    return Dialect.model_fields[option].description


async def _dialect(
    delimiter: Annotated[str | None, Query(description=_about("delimiter"))] = None,
    decimal: Annotated[Literal[".", ","] | None, Query(description=_about("decimal"))] = None,
    header: Annotated[bool | None, Query(description=_about("header"))] = None,
) -> Dialect | None:
    stated = (delimiter, decimal, header) != (None, None, None)
    return Dialect.of(delimiter=delimiter, decimal=decimal, header=header) if stated else None


TextOptions = Annotated[Dialect | None, Depends(_dialect)]
Watching = Annotated[Monitor, Depends(_monitor)]
Running = Annotated[Engine, Depends(_engine)]
Training = Annotated[Jobs, Depends(_jobs)]
Window = Annotated[float | None, Query(gt=0, allow_inf_nan=False, description="Seconds to look back.")]


async def _fill(request: Request, body: Body) -> None:
    while (message := await request.receive())["type"] == "http.request":
        if error := request.scope.get("cut_off"):  # By the connection, which has waited long enough.
            raise error
        body.append(message.get("body", b""))
        if not message.get("more_body"):
            return
    raise Unreadable(BROKEN_OFF)


async def body_of(request: Request, engine: Engine, limit: int | None = None, table: bool = False) -> Body:
    headers = dict(request.scope["headers"])
    body = Body(headers, request.scope["reservation"], limit)
    if table:
        body.expect_table(headers)
    await body.receive(partial(_fill, request))
    return body


async def menu_of(request: Request, engine: Engine) -> Menu:
    return await asyncio.to_thread(load_menu, (await body_of(request, engine, MAX_BYTES)).data.tobytes())


async def run_hot(
    handler: hot.Handler, name: str, request: Request, engine: Engine, dialect: Dialect | None = None
) -> Response:
    headers, fill = dict(request.scope["headers"]), partial(_fill, request)
    form, content, again = await handler(engine, name, headers, fill, request.scope["reservation"], dialect)
    return Response(content, media_type=form.value, headers={hot.REPLAYED: "true"} if again else None)
