"""The one pool of threads that kernels run on."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ..errors import Invalid

T = TypeVar("T")
R = TypeVar("R")


class _Local(threading.local):
    #: Whether this thread is in a `spread` that has work for every thread, so that one within it would gain nothing.
    saturated = False


_local = _Local()


@cache
def thread_count() -> int:
    """`EVENTSIEVE_THREADS`, or the cores that this process's affinity and container quota allow."""
    if setting := os.environ.get("EVENTSIEVE_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise Invalid(f"EVENTSIEVE_THREADS is {setting!r}; set it to a number such as 4")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota(Path("/sys/fs/cgroup")) or cores)


def cpu_quota(cgroup: Path) -> int | None:
    """The cores that a control group, of version 2 or 1, allows; None for no limit."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for name in files for word in (cgroup / name).read_text().split())
            if quota > 0:
                return math.ceil(quota / period)
    return None


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "eventsieve")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def spread(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map `work` over `items` on the pool, in order.

    The caller works too and never waits for a helper that has not started, so calls may nest.
    """
    helpers = min(thread_count(), len(items)) - 1
    if helpers <= 0 or _local.saturated:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    todo = iter(range(len(items)))

    def drain() -> None:
        _local.saturated = len(items) >= 4 * thread_count()
        try:
            for index in todo:
                results[index] = work(items[index])
        finally:
            _local.saturated = False
            for _ in todo:  # After a failure or an interrupt, leave the others nothing to start.
                pass

    started = [pool().submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        for helper in started:
            if not helper.cancel():
                helper.result()
    return results
