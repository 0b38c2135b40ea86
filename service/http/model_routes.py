"""The routes for models and their training."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from ...models.options import Options
from ..engine import check_name
from ..errors import status_of
from ..jobs import Job
from . import hot, problems, schemas
from .context import Running, Training, body_of, run_hot
from .media import MODEL_FILE
from .schemas import TABLES_IN, TABLES_OUT, Problem
from .schemas import request as takes

Reference = Annotated[str, Path(description="A model's name, for its newest version, or name@version.")]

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
    status: Literal["queued", "running", "done", "failed"]
    model: Card | None
    error: Problem | None


def _describe(job: Job) -> dict[str, Any]:
    error = job.error and problems.document(status_of(job.error), str(job.error))
    return {"id": job.id, "status": job.status, "model": job.model, "error": error}


@router.post(
    "/models/{name}",
    status_code=201,
    response_model=Card,
    responses={202: {"model": JobState, "description": "Training has started; poll the Location."}},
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


@router.get("/jobs/{id}", response_model=JobState)
async def get_job(id: str, jobs: Training) -> Response:
    """How far a training has got."""
    return JSONResponse(_describe(jobs.find(id)))


@router.get("/models")
async def list_models(engine: Running) -> list[ModelSummary]:
    return [
        ModelSummary(
            name=versions[-1].name,
            kind=versions[-1].card["kind"],
            version=versions[-1].version,
            versions=[version.version for version in versions],
        )
        for versions in engine.models.all()
    ]


@router.get("/models/{name}", response_model=Card, responses={200: {"content": {MODEL_FILE: schemas.BINARY}}})
async def get_model(name: Reference, request: Request, engine: Running) -> Response:
    """A model's card, or its file if `Accept` is application/octet-stream."""
    version = engine.model_version(name)
    if request.headers.get("accept") == MODEL_FILE:
        return Response(await asyncio.to_thread(version.file.read_bytes), media_type=MODEL_FILE)
    return JSONResponse(version.describe())


@router.put("/models/{name}", status_code=201, response_model=Card, openapi_extra=takes({MODEL_FILE: schemas.BINARY}))
async def upload_model(name: str, request: Request, engine: Running) -> Response:
    """Store a model file as a new version."""
    version = await engine.add_model(name, (await body_of(request, engine)).data.tobytes())
    return JSONResponse(version.describe(), 201, {"Location": f"/v1/models/{version.reference}"})


@router.delete("/models/{name}", status_code=204)
async def delete_model(
    name: Annotated[str, Path(description="name for every version, or name@version.")], engine: Running
) -> None:
    """Remove a model. Refused with 409 while a menu uses it."""
    await engine.delete_model(name)


@router.post(
    "/models/{name}/score",
    response_class=Response,
    responses={200: {"content": TABLES_OUT}},
    openapi_extra=takes(TABLES_IN),
)
async def score(name: Reference, request: Request, engine: Running) -> Response:
    """A row of outputs for each event, in the format that `Accept` names or else the body's. Nothing is stored."""
    return await run_hot(hot.post_score, name, request, engine)
