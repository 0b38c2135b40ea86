"""The two routes that carry the traffic, as plain ASGI: FastAPI's own work would cost more than theirs."""

import json
from collections.abc import Awaitable, Callable
from functools import lru_cache

from starlette.types import Receive, Scope

from ...events.batch import Batch
from ...events.formats import Format
from ...events.output import encode
from ...events.tables import table_of
from ...filters.counts import PATH_KEPT, PER_PATH, TOTALS
from ...filters.legend import Legend
from ..engine import Engine
from ..intake import INLINE, Intake, run
from .body import Body, Headers
from .media import accepted_format

#: Takes the name in the path, and gives the answer's format and body.
Handler = Callable[[Engine, str, Headers, Scope, Receive], Awaitable[tuple[Format, bytes]]]


async def post_events(
    engine: Engine, name: str, headers: Headers, scope: Scope, receive: Receive
) -> tuple[Format, bytes]:
    intake = Intake(engine, engine.station(name))
    wanted = accepted_format(headers.get(b"accept", b""))
    wanted = None if wanted is Format.JSON else wanted
    body = Body(headers, engine.settings)
    body.expect_table(headers, intake.offer)
    await body.receive(scope, receive)
    await intake.judge(*body.rest(intake.trigger.program.text_hints))
    entry, table, committed = await intake.admit(wanted)
    body.release()
    if committed:
        await committed
    if wanted and table is not None:
        return wanted, table
    counts = entry.counts.tolist()
    return Format.JSON, _summary(intake.trigger.program.legend) % (
        *counts[:TOTALS],
        *counts[TOTALS + PATH_KEPT :: PER_PATH],
    )


@lru_cache(maxsize=256)
def _summary(legend: Legend) -> bytes:
    paths = ",".join(json.dumps(path).replace("%", "%%") + ":%d" for path in legend.paths)
    return f'{{"seen":%d,"kept":%d,"errors":%d,"paths":{{{paths}}},"menu":"{legend.menu}"}}'.encode()


async def post_score(
    engine: Engine, name: str, headers: Headers, scope: Scope, receive: Receive
) -> tuple[Format, bytes]:
    model = await engine.models.load(engine.models.find(name))
    wanted = accepted_format(headers.get(b"accept", b""))
    batches: list[Batch] = []
    body = Body(headers, engine.settings)
    body.expect_table(headers, lambda batch: bool(batches.append(batch)))  # type: ignore[func-returns-value]
    await body.receive(scope, receive)
    rest, small = body.rest(model.hints)
    if rest is not None:
        batches += await run(lambda: list(rest), not small)
    form = wanted or body.form or Format.ARROW_STREAM
    cost = sum(batch.rows for batch in batches) * (model.cost() + (20 if form is Format.ARROW_STREAM else 2000))
    answer = await run(lambda: encode(table_of(list(map(model.score_batch, batches))), form), cost > INLINE)
    body.release()
    return form, answer
