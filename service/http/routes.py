"""The routes for triggers and probes, as FastAPI serves and documents them."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import JSONResponse

from ...events.formats.output import encode
from ...events.formats.registry import Format
from ..engine import Engine
from ..errors import Unavailable
from ..inputs import dump_hints
from ..store import chunks, keys
from . import hot, schemas
from .context import Running, TextOptions, menu_of, run_hot
from .media import accepted_format
from .schemas import TABLES_IN, TABLES_OUT
from .schemas import request as takes

triggers = APIRouter(prefix="/v1/triggers", tags=["triggers"])
models = APIRouter(prefix="/v1/models", tags=["models"])
operations = APIRouter(tags=["operations"])


@triggers.get("", response_model=list[schemas.ActiveMenu])
async def list_triggers(engine: Running) -> Response:
    return JSONResponse([hosted.describe() for _, hosted in sorted(engine.triggers.items()) if hosted.trigger])


@triggers.put("/{name}", response_model=schemas.ActiveMenu, openapi_extra=takes(schemas.MENUS))
async def activate(name: str, request: Request, engine: Running) -> Response:
    """Activate a menu. A bad one is refused, and the old one stays."""
    hosted = await engine.activate(name, await menu_of(request, engine))
    return JSONResponse(hosted.describe())


@triggers.get("/{name}", response_model=schemas.ActiveMenu)
async def get_trigger(name: str, engine: Running) -> Response:
    """The active menu."""
    return JSONResponse(engine.hosted(name).describe())


@triggers.delete("/{name}", status_code=204)
async def delete_trigger(name: str, engine: Running) -> None:
    """Stop taking events. The stored events and the counts stay."""
    await engine.deactivate(name)


@triggers.post(
    "/{name}/events",
    response_model=schemas.Summary,
    responses={200: {"content": {name: body for name, body in schemas.TABLES.items() if name != Format.JSON.value}}},
    openapi_extra=takes(TABLES_IN),
)
async def send(
    name: str,
    request: Request,
    engine: Running,
    dialect: TextOptions,
    idempotency_key: Annotated[
        str | None,
        Header(
            description="A retry with the same key and body gets the first answer again, and stores nothing.",
            json_schema_extra={"minLength": 1, "maxLength": keys.MAX_KEY_BYTES},
        ),
    ] = None,
    sieve_input_rate: Annotated[
        float | None, Header(description="The rate at which these events happened, for a menu with no time.")
    ] = None,
) -> Response:
    """Judge events, and answer once the kept ones are on disk: with counts, or with them if `Accept` names a table."""
    return await run_hot(hot.post_events, name, request, engine, dialect)


@triggers.get("/{name}/inputs", response_model=schemas.TriggerInputs)
async def trigger_inputs(name: str, engine: Running) -> Response:
    """What a sender must know to read files as the trigger would. An ingest token may ask."""
    program, created = (hosted := engine.hosted(name)).active().program, hosted.ledger.created
    facts = {"created": datetime.fromtimestamp(created, UTC).isoformat(), "needs_input_rate": program.needs_clock}
    return JSONResponse(facts | {"columns": dump_hints(program.text_hints)})


@models.get("/{name}/inputs", response_model=schemas.ModelInputs)
async def model_inputs(name: str, engine: Running) -> Response:
    """What a sender must know to read files as the model would. An ingest token may ask."""
    model = await engine.models.load(version := engine.models.find(name))
    return JSONResponse({"model": version.reference, "columns": dump_hints(model.hints)})


@triggers.post("/{name}/archive", status_code=204)
async def archive(name: str, engine: Running) -> None:
    """Move every event stored so far to the Parquet archive now."""
    await engine.archive_now(name)


After = Annotated[
    int | None,
    Query(ge=0, le=chunks.MAX_SEQ, description="The last page's Sieve-Cursor. Default: start at the oldest event."),
]
Limit = Annotated[int, Query(ge=1, le=10_000_000, description="The most events in the page.")]
Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait if there are none yet.")]
_CURSOR = {"Sieve-Cursor": {"description": "The next page's `after`.", "schema": {"type": "integer"}}}
_PAGE: dict[int | str, dict[str, Any]] = {200: {"content": TABLES_OUT, "headers": _CURSOR}}


async def _page(
    request: Request,
    engine: Engine,
    name: str,
    stream: int,
    after: int | None,
    limit: int,
    path: str | None,
    wait: float,
) -> Response:
    form = accepted_format(request.headers.get("accept", "").encode("latin-1")) or Format.ARROW_STREAM
    table, cursor = await engine.page(name, stream, after or 0, limit, path, wait, strict=after is not None)
    request.scope["reservation"].hold(2 * table.get_total_buffer_size())  # The table, and the answer made of it.
    content = await asyncio.to_thread(encode, table, form)
    return Response(content, media_type=form.value, headers={"Sieve-Cursor": str(cursor)})


@triggers.get("/{name}/events", response_class=Response, responses=_PAGE)
async def read_events(
    name: str,
    request: Request,
    engine: Running,
    after: After = None,
    limit: Limit = 10_000,
    path: Annotated[str | None, Query(description="Only the events that this path kept.")] = None,
    wait: Wait = 0,
) -> Response:
    """A page of kept events, oldest first. An empty page is the end."""
    return await _page(request, engine, name, chunks.KEPT, after, limit, path, wait)


@triggers.get("/{name}/errors", response_class=Response, responses=_PAGE)
async def read_errors(
    name: str, request: Request, engine: Running, after: After = None, limit: Limit = 10_000, wait: Wait = 0
) -> Response:
    """A page of the events that some path could not decide, oldest first. An empty page is the end."""
    return await _page(request, engine, name, chunks.ERRORS, after, limit, None, wait)


@operations.get("/healthz")
async def healthz(engine: Running) -> schemas.Status:
    """The process answers, and has no fault that only a restart mends."""
    if fault := engine.writer.fault:
        raise Unavailable(str(fault))
    return schemas.Status()


@operations.get("/readyz")
async def readyz(engine: Running) -> schemas.Status:
    """The kernels are compiled, and events can be stored."""
    if fault := engine.writer.fault or engine.journal.fault:
        raise Unavailable(str(fault))
    return schemas.Status()
