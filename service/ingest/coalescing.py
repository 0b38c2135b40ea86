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


class SmallRequest(NamedTuple):
    """A request that is to be answered with its counts."""

    call: Call
    #: It must stay where it is until the answer.
    batch: Batch
    received: int
    key: Key | None
    fingerprint: bytes


class _Group:
    def __init__(self) -> None:
        self.requests: list[SmallRequest] = []
        self.answers: list[asyncio.Future[bytes]] = []
        self.cost = self.received = 0.0


#: The groups that still take requests, by what their requests have in common.
_open: dict[object, _Group] = {}
_tasks: set[asyncio.Task[None]] = set()


def coalesce(request: SmallRequest) -> asyncio.Future[bytes]:
    """The answer to a request, once its events are on disk."""
    call = request.call
    loop = asyncio.get_running_loop()
    common = call.trigger, call.input_rate, request.batch.layout
    cost = request.batch.rows * call.trigger.program.cost
    group = _open.get(common)
    if group is None or group.cost + cost > INLINE / 2 or group.received > _MOST_BYTES:
        group = _open[common] = _Group()
        task = loop.create_task(_close(common, group))  # It starts once this turn's reads are done.
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)
    group.cost += cost
    group.received += request.received
    group.requests.append(request)
    answer = loop.create_future()
    group.answers.append(answer)
    return answer


async def _close(common: object, group: _Group) -> None:
    if _open.get(common) is group:
        del _open[common]
    await _judge(group.requests, group.answers)


async def _judge(requests: list[SmallRequest], futures: list[asyncio.Future[bytes]]) -> None:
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


def _reply(requests: list[SmallRequest], result: Result) -> Reply[list[bytes]]:
    answers = summaries(result, [request.batch.rows for request in requests])
    keys = [
        key_row(request.key, request.fingerprint, (Format.JSON, answer, None))
        for request, answer in zip(requests, answers, strict=True)
        if request.key
    ]
    return Reply(answers, keys or None)
