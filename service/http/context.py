"""What routes share: the parts of the service, reading a request, and answering without holding up the event loop."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Depends, Query, Request, Response

from ...events.errors import Unreadable
from ...events.formats.dialect import Dialect
from ...events.formats.json.writer import dump_json
from ...filters.menu.loading import MAX_BYTES, load_menu
from ...filters.menu.schema import Menu
from ..engine import Engine
from ..hosted import HostedTrigger
from ..monitor.monitor import Monitor
from ..training.jobs import Jobs
from .body import BROKEN_OFF, Body
from .handlers import Handler


def _part(name: str) -> Any:
    async def find(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(find)


def _described(option: str) -> Any:
    return Query(description=Dialect.model_fields[option].description)


async def _dialect(
    delimiter: Annotated[str | None, _described("delimiter")] = None,
    decimal: Annotated[Literal[".", ","] | None, _described("decimal")] = None,
    header: Annotated[bool | None, _described("header")] = None,
) -> Dialect | None:
    stated = (delimiter, decimal, header) != (None, None, None)
    return Dialect.of(delimiter=delimiter, decimal=decimal, header=header) if stated else None


TheEngine = Annotated[Engine, _part("engine")]
TheJobs = Annotated[Jobs, _part("jobs")]
TheMonitor = Annotated[Monitor, _part("monitor")]


async def _hosted(name: str, engine: TheEngine) -> HostedTrigger:
    return engine.hosted(name)


NamedTrigger = Annotated[HostedTrigger, Depends(_hosted)]
TextOptions = Annotated[Dialect | None, Depends(_dialect)]


async def _fill(request: Request, body: Body) -> None:
    while (message := await request.receive())["type"] == "http.request":
        if error := request.scope.get("cut_off"):  # By the connection, which has waited long enough.
            raise error
        body.append(message.get("body", b""))
        if not message.get("more_body"):
            return
    raise Unreadable(BROKEN_OFF)


async def body_of(request: Request, limit: int | None = None, table: bool = False) -> Body:
    headers = dict(request.scope["headers"])
    body = Body(headers, request.scope["reservation"], limit)
    if table:
        body.expect_table(headers)
    await body.receive(partial(_fill, request))
    return body


async def menu_of(request: Request) -> Menu:
    body = await body_of(request, MAX_BYTES)
    return await asyncio.to_thread(load_menu, body.data.tobytes())


async def run_handler(handler: Handler, name: str, request: Request, dialect: Dialect | None) -> Response:
    scope = request.scope
    fill = partial(_fill, request)
    engine = request.app.state.engine
    form, content, headers = await handler(engine, name, dict(scope["headers"]), fill, scope["reservation"], dialect)
    return Response(content, media_type=form.value, headers=headers)


async def json_from(work: Callable[..., Any], *arguments: Any) -> Response:
    """Answer with what a function returns. Both the call and the encoding run on a thread."""
    content = await asyncio.to_thread(lambda: _encoded(work(*arguments)))
    return Response(content, media_type="application/json")


async def json_of(value: Any) -> Response:
    return await json_from(lambda: value)


def _encoded(value: Any, depth: int = 2) -> bytes:
    """In pieces, because the encoder holds the GIL for the whole of a call."""
    if depth and isinstance(value, list):
        return b"[%s]" % b",".join([_encoded(item, depth - 1) for item in value])
    if depth and isinstance(value, dict):
        pairs = [b"%s:%s" % (dump_json(str(key)), _encoded(item, depth - 1)) for key, item in value.items()]
        return b"{%s}" % b",".join(pairs)
    return dump_json(value)
