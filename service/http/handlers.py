"""The two routes that carry the traffic. They use nothing of FastAPI, so that a connection can run them directly."""

import itertools
import re
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from time import perf_counter_ns
from typing import Any
from urllib.parse import unquote

from ...events.arrow.batch import END_OF_STREAM, Batch
from ...events.arrow.tables import table_of
from ...events.formats.dialect import Dialect
from ...events.formats.output import encode
from ...events.formats.registry import Format
from ...filters.result import Result
from ...filters.trigger import parsed_rate
from ...models.model import Model
from ..capacity import Reservation
from ..engine import Engine
from ..ingest.coalescing import SMALL_BODY, SmallRequest, coalesce
from ..ingest.intake import INLINE, Call, Intake, Reply, on_thread
from ..ingest.summaries import count_headers, summary
from ..store.keys import Answer, Key, Receipt, key_row
from .body import Body, Fill, Headers
from .media import accepted_format

#: Takes the name in the path. It waits for nothing before it calls `Fill`.
Handler = Callable[[Engine, str, Headers, Fill, Reservation, Dialect | None], Coroutine[Any, Any, Answer]]
INPUT_RATE = b"sieve-input-rate"
KEY = b"idempotency-key"


def route(path: str) -> tuple[Handler, str] | None:
    for pattern, handler in (
        ("/v1/triggers/([^/?#]+)/events", post_events),
        ("/v1/models/([^/?#]+)/score", post_score),
    ):
        if match := re.fullmatch(pattern, path):
            return handler, unquote(match[1])
    return None


async def post_events(
    engine: Engine, name: str, headers: Headers, fill: Fill, reservation: Reservation, dialect: Dialect | None
) -> Answer:
    hosted = engine.hosted(name)
    key = (hosted.ledger.number, headers[KEY]) if KEY in headers else None
    if key and (receipt := engine.keys.claim(key)):
        return await _again(receipt, Body(headers, reservation, fingerprinted=True), fill)
    try:
        form = accepted_format(headers.get(b"accept", b"")) or Format.JSON
        trigger = hosted.active()
        input_rate = parsed_rate(headers[INPUT_RATE]) if INPUT_RATE in headers else None
        call = Call(engine, hosted, trigger, input_rate, perf_counter_ns())
        body = Body(headers, reservation, None, key is not None)
        early: list[Batch] = []
        coalesces = form is Format.JSON and body.is_within(SMALL_BODY)
        reply = partial(_reply, form, key, body)
        intake = None if coalesces else Intake(call, reply, slow=form is not Format.JSON)
        body.expect_table(headers, intake.offer if intake else early.append)
        await body.receive(fill)
        rest, small = body.rest(trigger.program.text_hints, dialect)
        if intake is None:
            if rest is not None and small:
                early += rest
            if small and len(early) == 1 and early[0].rows:
                counts = await coalesce(SmallRequest(call, early[0], body.received, key, body.fingerprint))
                body.release()
                return form, counts, None
            intake = Intake(call, reply)
            rest = itertools.chain(early, rest or ())
        answer, committed = await intake.finish(rest, small, body.received)
        body.release()
        if committed:
            await committed
        return answer
    finally:
        if key:
            engine.keys.release(key)


def _reply(form: Format, key: Key | None, body: Body, result: Result) -> Reply[Answer]:
    """The counts as JSON, or the kept events in any other format."""
    if form is Format.JSON:
        answer: Answer = form, summary(result.total), None
    else:
        answer = form, encode(result.kept, form), count_headers(result.total)
    return Reply(answer, [key_row(key, body.fingerprint, answer)] if key else None)


async def _again(receipt: Receipt, body: Body, fill: Fill) -> Answer:
    await body.receive(fill)
    body.release()
    return receipt.again(body.fingerprint)


async def post_score(
    engine: Engine, name: str, headers: Headers, fill: Fill, reservation: Reservation, dialect: Dialect | None
) -> Answer:
    version = engine.models.find(name)
    wanted = accepted_format(headers.get(b"accept", b""))
    batches: list[Batch] = []
    body = Body(headers, reservation)
    body.expect_table(headers, batches.append)
    await body.receive(fill)
    model = await engine.models.load(version)
    rest, small = body.rest(model.hints, dialect)
    if rest is not None and small:
        batches += rest
        rest = None
    form = wanted or body.form or Format.ARROW_STREAM
    cost = sum([batch.rows for batch in batches]) * (model.cost() + (20 if form is Format.ARROW_STREAM else 2000))
    if rest is None and cost <= INLINE:
        answer = _scores(model, batches, form)
    else:
        async with engine.gate.passage():
            answer = await on_thread(lambda: _scores(model, [*batches, *(rest or ())], form))
    body.release()
    return form, answer, None


def _scores(model: Model, batches: Iterable[Batch], form: Format) -> bytes:
    scored = [model.score_batch(part) for batch in batches for part in batch.slices()]
    if form is Format.ARROW_STREAM:
        return b"".join([model.outputs.layout.message, *map(Batch.message, scored), END_OF_STREAM])
    return encode(table_of([batch.arrow for batch in scored]), form)
