"""The routes for models and their training."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from ...models.importing import imported
from ...models.model import load_model
from ...models.options import Options
from ..errors import status_of
from ..inputs import dump_hints
from ..names import check_name
from ..store.registry import Version
from ..training.jobs import Job
from . import problems, schemas
from .context import TextOptions, TheEngine, TheJobs, body_of, json_from, json_of, run_handler
from .handlers import post_score
from .media import MODEL_FILE
from .schemas import TABLES_IN, TABLES_OUT, Problem

Reference = Annotated[str, Path(description="A model's name, for its newest version, or name@version.")]
Prefer = Annotated[str, Header(description="`respond-async` to get a job instead of waiting.")]

router = APIRouter(prefix="/v1", tags=["models"])


class Card(BaseModel):
    """A model version. The other keys are the options it was trained with and its validation figures."""

    model_config = ConfigDict(extra="allow")

    name: str
    version: int
    created: datetime
    kind: str
    features: list[str]


class ModelSummary(BaseModel):
    name: str
    kind: str
    version: int = Field(description="The newest.")
    versions: list[int]


class JobState(BaseModel):
    id: str
    name: str = Field(description="The model's.")
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    stage: str
    progress: float = Field(description="From 0 to 1.")
    model: Card | None
    error: Problem | None


STARTED: schemas.Responses = {202: {"model": JobState, "description": "Training has started; poll the Location."}}


def _describe(job: Job) -> dict[str, Any]:
    error = job.error and problems.document(status_of(job.error), str(job.error))
    return {name: getattr(job, name) for name in JobState.model_fields} | {"error": error}


@router.post(
    "/models/{name}",
    status_code=201,
    response_model=Card,
    responses=STARTED,
    openapi_extra=schemas.body(TABLES_IN),
)
async def train(
    name: str,
    options: Annotated[Options, Query()],
    request: Request,
    jobs: TheJobs,
    prefer: Prefer = "",
) -> Response:
    """Train a new version of a model on the body."""
    check_name(name)
    body = await body_of(request, table=True)
    job = await jobs.start(name, options, body.data, body.table_format())
    del body
    return await job_answer(job, prefer)


async def job_answer(job: Job, prefer: str) -> Response:
    """The new model's card, or the job if the client prefers not to wait."""
    if "respond-async" in prefer.lower():
        return JSONResponse(
            _describe(job), 202, {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
        )
    return await _created(await job.result())


async def _created(card: dict[str, Any]) -> Response:
    response = await json_of(card)
    response.status_code = 201
    response.headers["Location"] = f"/v1/models/{card['name']}@{card['version']}"
    return response


@router.get("/jobs", response_model=list[JobState])
async def list_jobs(jobs: TheJobs) -> Response:
    """The trainings since the service started, oldest first."""
    return await json_of([_describe(job) for job in jobs.all()])


@router.delete("/jobs/{id}", response_model=JobState)
async def cancel_job(id: str, jobs: TheJobs) -> Response:
    """Cancel a training. Refused with 409 once it has ended."""
    return await json_of(_describe(await jobs.cancel(id)))


@router.get("/jobs/{id}", response_model=JobState)
async def get_job(id: str, jobs: TheJobs) -> Response:
    """How far a training has got."""
    return await json_of(_describe(jobs.find(id)))


@router.get("/models", response_model=list[ModelSummary])
async def list_models(engine: TheEngine) -> Response:
    return await json_from(list, map(_summary, engine.models.all()))


def _summary(versions: list[Version]) -> dict[str, Any]:
    numbers = [version.version for version in versions]
    return {"name": versions[-1].name, "kind": versions[-1].card["kind"], "version": numbers[-1], "versions": numbers}


@router.get("/models/{name}", response_model=Card, responses={200: {"content": {MODEL_FILE: schemas.BINARY}}})
async def get_model(name: Reference, request: Request, engine: TheEngine) -> Response:
    """A model's card, or its file if `Accept` is application/octet-stream."""
    version = engine.catalogue.model_version(name)
    if request.headers.get("accept") == MODEL_FILE:
        return Response(await asyncio.to_thread(version.file.read_bytes), media_type=MODEL_FILE)
    return await json_from(version.describe)


@router.get("/models/{name}/inputs", response_model=schemas.ModelInputs)
async def model_inputs(name: Reference, engine: TheEngine) -> Response:
    """What a sender must know to read files as the model would. An ingest token may ask."""
    version = engine.models.find(name)
    model = await engine.models.load(version)
    return await json_from(lambda: {"model": version.reference, "columns": dump_hints(model.hints)})


@router.get("/models/{name}/report", response_class=HTMLResponse)
async def get_report(name: Reference, engine: TheEngine) -> Response:
    """A model's report: one page that works offline."""
    version = engine.catalogue.model_version(name)

    def page() -> Response:
        from ..report.page import report

        return HTMLResponse(report(load_model(version.file), version.reference))

    return await asyncio.to_thread(page)


@router.put(
    "/models/{name}", status_code=201, response_model=Card, openapi_extra=schemas.body({MODEL_FILE: schemas.BINARY})
)
async def upload_model(
    name: str,
    request: Request,
    engine: TheEngine,
    features: Annotated[list[str], Query(default_factory=list, description="ONNX: its input columns, in order.")],
    positive: Annotated[str | None, Query(description="ONNX: the class whose probability is the score.")] = None,
) -> Response:
    """Store a model file, or an ONNX file, as a new version."""
    check_name(name)
    body = await body_of(request, engine.settings.max_model_bytes)
    data = await asyncio.to_thread(lambda: imported(body.data.tobytes(), features, positive).to_bytes())
    version = await engine.catalogue.add_model(name, data)
    return await _created(version.describe())


@router.delete("/models/{name}", status_code=204)
async def delete_model(
    name: Annotated[str, Path(description="name for every version, or name@version.")], engine: TheEngine
) -> None:
    """Remove a model. Refused with 409 while a menu uses it."""
    await engine.catalogue.delete_model(name)


@router.post(
    "/models/{name}/score",
    response_class=Response,
    responses={200: {"content": TABLES_OUT}},
    openapi_extra=schemas.body(TABLES_IN),
)
async def score(name: Reference, request: Request, dialect: TextOptions) -> Response:
    """A row of outputs for each event, in the format that `Accept` names or else the body's. Nothing is stored."""
    return await run_handler(post_score, name, request, dialect)
