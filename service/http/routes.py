"""The routes for models, triggers and operations, as FastAPI serves and documents them."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...events.formats import Format
from ...events.output import encode
from ...models.options import Options
from ..engine import Engine, check_name
from ..errors import Unavailable, status_of
from ..jobs import Job
from ..store import chunks
from . import hot, problems, schemas
from .context import Running, Training, Window, body_of, menu_of, run_hot
from .media import MODEL_FILE, accepted_format
from .schemas import TABLES_IN, TABLES_OUT
from .schemas import request as takes

Reference = Annotated[str, Path(description="A model's name, for its newest version, or name@version.")]

models = APIRouter(prefix="/v1", tags=["models"])
triggers = APIRouter(prefix="/v1/triggers", tags=["triggers"])
operations = APIRouter(tags=["operations"])


def _describe(job: Job) -> dict[str, Any]:
    error = job.error and problems.document(status_of(job.error), str(job.error))
    return {"id": job.id, "status": job.status, "model": job.model, "error": error}


@models.post(
    "/models/{name}",
    status_code=201,
    response_model=schemas.Card,
    responses={202: {"model": schemas.Job, "description": "Training has started; poll the Location."}},
    openapi_extra=takes(TABLES_IN),
)
async def train(
    name: str,
    options: Annotated[Options, Query()],
    request: Request,
    engine: Running,
    jobs: Training,
    prefer: Annotated[str, Header(description="`respond-async` to get a job instead of waiting.")] = "",
) -> Response:
    """Train a new version of a model on the body."""
    check_name(name)
    body = await body_of(request, engine, table=True)
    job = await jobs.start(name, options, body.data, body.table_format())
    del body
    if "respond-async" in prefer.lower():
        return JSONResponse(
            _describe(job), 202, {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
        )
    card = await job.result()
    return JSONResponse(card, 201, {"Location": f"/v1/models/{name}@{card['version']}"})


@models.get("/jobs/{id}", response_model=schemas.Job)
async def get_job(id: str, jobs: Training) -> Response:
    """How far a training has got."""
    return JSONResponse(_describe(jobs.find(id)))


@models.get("/models")
async def list_models(engine: Running) -> list[schemas.ModelSummary]:
    return [
        schemas.ModelSummary(
            name=versions[-1].name,
            kind=versions[-1].card["kind"],
            version=versions[-1].version,
            versions=[version.version for version in versions],
        )
        for versions in engine.models.all()
    ]


@models.get("/models/{name}", response_model=schemas.Card, responses={200: {"content": {MODEL_FILE: schemas.BINARY}}})
async def get_model(name: Reference, request: Request, engine: Running) -> Response:
    """A model's card, or its file if `Accept` is application/octet-stream."""
    version = engine.model_version(name)
    if request.headers.get("accept") == MODEL_FILE:
        return Response(await asyncio.to_thread(version.file.read_bytes), media_type=MODEL_FILE)
    return JSONResponse(version.describe())


@models.put(
    "/models/{name}", status_code=201, response_model=schemas.Card, openapi_extra=takes({MODEL_FILE: schemas.BINARY})
)
async def upload_model(name: str, request: Request, engine: Running) -> Response:
    """Store a model file as a new version."""
    version = await engine.add_model(name, (await body_of(request, engine)).data.tobytes())
    return JSONResponse(version.describe(), 201, {"Location": f"/v1/models/{version.reference}"})


@models.delete("/models/{name}", status_code=204)
async def delete_model(
    name: Annotated[str, Path(description="name for every version, or name@version.")], engine: Running
) -> None:
    """Remove a model. Refused with 409 while a menu uses it."""
    await engine.delete_model(name)


@models.post(
    "/models/{name}/score",
    response_class=Response,
    responses={200: {"content": TABLES_OUT}},
    openapi_extra=takes(TABLES_IN),
)
async def score(name: Reference, request: Request, engine: Running) -> Response:
    """A row of outputs for each event, in the format that `Accept` names or else the body's. Nothing is stored."""
    return await run_hot(hot.post_score, name, request, engine)


@triggers.get("", response_model=list[schemas.ActiveMenu])
async def list_triggers(engine: Running) -> Response:
    return JSONResponse([station.describe() for _, station in sorted(engine.stations.items()) if station.trigger])


@triggers.put("/{name}", response_model=schemas.ActiveMenu, openapi_extra=takes(schemas.MENUS))
async def activate(name: str, request: Request, engine: Running) -> Response:
    """Activate a menu. A bad one is refused, and the old one stays."""
    station = await engine.activate(name, await menu_of(request, engine))
    return JSONResponse(station.describe())


@triggers.get("/{name}", response_model=schemas.ActiveMenu)
async def get_trigger(name: str, engine: Running) -> Response:
    """The active menu."""
    return JSONResponse(engine.station(name).describe())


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
    sieve_input_rate: Annotated[
        float | None, Header(description="The rate at which these events happened, for a menu with no time.")
    ] = None,
) -> Response:
    """Judge events, and answer once the kept ones are on disk: with counts, or with them if `Accept` names a table."""
    return await run_hot(hot.post_events, name, request, engine)


After = Annotated[int, Query(ge=0, le=chunks.MAX_SEQ, description="The last page's Sieve-Cursor, or a sieve_seq.")]
Limit = Annotated[int, Query(ge=1, le=10_000_000, description="The most events in the page.")]
Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait if there are none yet.")]
_CURSOR = {"Sieve-Cursor": {"description": "The next page's `after`.", "schema": {"type": "integer"}}}
_PAGE: dict[int | str, dict[str, Any]] = {200: {"content": TABLES_OUT, "headers": _CURSOR}}


async def _page(request: Request, engine: Engine, *query: Any) -> Response:
    form = accepted_format(request.headers.get("accept", "").encode("latin-1")) or Format.ARROW_STREAM
    table, cursor = await engine.page(*query)
    content = await asyncio.to_thread(encode, table, form)
    return Response(content, media_type=form.value, headers={"Sieve-Cursor": str(cursor)})


@triggers.get("/{name}/events", response_class=Response, responses=_PAGE)
async def read_events(
    name: str,
    request: Request,
    engine: Running,
    after: After = 0,
    limit: Limit = 10_000,
    path: Annotated[str | None, Query(description="Only the events that this path kept.")] = None,
    wait: Wait = 0,
) -> Response:
    """A page of kept events, oldest first. An empty page is the end."""
    return await _page(request, engine, name, chunks.KEPT, after, limit, path, wait)


@triggers.get("/{name}/errors", response_class=Response, responses=_PAGE)
async def read_errors(
    name: str, request: Request, engine: Running, after: After = 0, limit: Limit = 10_000, wait: Wait = 0
) -> Response:
    """A page of the events that some path could not decide, oldest first. An empty page is the end."""
    return await _page(request, engine, name, chunks.ERRORS, after, limit, None, wait)


@triggers.get("/{name}/rates", response_model=schemas.Rates)
async def rates(
    name: str,
    engine: Running,
    window: Window = None,
) -> Response:
    """Counts and rates since the trigger was created, or over a window."""
    return JSONResponse(engine.rates(name, window))


@operations.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Counts for Prometheus."""
    return Response(generate_latest(request.app.state.metrics), media_type=CONTENT_TYPE_LATEST)


@operations.get("/healthz")
async def healthz() -> schemas.Status:
    """The process answers."""
    return schemas.Status()


@operations.get("/readyz")
async def readyz(engine: Running) -> schemas.Status:
    """The kernels are compiled, and events can be stored."""
    if fault := engine.journal.fault:
        raise Unavailable(str(fault))
    return schemas.Status()
