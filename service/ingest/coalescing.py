"""Small requests that arrive together are judged as one batch, since a batch costs more than a few events do."""

import asyncio
from functools import partial
from typing import NamedTuple

from ...events.arrow.batch import Batch, concatenated
from ...events.formats.registry import Format
from ...filters.result import Result
from ..store.keys import Key, key_row
from ..store.writer import resolve
from .intake import INLINE, Call, Intake, Reply
from .summaries import summaries

#: A body up to this size is copied more quickly than it is judged on its own.
SMALL_BODY = 1 << 18
_MOST_BYTES = 1 << 21


class Request(NamedTuple):
    """One that is to be answered with its counts."""

    call: Call
    #: It must stay where it is until the answer.
    batch: Batch
    received: int
    key: Key | None
    fingerprint: bytes


class _Gathering:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.answers: list[asyncio.Future[bytes]] = []
        self.cost = self.received = 0.0


#: Those that still take requests, by what their requests have in common.
_open: dict[object, _Gathering] = {}
_tasks: set[asyncio.Task[None]] = set()


def gather(request: Request) -> asyncio.Future[bytes]:
    """The answer to a request, once its events are on disk."""
    call, batch, loop = request.call, request.batch, asyncio.get_running_loop()
    common, cost = (call.trigger, call.input_rate, batch.layout), batch.rows * call.trigger.program.cost
    gathering = _open.get(common)
    if gathering is None or gathering.cost + cost > INLINE / 2 or gathering.received > _MOST_BYTES:
        gathering = _open[common] = _Gathering()
        _tasks.add(task := loop.create_task(_close(common, gathering)))  # It starts once this turn's reads are done.
        task.add_done_callback(_tasks.discard)
    gathering.cost += cost
    gathering.received += request.received
    gathering.requests.append(request)
    gathering.answers.append(answer := loop.create_future())
    return answer


async def _close(common: object, gathering: _Gathering) -> None:
    if _open.get(common) is gathering:
        del _open[common]
    await _judge(gathering.requests, gathering.answers)


async def _judge(requests: list[Request], futures: list[asyncio.Future[bytes]]) -> None:
    try:
        batch = concatenated([each.batch for each in requests])
        intake = Intake(requests[0].call, partial(_reply, requests))
        answers, committed = await intake.finish([batch], True, sum([each.received for each in requests]))
    except Exception as error:
        if len(requests) == 1:
            return resolve(futures[0], error)
        # Nothing has changed yet. Alone, each fails only by its own fault.
        await asyncio.gather(*(_judge([request], [future]) for request, future in zip(requests, futures, strict=True)))
        return
    failure = None
    try:
        if committed:
            await committed
    except Exception as error:
        failure = error
    for future, answer in zip(futures, answers, strict=True):
        resolve(future, failure, answer)


def _reply(requests: list[Request], result: Result) -> Reply[list[bytes]]:
    answers = summaries(result, [request.batch.rows for request in requests])
    keys = [
        key_row(request.key, request.fingerprint, Format.JSON, answer)
        for request, answer in zip(requests, answers, strict=True)
        if request.key
    ]
    return Reply(answers, keys or None)
