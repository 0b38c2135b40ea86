"""Copying the kept and the undecided events out of a batch, which is then no longer needed."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..events.arrow.arrays import strings, wrap
from ..events.arrow.batch import Batch
from ..events.arrow.layout import Layout, layout_of
from ..events.expressions.results import as_arrow
from ..events.expressions.values import UNKNOWN, Frame
from ..events.kernels.jit import Array
from .accounting.kept_columns import ERROR, INCOMING, PATHS, REPLAY, SEQ, TIME, Legend
from .admit import NO_ROWS, Decisions
from .menu.plan import Candidates, Plan
from .menu.program import STRICT

_MEND = "mend the event, or set `unknown: reject` on the path"


class Past(NamedTuple):
    """What has become of some error events so far, as `sieve_replay` holds it."""

    #: The paths that have decided each.
    decided: list[list[str]]
    kept: Array
    #: Whether any of those might have kept it.
    covered: Array


_PAST = pa.struct(zip(Past._fields, [pa.list_(pa.string()), pa.bool_(), pa.bool_()], strict=True))


class Outcome(NamedTuple):
    """What a trigger made of one batch."""

    layout: Layout
    kept: Batch | None
    verdicts: Array
    errors: Batch | None
    counts: Array | None
    #: Where in the batch the kept and the error events were.
    kept_rows: Array = NO_ROWS
    error_rows: Array = NO_ROWS

    def kept_events(self, legend: Legend) -> pa.RecordBatch:
        if self.kept is None:
            return legend.annotate(self.layout, self.layout.no_events, np.empty((0, legend.width)))
        return legend.annotate(self.layout, self.kept.arrow, self.verdicts)

    def error_events(self) -> pa.RecordBatch:
        if self.errors:
            return self.errors.arrow
        return _with_errors(Batch.empty(self.layout), strings([]), pa.nulls(0, _PAST))


def nothing(plan: Plan) -> Outcome:
    """The outcome of an empty batch."""
    return Outcome(kept_layout(plan), None, np.empty((0, 0)), None, None)


def collect(decisions: Decisions, past: Past | None = None) -> Outcome:
    """`past` is that of the whole batch, if it is being replayed."""
    candidates, rows, verdicts, undecided, counts, _ = decisions
    plan, frame, batch = candidates.plan, candidates.frame, candidates.frame.batch
    kept = errors = None
    if len(rows):
        _complete(candidates, rows, verdicts)
        kept = batch.take(rows)
        if plan.stored:
            kept = Batch.of(_with_stored(plan, kept.arrow, frame, rows))
    if len(undecided):
        causes = _explanations(candidates, undecided)
        errors = Batch.of(_with_errors(batch.take(undecided), causes, _past(decisions, past)))
    layout = kept.layout if kept else kept_layout(plan) if plan.stored else batch.layout
    kept_rows = rows.copy()  # Out of the scratch space that they lie in.
    return Outcome(layout, kept, verdicts, errors, counts, kept_rows, undecided)


def _with_stored(plan: Plan, events: pa.RecordBatch, frame: Frame, rows: Array) -> pa.RecordBatch:
    events = events.drop_columns([name for name in plan.stored if name in plan.layout.positions])
    for name, node in plan.stored.items():
        events = events.append_column(name, as_arrow(node, frame, rows).slice(0, len(events)))
    return events


@lru_cache(maxsize=128)
def kept_layout(plan: Plan) -> Layout:
    """That of the kept events, with the definitions that the menu stores. One event of nulls shows their types."""
    if not plan.stored:
        return plan.layout
    blank = pa.RecordBatch.from_arrays([pa.nulls(1, kind) for kind in plan.layout.types], schema=plan.layout.schema)
    frame = Frame(Batch.of(blank, plan.layout))
    return layout_of(_with_stored(plan, plan.layout.no_events, frame, np.zeros(1, np.int64)).schema)


def _past(decisions: Decisions, before: Past | None) -> pa.Array:
    rows, program = decisions.errors, decisions.candidates.plan.program
    open_ = (decisions.candidates.truth[:, rows] == UNKNOWN) & (program.table[:, STRICT, None] > 0)
    shadows = np.array([rule.path.shadow for rule in program.rules])
    events, paths = (~open_.T & ~shadows).nonzero()
    offsets = wrap(events.searchsorted(np.arange(len(rows) + 1)).astype(np.int32))
    decided = pa.ListArray.from_arrays(offsets, strings(program.legend.paths).take(wrap(np.ascontiguousarray(paths))))
    kept, covered = np.isin(rows, decisions.kept), decisions.had_a_chance(rows)
    if before:
        merged = zip(decided.to_pylist(), rows, strict=True)
        decided = pa.array([sorted({*new, *before.decided[row]}) for new, row in merged], decided.type)
        kept, covered = kept | before.kept[rows], covered | before.covered[rows]
    flags = [wrap(flag.astype(np.int32)).cast(pa.bool_()) for flag in (kept, covered)]
    return pa.StructArray.from_arrays([decided, *flags], Past._fields)


def _complete(candidates: Candidates, rows: Array, verdicts: Array) -> None:
    """Add the incoming weights, and the score of each model that a path which kept the event uses."""
    plan, frame, truth = candidates[:3]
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
    plan, frame, truth = candidates[:3]
    reasons = np.full(len(rows), "", object)
    for number, (name, path) in enumerate(plan.program.paths.items()):
        (which,) = (truth[number, rows] == UNKNOWN).nonzero()
        if path.unknown == "reject" or path.shadow or not len(which):
            continue
        causes = np.full(len(which), f"its draw needs an id, and {' or '.join(plan.program.menu.id)} is null", object)
        condition = plan.conditions[number]
        if (open_ := condition.unknown(frame, rows[which])).any():
            causes[open_] = condition.causes(frame, rows[which[open_]])
        reasons[which] += f'path "{name}": ' + causes + "; "
    distinct: dict[str, int] = {}
    numbers = np.array([distinct.setdefault(reason, len(distinct)) for reason in reasons])
    return strings([reason + _MEND for reason in distinct]).take(wrap(numbers))


def _with_errors(events: Batch, explanations: pa.Array, past: pa.Array) -> pa.RecordBatch:
    stale = [name for name in (ERROR, REPLAY, SEQ, TIME) if name in events.layout.positions]
    return events.arrow.drop_columns(stale).append_column(ERROR, explanations).append_column(REPLAY, past)
