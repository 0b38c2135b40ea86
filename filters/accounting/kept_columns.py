"""The columns that a trigger adds to a kept event.

Until someone reads them they are a matrix of verdicts, with a row for each event: its incoming weight, the factor
by which its weight grows, each path's own factor (0 if that path did not keep it), and each model's score.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import nan_as_null, strings, wrap
from ...events.arrow.layout import Layout
from ...events.kernels.jit import Array, kernel

INCOMING, FACTOR, PATHS = range(3)
WEIGHT, MENU, DEPTH, ERROR = "sieve_weight", "sieve_menu", "sieve_depth", "sieve_error"
SEQ, TIME, REPLAY = "sieve_seq", "sieve_time", "sieve_replay"
RESERVED = {WEIGHT, MENU, DEPTH, ERROR, SEQ, TIME, REPLAY, "sieve_paths", "sieve_path_weights"}

_NAMES, _WEIGHTS = pa.list_(pa.string()), pa.list_(pa.float64())


@dataclass(frozen=True, eq=False)
class Legend:
    """What the columns of a menu's verdicts mean."""

    menu: str
    paths: tuple[str, ...]
    aliases: tuple[str, ...]

    @property
    def width(self) -> int:
        return PATHS + len(self.paths) + len(self.aliases)

    @cached_property
    def _path_names(self) -> pa.Array:
        return strings(self.paths)

    def menu_column(self, count: int) -> pa.Array:
        size = len(self.menu)
        offsets = np.arange(0, size * count + 1, size, dtype=np.int32)
        return pa.Array.from_buffers(
            pa.string(), count, [None, pa.py_buffer(offsets), pa.py_buffer(self.menu.encode() * count)]
        )

    def annotate(self, layout: Layout, events: pa.RecordBatch, verdicts: Array) -> pa.RecordBatch:
        """Kept events with their `sieve_` columns, which replace those of an earlier trigger."""
        count, room = len(verdicts), len(verdicts) * len(self.paths)
        offsets, numbers, factors = np.empty(count + 1, np.int32), np.empty(room, np.int32), np.empty(room)
        values = np.empty((1 + len(self.aliases), count))
        total = _unfold(verdicts, len(self.paths), offsets, numbers, factors, values)
        bounds = [None, pa.py_buffer(offsets)]
        added = [
            pa.Array.from_buffers(_NAMES, count, bounds, children=[self._path_names.take(wrap(numbers[:total]))]),
            nan_as_null(values[0]),
            pa.Array.from_buffers(_WEIGHTS, count, bounds, children=[nan_as_null(factors[:total])]),
            *map(nan_as_null, values[1:]),
            self.menu_column(count),
        ]
        passing, fields = _arrangement(self, layout)
        if len(fields) > len(added):
            before = events[DEPTH].cast("float64", safe=False) if DEPTH in layout.positions else np.ones(count)
            added.append(wrap(np.nan_to_num(np.array(before), nan=1).clip(0, 2**30).astype(np.int32) + 1))
        if len(passing) < len(layout.names):
            events = events.select(passing)
        for field, column in zip(fields, added, strict=True):  # Cheaper than taking every column out and back in.
            events = events.append_column(field, column)
        return events


@lru_cache(maxsize=128)
def _arrangement(legend: Legend, layout: Layout) -> tuple[list[int], list[pa.Field]]:
    """The positions of the columns that pass through, and the fields that are added."""
    added = {"sieve_paths": _NAMES, WEIGHT: pa.float64(), "sieve_path_weights": _WEIGHTS}
    added |= {f"sieve_{alias}_score": pa.float64() for alias in legend.aliases} | {MENU: pa.string()}
    if MENU in layout.positions or DEPTH in layout.positions:
        added[DEPTH] = pa.int32()
    passing = [i for i, name in enumerate(layout.names) if name not in added and name not in (ERROR, REPLAY, SEQ, TIME)]
    return passing, [pa.field(*pair) for pair in added.items()]


@kernel
def _unfold(verdicts: Array, paths: int, offsets: Array, numbers: Array, factors: Array, values: Array) -> int:
    total = offsets[0] = 0
    for i in range(len(verdicts)):
        for path in range(paths):
            if verdicts[i, PATHS + path]:
                numbers[total], factors[total] = path, verdicts[i, INCOMING] * verdicts[i, PATHS + path]
                total += 1
        offsets[i + 1] = total
        values[0, i] = verdicts[i, INCOMING] * verdicts[i, FACTOR]
        for model in range(1, len(values)):
            values[model, i] = verdicts[i, PATHS + paths + model - 1]
    return total
