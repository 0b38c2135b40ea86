"""The two routes that carry the traffic. They use nothing of FastAPI, so that a connection can run them directly."""

import re
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import unquote

from ...events.batch import END_OF_STREAM, Batch
from ...events.errors import Invalid
from ...events.formats import Format
from ...events.output import encode
from ...events.tables import table_of
from ...filters.trigger import checked_rate
from ...models.model import Model
from ..engine import Engine
from ..entries import summary
from ..intake import INLINE, Intake, run
from .body import Body, Fill, Headers
from .media import accepted_format

#: Takes the name in the path, and gives the answer's format and body. It waits for nothing before it calls `Fill`.
Handler = Callable[[Engine, str, Headers, Fill], Coroutine[Any, Any, tuple[Format, bytes]]]
INPUT_RATE = b"sieve-input-rate"


def route(url: str) -> tuple[Handler, str] | None:
    for pattern, handler in (
        ("/v1/triggers/([^/?#]+)/events", post_events),
        ("/v1/models/([^/?#]+)/score", post_score),
    ):
        if match := re.fullmatch(pattern, url):
            return handler, unquote(match[1])
    return None


async def post_events(engine: Engine, name: str, headers: Headers, fill: Fill) -> tuple[Format, bytes]:
    intake = Intake(engine, engine.station(name))
    wanted = accepted_format(headers.get(b"accept", b""))
    wanted = None if wanted is Format.JSON else wanted
    body = Body(headers, engine.settings)
    body.expect_table(headers, intake.offer)
    await body.receive(fill)
    await intake.judge(*body.rest(intake.trigger.program.text_hints))
    totals, table, committed = await intake.admit(
        wanted, _input_rate(headers[INPUT_RATE]) if INPUT_RATE in headers else None
    )
    body.release()
    if committed:
        await committed
    if wanted and table is not None:
        return wanted, table
    return Format.JSON, summary(intake.trigger.program.legend, totals)


def _input_rate(text: bytes) -> float | None:
    try:
        return checked_rate(float(text))
    except ValueError:
        raise Invalid("Sieve-Input-Rate must be a positive number of events a second") from None


async def post_score(engine: Engine, name: str, headers: Headers, fill: Fill) -> tuple[Format, bytes]:
    version, wanted = engine.models.find(name), accepted_format(headers.get(b"accept", b""))
    batches: list[Batch] = []
    body = Body(headers, engine.settings)
    body.expect_table(headers, batches.append)
    await body.receive(fill)
    model = await engine.models.load(version)
    rest, small = body.rest(model.hints)
    if rest is not None:
        batches += await run(lambda: list(rest), not small)
    form = wanted or body.form or Format.ARROW_STREAM
    cost = sum([batch.rows for batch in batches]) * (model.cost() + (20 if form is Format.ARROW_STREAM else 2000))
    answer = await run(lambda: _scores(model, batches, form), True) if cost > INLINE else _scores(model, batches, form)
    body.release()
    return form, answer


def _scores(model: Model, batches: list[Batch], form: Format) -> bytes:
    scored = [model.score_batch(part) for batch in batches for part in batch.slices()]
    if form is Format.ARROW_STREAM:
        return b"".join([model.outputs.layout.message, *map(Batch.message, scored), END_OF_STREAM])
    return encode(table_of([batch.arrow for batch in scored]), form)
