"""The routes for watching a trigger."""

from datetime import datetime

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from .context import Watching, Window

router = APIRouter(tags=["monitoring"])


class PathRates(BaseModel):
    passed: int = Field(description="Passed the condition, before the prescale.")
    kept: int
    pure: int = Field(description="Kept by this path alone.")
    unknown: int = Field(description="Left undecided.")
    kept_hz: float
    suppressed: int = Field(0, description="Held back by the cooldown.")
    evicted: int = Field(0, description="Entities that a full cooldown forgot early.")
    would_keep: int = Field(0, description="A shadow path would have kept them.")
    would_add: int = Field(0, description="Of those, the ones that no other path kept.")
    threshold: float | None = Field(None, description="The rank that an event now needs.")


class Rates(BaseModel):
    seen: int
    kept: int
    errors: int
    reduction: float | None = Field(description="Events seen for each one kept; null while none is kept.")
    paths: dict[str, PathRates]
    seconds: float = Field(description="The time that the counts cover.")
    seen_hz: float
    kept_hz: float
    menu: str | None


class Thresholds(BaseModel):
    time: datetime
    thresholds: dict[str, float | None]


@router.get("/v1/triggers/{name}/rates", response_model=Rates)
async def rates(
    name: str,
    monitor: Watching,
    window: Window = None,
) -> Response:
    """Counts and rates since the trigger was created, or over a window."""
    return JSONResponse(monitor.rates(name, window))


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(monitor: Watching) -> Response:
    """Counts for Prometheus."""
    return Response(generate_latest(monitor.metrics), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/triggers/{name}/thresholds", response_model=list[Thresholds])
async def thresholds(name: str, monitor: Watching, window: Window = None) -> Response:
    """The thresholds of the paths with a rank, over time."""
    return JSONResponse(monitor.thresholds(name, window))


@router.get("/", include_in_schema=False)
async def home() -> Response:
    return RedirectResponse("/docs")
