"""Judging error events again, without counting anything twice."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.batch import Batch
from ...events.arrow.names import without_columns
from ...events.kernels.bitmaps import count, remove
from ..accounting.kept_columns import REPEAT, REPLAY, SEQ
from ..accounting.weights import OPEN, UNKNOWN
from ..evaluation.candidates import Candidates
from ..evaluation.plan import Plan
from ..outcome import Outcome, Past, collect
from ..runner import Run, Runner


class Replay(Run):
    """Puts a page of the error stream to the paths that have not decided its events, and moves the cursor past it.

    An event that is still unknown is an error again. One that was stored already is stored as a repeat.
    """

    def __init__(self, runner: Runner, page: pa.Table) -> None:
        super().__init__(runner)
        self.stateful = True
        self._page = page

    def batches(self) -> Iterator[Batch]:
        """What to evaluate. In each batch, either all events have been stored or none."""
        for events in self._page.to_batches():
            types = dict(zip(events.schema.names, events.schema.types, strict=True))
            for name in without_columns(self.runner.program.text_hints.needed, types):
                events = events.append_column(name, pa.nulls(len(events)))  # Refusing them would hold up all behind.
            stored = np.array(events[REPLAY].field("kept"))
            for rows in (np.flatnonzero(~stored), np.flatnonzero(stored)):
                if len(rows):
                    yield Batch.of(events).take(rows)

    def candidates(self, plan: Plan, batch: Batch, hurried: bool) -> Candidates:
        candidates = plan.evaluate(batch, hurried)
        counts = candidates.counts
        decided = batch.arrow[REPLAY].field("decided")
        owners = np.array(pc.list_parent_indices(decided), np.int64)
        for number, path in enumerate(plan.program.paths):
            rows = owners[np.asarray(pc.equal(decided.flatten(), path))]
            remove(candidates.bits[OPEN, number], rows)
            remove(candidates.bits[UNKNOWN, number], rows)
            counts.by_path("passed")[number] = count(candidates.bits[OPEN, number])
        counts.by_path("unknown")[:] = counts.cut_flow[:] = counts.seen = 0
        return candidates

    def outcome(self, plan: Plan, candidates: Candidates) -> Outcome:
        decided, kept, covered = map(candidates.batch.arrow[REPLAY].field, Past._fields)
        past = Past(decided.to_pylist(), np.array(kept), np.array(covered))
        outcome = collect(plan, candidates, past)
        counts = outcome.counts
        counts.errors = 0
        if not (outcome.kept and past.kept[0]):
            return outcome
        counts.by_path("pure")[:] = counts.by_path("parts")[:] = counts.kept = 0
        repeats = outcome.kept.arrow.append_column(REPEAT, pa.repeat(True, outcome.kept.rows))
        return outcome._replace(kept=Batch.of(repeats))

    def settle(self) -> None:
        self.state = self.state._replace(replayed=self._page[SEQ][-1].as_py())
        super().settle()
