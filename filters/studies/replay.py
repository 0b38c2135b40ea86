"""Judging error events again, without counting or keeping anything twice."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.batch import Batch
from ...events.expressions.values import FALSE
from ..accounting.counts import ERRORS, KEPT, PARTS, PER_PATH, PURE, SEEN, TOTALS, UNDECIDED, WHOLE
from ..accounting.kept_columns import FACTOR, PATHS, REPLAY
from ..admit import admit
from ..outcome import Outcome, Past, collect
from ..stages.state import Clock, State
from ..trigger import Trigger


def replay(trigger: Trigger, errors: pa.RecordBatch, state: State, clock: Clock) -> tuple[Outcome, State]:
    """Put some error events to the paths that have not decided them. Those still unknown are errors again."""
    record = errors[REPLAY]
    decided, kept, covered = (record.field(name) for name in Past._fields)
    past = Past(decided.to_pylist(), np.array(kept), np.array(covered))
    events = errors.drop_columns([REPLAY])
    for name in sorted(trigger.program.text_hints.needed.difference(events.schema.names)):
        events = events.append_column(name, pa.nulls(len(events)))  # Refusing them would hold up all behind.
    batch = Batch.of(events)
    candidates = trigger.plan(batch.layout).evaluate(batch)
    names, owners = decided.flatten(), np.asarray(pc.list_parent_indices(decided))
    for truth, path in zip(candidates.truth, trigger.program.paths, strict=True):
        truth[owners[np.asarray(pc.equal(names, path))]] = FALSE
    decisions, state = admit(candidates, state, clock)

    counts, rows, verdicts = decisions.counts, decisions.kept, decisions.verdicts
    own = counts[TOTALS:][: PER_PATH * len(candidates.truth)].reshape(-1, PER_PATH)
    counts[[SEEN, ERRORS]] = own[:, UNDECIDED] = counts[len(counts) - len(candidates.flow) :] = 0
    if len(rows):
        # Where another path had its chance, sieve_weight has already accounted for the event, kept or not.
        verdicts[past.covered[rows], FACTOR] = 0
        again = past.kept[rows]
        keepers = verdicts[again, PATHS : PATHS + len(candidates.truth)] != 0
        alone = keepers.sum(1) == 1
        own[:, PURE] -= keepers[alone].sum(0)
        own[:, PARTS] -= WHOLE // keepers[~alone].sum(1) @ keepers[~alone]
        counts[KEPT] -= again.sum()
        decisions = decisions._replace(kept=rows[~again], verdicts=verdicts[~again])
    return collect(decisions, past), state
