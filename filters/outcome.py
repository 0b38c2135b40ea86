"""Copying the kept and the undecided events out of a batch, which is then no longer needed."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..events.arrow.arrays import strings, wrap
from ..events.arrow.batch import Batch
from ..events.kernels.bitmaps import contains, rows_of
from ..events.kernels.jit import Array
from .accounting.counts import Counts
from .accounting.kept_columns import ERROR, REPEAT, REPLAY, SEQ, TIME
from .accounting.weights import ANY_ERROR, ANY_KEPT, OPEN, SHADOW, STRICT, UNKNOWN, Verdicts, mark, weigh
from .evaluation.candidates import Candidates
from .evaluation.plan import Plan

_MEND = "mend the event, or set `unknown: reject` on the path"
_NO_ROWS = np.empty(0, np.int64)
_NO_VERDICTS = Verdicts.empty(0, 0)


class Past(NamedTuple):
    """What has become of some error events so far, as `sieve_replay` holds it."""

    #: The paths that have decided each.
    decided: list[list[str]]
    kept: Array
    #: Whether any of those might have kept it.
    covered: Array


_PAST = pa.struct(zip(Past._fields, [pa.list_(pa.string()), pa.bool_(), pa.bool_()], strict=True))


class Outcome(NamedTuple):
    """What a trigger made of one batch. The events have their `sieve_` columns; None stands for no events."""

    plan: Plan
    counts: Counts
    kept: Batch | None = None
    verdicts: Verdicts = _NO_VERDICTS
    errors: Batch | None = None
    error_rows: Array = _NO_ROWS

    def kept_events(self) -> pa.RecordBatch:
        return self.kept.arrow if self.kept else self.plan.columns.layout.no_events

    def error_events(self) -> pa.RecordBatch:
        if self.errors:
            return self.errors.arrow
        return _with_errors(Batch.empty(self.plan.layout), strings([]), pa.nulls(0, _PAST))


def collect(plan: Plan, candidates: Candidates, past: Past | None = None) -> Outcome:
    """`past` is that of the whole batch, if it is being replayed."""
    bits, counts, rules = candidates.bits, candidates.counts, plan.program.rule_table
    marks = np.empty((3, bits.shape[2]), np.int64)
    count, pairs, letters = mark(bits, rules, candidates.keys, candidates.position, marks, counts.vector)
    kept, verdicts = None, _NO_VERDICTS
    if count:
        verdicts = Verdicts.empty(count, pairs)
        weigh(bits, rules, marks, candidates.chances, candidates.weights, counts.vector, *verdicts)
        if past:  # Where another path had its chance, sieve_weight has already accounted for the event, kept or not.
            verdicts.weights[past.covered[verdicts.rows]] = 0
        kept = _kept_events(plan, candidates, verdicts, letters)
    if not counts.errors:
        return Outcome(plan, counts, kept, verdicts)
    rows = rows_of(marks[ANY_ERROR])
    events = candidates.batch.take(rows)
    undecided = contains(bits[UNKNOWN], rows) & (rules[:, STRICT, None] > 0)
    now = _past(plan, bits, undecided, contains(marks[ANY_KEPT], rows), rows, past)
    errors = Batch.of(_with_errors(events, _explanations(plan, events, undecided), now))
    return Outcome(plan, counts, kept, verdicts, errors, rows)


def _kept_events(plan: Plan, candidates: Candidates, verdicts: Verdicts, letters: int) -> Batch:
    scores = plan.scores(candidates, verdicts)
    if plan.columns.direct:
        return plan.columns.copy(candidates.batch, verdicts, scores, letters)
    events = candidates.batch.take(verdicts.rows)
    return plan.columns.append(events, plan.stored(events), verdicts, scores, letters)


def _past(plan: Plan, bits: Array, undecided: Array, kept: Array, rows: Array, before: Past | None) -> pa.Array:
    live = plan.program.rule_table[:, SHADOW] == 0
    events, paths = (~undecided.T & live).nonzero()
    offsets = wrap(events.searchsorted(np.arange(len(rows) + 1)).astype(np.int32))
    decided = pa.ListArray.from_arrays(offsets, strings(plan.program.scheme.paths).take(wrap(paths.copy())))
    covered = contains(np.bitwise_or.reduce(bits[OPEN, live]), rows)
    if before:
        merged = zip(decided.to_pylist(), rows, strict=True)
        decided = pa.array([sorted({*new, *before.decided[row]}) for new, row in merged], decided.type)
        kept = kept | before.kept[rows]
        covered = covered | before.covered[rows]
    flags = [wrap(flag.astype(np.int32)).cast(pa.bool_()) for flag in (kept, covered)]
    return pa.StructArray.from_arrays([decided, *flags], Past._fields)


def _explanations(plan: Plan, events: Batch, undecided: Array) -> pa.Array:
    reasons = np.full(events.rows, "", object)
    for number in np.flatnonzero(undecided.any(1)).tolist():
        (rows,) = undecided[number].nonzero()
        causes = plan.compiled.causes(number, events if len(rows) == events.rows else events.take(rows))
        reasons[rows] += f'path "{plan.program.rules[number].name}": ' + causes + "; "
    distinct: dict[str, int] = {}
    numbers = np.array([distinct.setdefault(reason, len(distinct)) for reason in reasons])
    return strings([reason + _MEND for reason in distinct]).take(wrap(numbers))


def _with_errors(events: Batch, explanations: pa.Array, past: pa.Array) -> pa.RecordBatch:
    stale = [name for name in (ERROR, REPLAY, REPEAT, SEQ, TIME) if name in events.layout.positions]
    return events.arrow.drop_columns(stale).append_column(ERROR, explanations).append_column(REPLAY, past)
