"""Remembering when a path last took each entity."""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array


class Cooldown(NamedTuple):
    #: The time for each key, in the order they were set. States share it, and only `settle` changes it.
    table: OrderedDict[int, float]
    #: What has been set since, by one request, which may yet fail.
    pending: dict[int, float] | None = None

    def screen(self, keys: Array, times: Array, arriving: Array, within: float) -> tuple[Array, "Cooldown"]:
        """Which events fall within their key's cooldown. Each other one that is `arriving` starts it anew."""
        table, pending, blocked = self.table, self.pending or {}, []
        for key, time, arrives in zip(keys.tolist(), times.tolist(), arriving.tolist(), strict=True):
            last = pending.get(key, table.get(key))
            blocked.append(last is not None and abs(time - last) < within)
            if arrives and not blocked[-1]:
                pending[key] = time
        return np.array(blocked, bool), Cooldown(table, pending)

    def settle(self, within: float, capacity: int) -> tuple[dict[int, float | None], int]:
        """Make what is pending final.

        Returns each changed key's time, None if it is forgotten, and how many were evicted while still cooling.
        """
        changes: dict[int, float | None] = dict(self.pending or {})
        evicted, now = 0, 0.0
        for key, now in (self.pending or {}).items():
            self.table[key] = now
            self.table.move_to_end(key)
        while len(self.table) > capacity:
            key, time = self.table.popitem(last=False)
            changes[key], evicted = None, evicted + (abs(now - time) < within)
        return changes, evicted
