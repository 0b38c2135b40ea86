"""The routes for triggers and their events."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response

from ...events.formats.output import encode
from ...events.formats.registry import Format
from ...filters.trigger import Trigger
from ..hosted import HostedTrigger
from ..inputs import dump_hints
from ..store.chunks import ERRORS, KEPT, MAX_SEQ
from ..store.keys import MAX_KEY_BYTES
from ..store.pages import PageQuery
from . import schemas
from .context import NamedTrigger, TextOptions, TheEngine, json_from, menu_of, run_handler
from .handlers import post_events
from .media import accepted_format

router = APIRouter(prefix="/v1/triggers", tags=["triggers"])


@router.get("", response_model=list[schemas.ActiveMenu])
async def list_triggers(engine: TheEngine) -> Response:
    active = [(name, hosted.trigger) for name, hosted in sorted(engine.triggers.items()) if hosted.trigger]
    return await json_from(lambda: [describe(name, trigger) for name, trigger in active])


@router.put("/{name}", response_model=schemas.ActiveMenu, openapi_extra=schemas.body(schemas.MENUS))
async def activate(name: str, request: Request, engine: TheEngine) -> Response:
    """Activate a menu. A bad one is refused, and the old one stays."""
    return await get_trigger(await engine.catalogue.activate(name, await menu_of(request)))


@router.get("/{name}", response_model=schemas.ActiveMenu)
async def get_trigger(hosted: NamedTrigger) -> Response:
    """The active menu."""
    return await json_from(describe, hosted.name, hosted.active())


def describe(name: str, trigger: Trigger) -> dict[str, Any]:
    return {"name": name, "menu": trigger.program.menu_hash} | trigger.menu.document()


@router.delete("/{name}", status_code=204)
async def delete_trigger(name: str, engine: TheEngine) -> None:
    """Stop taking events. The stored events and the counts stay."""
    await engine.catalogue.deactivate(name)


@router.post(
    "/{name}/events",
    response_model=schemas.Summary,
    responses=schemas.KEPT_EVENTS,
    openapi_extra=schemas.body(schemas.TABLES_IN),
)
async def send(
    name: str,
    request: Request,
    dialect: TextOptions,
    idempotency_key: Annotated[
        str | None,
        Header(
            description="A retry with the same key and body gets the first answer again, and stores nothing.",
            json_schema_extra={"minLength": 1, "maxLength": MAX_KEY_BYTES},
        ),
    ] = None,
    sieve_input_rate: Annotated[
        float | None, Header(description="The rate at which these events happened, for a menu with no time.")
    ] = None,
) -> Response:
    """Judge events, and answer once the kept ones are on disk: with counts, or with them if `Accept` names a table."""
    return await run_handler(post_events, name, request, dialect)


@router.get("/{name}/inputs", response_model=schemas.TriggerInputs)
async def trigger_inputs(hosted: NamedTrigger) -> Response:
    """What a sender must know to read files as the trigger would. An ingest token may ask."""
    program = hosted.active().program
    created = datetime.fromtimestamp(hosted.ledger.created, UTC).isoformat()
    facts = {"created": created, "needs_input_rate": program.needs_clock}
    return await json_from(lambda: facts | {"columns": dump_hints(program.text_hints)})


@router.post("/{name}/archive", status_code=204)
async def archive(hosted: NamedTrigger, engine: TheEngine) -> None:
    """Move every event stored so far to the Parquet archive now."""
    for stream, last in hosted.streams().items():
        while await engine.archive.move(stream, last):
            pass


async def _page_query(
    after: Annotated[
        int | None,
        Query(ge=0, le=MAX_SEQ, description="The last page's Sieve-Cursor. Default: start at the oldest event."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=10_000_000, description="The most events in the page.")] = 10_000,
) -> PageQuery:
    return PageQuery(after or 0, limit, refuse_removed=after is not None, refuse_missing=True)


Page = Annotated[PageQuery, Depends(_page_query)]
Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait if there are none yet.")]


async def _page(request: Request, hosted: HostedTrigger, stream: int, query: PageQuery, wait: float) -> Response:
    form = accepted_format(request.headers.get("accept", "").encode("latin-1")) or Format.ARROW_STREAM
    table, cursor = await hosted.wait_for_page(stream, query, wait)

    def encoded() -> bytes:
        request.scope["reservation"].hold(2 * table.get_total_buffer_size())  # The table, and the answer made of it.
        return encode(table, form)

    return Response(await asyncio.to_thread(encoded), media_type=form.value, headers={"Sieve-Cursor": str(cursor)})


@router.get("/{name}/events", response_class=Response, responses=schemas.PAGE)
async def read_events(
    hosted: NamedTrigger,
    request: Request,
    query: Page,
    path: Annotated[str | None, Query(description="Only the events that this path kept.")] = None,
    wait: Wait = 0,
) -> Response:
    """A page of kept events, oldest first. An empty page is the end."""
    return await _page(request, hosted, KEPT, query._replace(path=path), wait)


@router.get("/{name}/errors", response_class=Response, responses=schemas.PAGE)
async def read_errors(hosted: NamedTrigger, request: Request, query: Page, wait: Wait = 0) -> Response:
    """A page of the events that some path could not decide, oldest first. An empty page is the end."""
    return await _page(request, hosted, ERRORS, query, wait)
