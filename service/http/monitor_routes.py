"""The routes for watching a trigger."""

import pathlib
from typing import Annotated, Any

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ...events.errors import Invalid, no_such
from ...events.formats.dialect import Dialect
from ...events.formats.json.writer import dump_json
from ...filters.evaluation.ids import label_hints
from ...models.options import Options
from ..errors import NotFound
from ..monitor import inspection
from ..store.chunks import ERRORS, KEPT, MAX_SEQ
from . import monitor_schemas as answers
from . import schemas
from .context import Running, TextOptions, Watching, Window, body_of
from .model_routes import Card, JobState, job_answer

router = APIRouter(tags=["monitoring"])

_FILES = {file.name: file for file in pathlib.Path(__file__).parents[1].glob("dashboard/*")}
#: Should users' text ever reach the page as markup, the browser will run none of it.
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

Step = Annotated[float | None, Query(gt=0, le=1e9, description="The seconds in a step of the history.")]
Positive = Annotated[str | None, Query(max_length=256, description="The label of signal. Default: true or 1.")]
Errors = Annotated[bool, Query(description="Error events, instead of kept ones.")]


@router.get("/v1/cluster", response_model=answers.Cluster)
async def cluster(monitor: Watching) -> Response:
    """With Kafka: each trigger's workers, and how far they and the service are behind."""
    return JSONResponse(monitor.cluster())


@router.get("/v1/triggers/{name}/rates", response_model=answers.Rates)
async def rates(name: str, monitor: Watching, window: Window = None) -> Response:
    """Counts and rates since the trigger was created, or over a window."""
    return JSONResponse(await monitor.rates(name, window))


@router.get("/v1/triggers/{name}/rates/history", response_model=list[answers.Step])
async def rate_history(name: str, monitor: Watching, window: Window = None, step: Step = None) -> Response:
    """The counts of each step in time, oldest first. The last step is still under way."""
    return JSONResponse(await monitor.history(name, window, step))


@router.get("/v1/triggers/{name}/thresholds", response_model=list[answers.Thresholds])
async def thresholds(name: str, monitor: Watching, window: Window = None) -> Response:
    """The thresholds of the paths with a rank, over time."""
    return JSONResponse(await monitor.thresholds(name, window))


@router.post(
    "/v1/triggers/{name}/labels", response_model=answers.Labelled, openapi_extra=schemas.request(schemas.TABLES_IN)
)
async def label(
    name: str,
    request: Request,
    engine: Running,
    monitor: Watching,
    dialect: TextOptions,
    label: Annotated[str | None, Query(description="The column. Default: `label`, or the only other one.")] = None,
    positive: Positive = None,
    random: Annotated[bool, Query(description="These events were chosen at random to be labelled.")] = False,
) -> Response:
    """Label kept events, by the menu's ids. The last label of an id wins, and a null takes it back."""
    ids, body = engine.hosted(name).active().menu.id, await body_of(request, engine, table=True)
    table, _ = body.rest(label_hints(ids, label), dialect)
    return _json(await monitor.truth.add(name, table or (), label, positive, random))


@router.get("/v1/triggers/{name}/efficiency", response_model=answers.Efficiency)
async def efficiency(
    name: str,
    monitor: Watching,
    window: Window = None,
    menu: Annotated[str | None, Query(description="A menu's hash. Default: the newest with labels.")] = None,
    positive: Positive = None,
) -> Response:
    """Precision, and efficiency on the whole stream, from the labels."""
    return JSONResponse(await monitor.truth.efficiency(name, window, menu, positive))


@router.post(
    "/v1/triggers/{name}/retrain",
    status_code=201,
    response_model=Card,
    responses={202: {"model": JobState, "description": "Training has started; poll the Location."}},
)
async def retrain(
    name: str,
    request: Request,
    monitor: Watching,
    model: Annotated[str | None, Query(description="An alias, or a model. Default: the menu's only one.")] = None,
    prefer: Annotated[str, Header(description="`respond-async` to get a job instead of waiting.")] = "",
) -> Response:
    """Train a new version of a model on the labelled events and their weights. It is not activated.

    Training options in the query replace those of the model's card.
    """
    query, known = request.query_params, Options.model_fields.keys() - {"weight", *Dialect.model_fields}
    if strange := sorted(query.keys() - known - {"model"}):
        raise Invalid(no_such("option", strange[0], sorted(known)))
    given = {
        key: query.getlist(key) if isinstance(Options.model_fields[key].default, list) else query[key]
        for key in known & query.keys()
    }
    job = await monitor.truth.retrain(name, model, given)
    return await job_answer(job.name, job, prefer)


@router.get("/v1/triggers/{name}/drift", response_model=answers.Drift)
async def drift(name: str, monitor: Watching, step: Step = None) -> Response:
    """The stream against each model's training events, and each path against its usual share."""
    return JSONResponse(await monitor.drift(name, step))


@router.get("/v1/triggers/{name}/newest", response_model=list[dict[str, Any]])
async def newest(
    name: str, engine: Running, errors: Errors = False, limit: Annotated[int, Query(ge=1, le=100)] = 8
) -> Response:
    """The newest stored events, with a few of their values as text."""
    return _json(await inspection.newest(engine, name, ERRORS if errors else KEPT, limit))


@router.get("/v1/triggers/{name}/explain/{seq}", response_model=dict[str, Any])
async def explain_stored(
    name: str, seq: Annotated[int, Path(ge=1, le=MAX_SEQ)], engine: Running, errors: Errors = False
) -> Response:
    """A stored event's values as text, each condition's value for it, and what lies behind its scores."""
    return _json(await inspection.one(engine, name, ERRORS if errors else KEPT, seq))


def _json(answer: Any) -> Response:
    return Response(dump_json(answer), media_type="application/json")


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(monitor: Watching) -> Response:
    """Everything here, for Prometheus."""
    return Response(await monitor.metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
async def home() -> Response:
    return await static("index.html")


@router.get("/static/{file}", include_in_schema=False)
async def static(file: str) -> Response:
    if file not in _FILES:
        raise NotFound("the dashboard has no such file")
    return FileResponse(_FILES[file], headers=_PAGE_HEADERS)
