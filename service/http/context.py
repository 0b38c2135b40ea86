"""What routes share: the running service, and reading a request's body."""

import asyncio
from functools import partial
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from starlette.requests import ClientDisconnect

from ...events.errors import Unreadable
from ...filters import menu
from ..engine import Engine
from ..jobs import Jobs
from ..monitor.monitor import Monitor
from . import hot
from .body import BROKEN_OFF, Body


async def _engine(request: Request) -> Engine:
    return request.app.state.engine  # type: ignore[no-any-return]


async def _jobs(request: Request) -> Jobs:
    return request.app.state.jobs  # type: ignore[no-any-return]


async def _monitor(request: Request) -> Monitor:
    return request.app.state.monitor  # type: ignore[no-any-return]


Watching = Annotated[Monitor, Depends(_monitor)]
Running = Annotated[Engine, Depends(_engine)]
Training = Annotated[Jobs, Depends(_jobs)]
Window = Annotated[float | None, Query(gt=0, allow_inf_nan=False, description="Seconds to look back.")]


async def _fill(request: Request, body: Body) -> None:
    try:
        async for data in request.stream():
            body.append(data)
    except ClientDisconnect:
        raise Unreadable(BROKEN_OFF) from None


async def body_of(request: Request, engine: Engine, limit: int | None = None, table: bool = False) -> Body:
    headers = dict(request.scope["headers"])
    body = Body(headers, engine.settings, limit)
    if table:
        body.expect_table(headers)
    await body.receive(partial(_fill, request))
    return body


async def menu_of(request: Request, engine: Engine) -> menu.Menu:
    return await asyncio.to_thread(menu.load_menu, (await body_of(request, engine, menu.MAX_BYTES)).data.tobytes())


async def run_hot(handler: hot.Handler, name: str, request: Request, engine: Engine) -> Response:
    form, content = await handler(engine, name, dict(request.scope["headers"]), partial(_fill, request))
    return Response(content, media_type=form.value)
