"""A small sample of a stream, in which every event has the same chance however the stream is batched."""

import itertools
import math
import random
from typing import NamedTuple

import numpy as np

from ...events.arrow.batch import Batch, joined
from ...events.arrow.names import columns_behind
from ...events.kernels.jit import Array
from .program import Program

#: A period's sample has this many events, or fewer if scoring them would take more than so many nanoseconds.
_SIZE, _LEAST, _WORK = 1000, 100, 50e6
#: Events with more columns than this are cut down to those that the menu reads.
_NARROW = 64
#: Drawing from a batch costs more than judging a small one, so the chance is halved after so many batches.
_DRAWS = 128


class Drawn(NamedTuple):
    events: Batch
    #: The incoming weight of each, if they have one.
    weights: Array | None
    chance: float


class Sample:
    """An event's chance falls as a period goes on. At its end the earlier ones are thinned to the last's chance."""

    def __init__(self, program: Program) -> None:
        cost = sum(model.cost() for model in program.models.values())
        self._size, self._needed = min(max(_WORK / max(cost, 1), _LEAST), _SIZE), program.text_hints.needed
        self.seen, self._drawn = 0, list[Drawn]()
        #: A period is expected to see at least so many events, which spares drawing many only to thin them.
        self._expected = 1
        self._random = random.Random(program.menu_hash)

    def offer(self, batch: Batch, incoming: Array) -> None:
        """`incoming` has each event's weight, or is empty."""
        self.seen = seen = self.seen + batch.rows
        chance = self._size / (seen if seen > self._expected else self._expected)
        if (wanted := batch.rows * chance - self._random.random()) <= 0:
            return
        rows = np.array(sorted(self._random.sample(range(batch.rows), min(math.ceil(wanted), batch.rows))))
        weights = incoming[rows] if len(incoming) else None
        if not batch.layout.flat:
            events = self._narrowed(batch).take(rows)
        elif len(batch.layout.names) > _NARROW:
            events = self._narrowed(batch.take(rows)).take(np.arange(len(rows)))
        else:
            events = batch.take(rows)
        self._drawn.append(Drawn(events, weights, min(chance, 1)))
        if not len(self._drawn) % _DRAWS:
            self._expected = int(2 * max(self._expected, seen, self._size))

    def _narrowed(self, batch: Batch) -> Batch:
        return Batch.of(batch.arrow.select(columns_behind(self._needed, batch.layout.types_by_name)))

    def adopt(self, drawn: Drawn, seen: int) -> None:
        """Take in what another sample drew from so many more events of the stream."""
        self.seen += seen
        self._drawn.append(drawn)

    def close_period(self) -> list[Drawn]:
        """The period's events, all with one chance and each with a weight."""
        drawn, chance = self._drawn, min(self._size / max(self.seen, self._expected), 1)
        self._drawn, self.seen, self._expected = [], 0, max(self.seen, self._expected if self.seen else 0) // 4 + 1
        chance, parts, weights = min([chance, *(each.chance for each in drawn)]), [], [np.empty(0)]
        for events, own, drawn_at in drawn:
            if rows := [row for row in range(events.rows) if self._random.random() * drawn_at < chance]:
                whole = Batch.of(events.arrow, events.layout)
                parts.append(whole.arrow if len(rows) == events.rows else whole.take(np.array(rows)).arrow)
                weights.append(np.ones(len(rows)) if own is None else own[rows])
        batches, usable = list(map(Batch.of, joined(parts))), np.nan_to_num(np.concatenate(weights), posinf=0).clip(0)
        ends = itertools.accumulate(batch.rows for batch in batches)
        return [Drawn(batch, usable[end - batch.rows : end], chance) for batch, end in zip(batches, ends, strict=True)]
