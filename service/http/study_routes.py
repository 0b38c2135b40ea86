"""The routes for working on a menu: its history, backtests, explanations and replay."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from .. import studies
from . import schemas
from .context import Running, TextOptions, body_of, menu_of

router = APIRouter(prefix="/v1/triggers/{name}", tags=["menus"])


@router.get("/history", response_model=list[schemas.PastMenu])
async def history(name: str, engine: Running) -> Response:
    """Every menu that the trigger has had, oldest first."""
    return JSONResponse(engine.history(name))


@router.post("/rollback", response_model=schemas.ActiveMenu)
async def rollback(
    name: str,
    engine: Running,
    to: Annotated[int | None, Query(ge=1, description="A version. Default: the one before.")] = None,
) -> Response:
    """Activate a past menu again, with the models that it had."""
    return JSONResponse((await engine.roll_back(name, to)).describe())


@router.post("/backtest", openapi_extra=schemas.request(schemas.MENUS))
async def backtest(
    name: str,
    request: Request,
    engine: Running,
    path: Annotated[str | None, Query(description="The path whose events to use. Default: the zero-bias one.")] = None,
    input_rate: Annotated[float | None, Query(gt=0, lt=1e18, description="Default: the sample's.")] = None,
) -> dict[str, Any]:
    """Predict what a menu would keep, from the stored zero-bias sample. Nothing changes."""
    return await studies.backtest_stored(engine, name, await menu_of(request, engine), path, input_rate)


@router.post("/explain", openapi_extra=schemas.request(schemas.TABLES_IN))
async def explain(
    name: str, request: Request, engine: Running, dialect: TextOptions, row: Annotated[int, Query(ge=0)] = 0
) -> dict[str, Any]:
    """What the active menu would do with one event of the body, and why. Nothing changes."""
    trigger, body = engine.hosted(name).active(), await body_of(request, engine, table=True)
    events, _ = body.rest(trigger.program.text_hints, dialect)
    return await studies.explain_event(engine, engine.hosted(name), trigger, events or iter(()), row)


@router.post("/replay", response_model=schemas.Replayed)
async def replay(name: str, engine: Running) -> Response:
    """Put the error stream to the paths of the active menu that have not decided its events."""
    return JSONResponse(await studies.replay_errors(engine, name))
