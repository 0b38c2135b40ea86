"""The routes for watching a trigger."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from ...events.formats.dialect import Dialect
from ...filters.evaluation.ids import label_hints
from ...models.options import Options
from ..monitor import inspection
from ..monitor import rates as reports
from ..monitor.snapshot import Snapshot
from ..store.chunks import ERRORS, KEPT, MAX_SEQ
from . import monitor_schemas as answers
from . import schemas
from .context import NamedTrigger, TextOptions, TheEngine, TheMonitor, body_of, json_from, json_of
from .model_routes import STARTED, Card, Prefer, job_answer

router = APIRouter(prefix="/v1/triggers/{name}", tags=["monitoring"])

#: The training options that a retraining may change, and whether each is a list.
_OPTIONS = {
    name: isinstance(field.default, list)
    for name, field in Options.model_fields.items()
    if name not in ("weight", *Dialect.model_fields)
}
_OPTION_PARAMETERS = [
    {
        "name": name,
        "in": "query",
        "schema": {"type": "array", "items": {"type": "string"}} if is_list else {"type": "string"},
    }
    for name, is_list in _OPTIONS.items()
]

Window = Annotated[float | None, Query(gt=0, allow_inf_nan=False, description="Seconds to look back.")]
Step = Annotated[float | None, Query(gt=0, le=1e9, description="The seconds in a step of the history.")]
Positive = Annotated[str | None, Query(max_length=256, description="The label of signal. Default: true or 1.")]
Errors = Annotated[bool, Query(description="Error events, instead of kept ones.")]


@router.get("/rates", response_model=answers.Rates)
async def rates(hosted: NamedTrigger, window: Window = None) -> Response:
    """Counts and rates since the trigger was created, or over a window."""
    return await json_from(reports.rates, Snapshot.of(hosted), window)


@router.get("/rates/history", response_model=list[answers.Step])
async def rate_history(hosted: NamedTrigger, window: Window = None, step: Step = None) -> Response:
    """The counts of each step in time, oldest first. The last step is still under way."""
    return await json_from(reports.history, Snapshot.of(hosted), window, step)


@router.get("/thresholds", response_model=list[answers.Thresholds])
async def thresholds(hosted: NamedTrigger, window: Window = None) -> Response:
    """The thresholds of the paths with a rank, over time."""
    return await json_from(reports.thresholds, Snapshot.of(hosted), window)


@router.post("/labels", response_model=answers.Labelled, openapi_extra=schemas.body(schemas.TABLES_IN))
async def label(
    hosted: NamedTrigger,
    request: Request,
    monitor: TheMonitor,
    dialect: TextOptions,
    label: Annotated[str | None, Query(description="The column. Default: `label`, or the only other one.")] = None,
    positive: Positive = None,
    random: Annotated[bool, Query(description="These events were chosen at random to be labelled.")] = False,
) -> Response:
    """Label kept events, by the menu's ids. The last label of an id wins, and a null takes it back."""
    ids = hosted.active().menu.id
    body = await body_of(request, table=True)
    table, _ = body.rest(label_hints(ids, label), dialect)
    return await json_of(await monitor.labelling.add(hosted.name, table or (), label, positive, random))


@router.get("/efficiency", response_model=answers.Efficiency)
async def efficiency(
    name: str,
    monitor: TheMonitor,
    window: Window = None,
    menu: Annotated[str | None, Query(description="A menu's hash. Default: the newest with labels.")] = None,
    positive: Positive = None,
) -> Response:
    """Precision, and efficiency on the whole stream, from the labels."""
    return await json_of(await monitor.labelling.efficiency(name, window, menu, positive))


@router.post(
    "/retrain",
    status_code=201,
    response_model=Card,
    responses=STARTED,
    openapi_extra={"parameters": _OPTION_PARAMETERS},
)
async def retrain(
    name: str,
    request: Request,
    monitor: TheMonitor,
    model: Annotated[str | None, Query(description="An alias, or a model. Default: the menu's only one.")] = None,
    prefer: Prefer = "",
) -> Response:
    """Train a new version of a model on the labelled events and their weights. It is not activated.

    Training options in the query replace those of the model's card.
    """
    query = request.query_params
    given = {key: query.getlist(key) if is_list else query[key] for key, is_list in _OPTIONS.items() if key in query}
    return await job_answer(await monitor.labelling.retrain(name, model, given), prefer)


@router.get("/drift", response_model=answers.Drift)
async def drift(name: str, monitor: TheMonitor, step: Step = None) -> Response:
    """The stream against each model's training events, and each path against its usual share."""
    return await json_of(await monitor.drift(name, step))


@router.get("/newest", response_model=list[dict[str, Any]])
async def newest(
    hosted: NamedTrigger, errors: Errors = False, limit: Annotated[int, Query(ge=1, le=100)] = 8
) -> Response:
    """The newest stored events, with a few of their values as text."""
    return await json_from(inspection.newest, hosted, ERRORS if errors else KEPT, limit)


@router.get("/explain/{seq}", response_model=dict[str, Any])
async def explain_stored(
    hosted: NamedTrigger, seq: Annotated[int, Path(ge=1, le=MAX_SEQ)], engine: TheEngine, errors: Errors = False
) -> Response:
    """A stored event's values as text, each condition's value for it, and what lies behind its scores."""
    return await json_of(await inspection.explain_stored(engine.catalogue, hosted, ERRORS if errors else KEPT, seq))
