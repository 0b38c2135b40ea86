"""The routes for working on a menu: its history, backtests, explanations and replay."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from .. import studies
from . import schemas
from .context import NamedTrigger, TextOptions, TheEngine, body_of, json_from, json_of, menu_of
from .trigger_routes import get_trigger

router = APIRouter(prefix="/v1/triggers/{name}", tags=["menus"])


@router.get("/history", response_model=list[schemas.PastMenu])
async def history(hosted: NamedTrigger) -> Response:
    """Every menu that the trigger has had, oldest first."""
    return await json_from(hosted.history)


@router.post("/rollback", response_model=schemas.ActiveMenu)
async def rollback(
    name: str,
    engine: TheEngine,
    to: Annotated[int | None, Query(ge=1, description="A version. Default: the one before.")] = None,
) -> Response:
    """Activate a past menu again, with the models that it had."""
    return await get_trigger(await engine.catalogue.roll_back(name, to))


@router.post("/backtest", response_model=dict[str, Any], openapi_extra=schemas.body(schemas.MENUS))
async def backtest(
    hosted: NamedTrigger,
    request: Request,
    engine: TheEngine,
    path: Annotated[str | None, Query(description="The path whose events to use. Default: the zero-bias one.")] = None,
    input_rate: Annotated[float | None, Query(gt=0, lt=1e18, description="Default: the sample's.")] = None,
) -> Response:
    """Predict what a menu would keep, from the stored zero-bias sample. Nothing changes."""
    candidate = await engine.catalogue.build(await menu_of(request))
    return await json_from(studies.backtest_stored, hosted, candidate, path, input_rate)


@router.post("/explain", response_model=dict[str, Any], openapi_extra=schemas.body(schemas.TABLES_IN))
async def explain(
    hosted: NamedTrigger, request: Request, dialect: TextOptions, row: Annotated[int, Query(ge=0)] = 0
) -> Response:
    """What the active menu would do with one event of the body, and why. Nothing changes."""
    trigger = hosted.active()
    body = await body_of(request, table=True)
    events, _ = body.rest(trigger.program.text_hints, dialect)
    return await json_from(studies.explain_event, hosted, trigger, events or (), row)


@router.post("/replay", response_model=schemas.Replayed)
async def replay(hosted: NamedTrigger, engine: TheEngine) -> Response:
    """Put the error stream to the paths of the active menu that have not decided its events."""
    return await json_of(await studies.replay_errors(engine, hosted))
