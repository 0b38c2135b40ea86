"""Copying the kept and the undecided events out of a batch, which is then no longer needed."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..events.arrays import strings, wrap
from ..events.batch import Batch
from ..events.expressions.nodes import UNKNOWN
from ..events.jit import Array
from ..events.layout import Layout
from .admit import Decisions
from .legend import ERROR, INCOMING, PATHS, SEQ, TIME, Legend
from .plan import Candidates

_MEND = "mend the event, or set `unknown: reject` on the path"


class Outcome(NamedTuple):
    """What a trigger made of one batch."""

    layout: Layout
    kept: Batch | None
    verdicts: Array
    errors: Batch | None
    counts: Array | None

    def kept_events(self, legend: Legend) -> pa.RecordBatch:
        if self.kept is None:
            return legend.annotate(self.layout, self.layout.no_events, np.empty((0, legend.width)))
        return legend.annotate(self.layout, self.kept.arrow, self.verdicts)

    def error_events(self) -> pa.RecordBatch:
        return self.errors.arrow if self.errors else _with_errors(Batch.empty(self.layout), strings([]))


def nothing(layout: Layout) -> Outcome:
    """The outcome of an empty batch."""
    return Outcome(layout, None, np.empty((0, 0)), None, None)


def collect(decisions: Decisions) -> Outcome:
    candidates, rows, verdicts, undecided, counts = decisions
    batch = candidates.frame.batch
    kept = errors = None
    if len(rows):
        _complete(candidates, rows, verdicts)
        kept = batch.take(rows)
    if len(undecided):
        errors = Batch.of(_with_errors(batch.take(undecided), _explanations(candidates, undecided)))
    return Outcome(batch.layout, kept, verdicts, errors, counts)


def _complete(candidates: Candidates, rows: Array, verdicts: Array) -> None:
    """Add the incoming weights, and the score of each model that a path which kept the event uses."""
    plan, frame, truth, _ = candidates
    if plan.weight:
        verdicts[:, INCOMING] = plan.weight.evaluate(frame, rows).data
    for place, (alias, scoring) in enumerate(plan.scorings.items(), PATHS + len(truth)):
        users = plan.program.users[alias]
        if len(users) == len(truth):
            verdicts[:, place] = scoring.exact_scores(frame, rows)
            continue
        verdicts[:, place] = np.nan
        if len(wanted := np.flatnonzero(verdicts[:, PATHS:].take(users, 1).any(1))):
            verdicts[wanted, place] = scoring.exact_scores(frame, rows[wanted])


def _explanations(candidates: Candidates, rows: Array) -> pa.Array:
    plan, frame, truth, _ = candidates
    reasons = np.full(len(rows), "", object)
    for number, (name, path) in enumerate(plan.program.menu.paths.items()):
        (which,) = (truth[number, rows] == UNKNOWN).nonzero()
        if path.unknown == "reject" or not len(which):
            continue
        causes = np.full(
            len(which), f"its prescale needs an id, and {' or '.join(plan.program.menu.id)} is null", object
        )
        condition = plan.conditions[number]
        if (open_ := condition.unknown(frame, rows[which])).any():
            causes[open_] = condition.causes(frame, rows[which[open_]])
        reasons[which] += f'path "{name}": ' + causes + "; "
    distinct: dict[str, int] = {}
    numbers = np.array([distinct.setdefault(reason, len(distinct)) for reason in reasons])
    return strings([reason + _MEND for reason in distinct]).take(wrap(numbers))


def _with_errors(events: Batch, explanations: pa.Array) -> pa.RecordBatch:
    stale = [name for name in (ERROR, SEQ, TIME) if name in events.layout.positions]
    return events.arrow.drop_columns(stale).append_column(ERROR, explanations)
