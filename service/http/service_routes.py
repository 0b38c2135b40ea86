"""The routes for the service as a whole: probes, metrics, and the pages for a browser."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST

from ..errors import NotFound, Unavailable
from . import monitor_schemas, schemas
from .context import TheEngine, TheMonitor, json_from, json_of

router = APIRouter(tags=["operations"])

_FILES = {file.name: file for file in Path(__file__).parents[1].glob("dashboard/*")}
#: Should users' text ever reach the page as markup, the browser will run none of it.
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@router.get("/healthz")
async def healthz(engine: TheEngine) -> schemas.Status:
    """The process answers, and has no fault that only a restart mends."""
    if fault := engine.writer.fault:
        raise Unavailable(str(fault))
    return schemas.Status()


@router.get("/readyz")
async def readyz(engine: TheEngine) -> schemas.Status:
    """The kernels are compiled, and events can be stored."""
    if fault := engine.writer.fault or engine.journal.fault:
        raise Unavailable(str(fault))
    return schemas.Status()


@router.get("/v1/cluster", response_model=monitor_schemas.Cluster)
async def cluster(monitor: TheMonitor) -> Response:
    """With Kafka: each trigger's workers, and how far they and the service are behind."""
    return await json_of(monitor.cluster())


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(monitor: TheMonitor) -> Response:
    """Rates, drift, efficiencies and the service's state, for Prometheus."""
    return Response(await monitor.metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json", include_in_schema=False)
async def openapi(request: Request) -> Response:
    return await json_from(request.app.openapi)


@router.get("/docs", include_in_schema=False)
async def docs() -> Response:
    return get_swagger_ui_html(openapi_url="/openapi.json", title="eventsieve")


@router.get("/", include_in_schema=False)
async def dashboard(trigger: str = "", window: str = "") -> Response:
    """The page's script reads the parameters."""
    return await static("index.html")


@router.get("/static/{file}", include_in_schema=False)
async def static(file: str) -> Response:
    if file not in _FILES:
        raise NotFound("the dashboard has no such file")
    return FileResponse(_FILES[file], headers=_PAGE_HEADERS)
