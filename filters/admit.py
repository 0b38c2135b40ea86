"""Admit: budgets, cooldowns, prescales, weights and counts. It takes a state and returns the next."""

from typing import NamedTuple

import numpy as np

from ..events.expressions.values import TRUE, UNKNOWN
from ..events.kernels.jit import Array, Integer, address_of, inline, kernel, peek
from .accounting.counts import (
    ERRORS,
    EVALUATE_NS,
    KEPT,
    PAIRED,
    PARTS,
    PASSED,
    PATH_KEPT,
    PER_PATH,
    PURE,
    SEEN,
    SUPPRESSED,
    TOTALS,
    UNDECIDED,
    WHOLE,
    WOULD_ADD,
    WOULD_KEEP,
)
from .accounting.kept_columns import FACTOR, INCOMING, PATHS
from .menu.plan import Candidates
from .menu.program import PRESCALE, SALT, SHADOW, STAGED, STRICT
from .rules import draw
from .stages.state import Clock, State


class Decisions(NamedTuple):
    candidates: Candidates
    kept: Array
    #: A row for each kept event, as `Legend` describes; weights and scores are still to be filled in.
    verdicts: Array
    errors: Array
    counts: Array
    #: What `Rule.factors` gave, a row for each staged path.
    factors: Array

    def had_a_chance(self, rows: Array) -> Array:
        """Which of some events any path might have kept."""
        chance = np.zeros(len(rows), bool)
        for truth, rule in zip(self.candidates.truth, self.candidates.plan.program.table, strict=True):
            if not rule[SHADOW]:
                chance |= self.factors[rule[STAGED] - 1, rows] != 0 if rule[STAGED] else truth[rows] == TRUE
        return chance


NO_ROWS, _NO_NUMBERS = np.empty(0, np.int64), np.empty((0, 0))


def admit(candidates: Candidates, state: State, clock: Clock) -> tuple[Decisions, State]:
    plan, _, truth, keys, flow, nanoseconds = candidates
    program, (paths, count) = plan.program, truth.shape
    counts, marks = np.zeros(program.scheme.size, np.int64), np.zeros(count + 8, np.uint8)
    counts[EVALUATE_NS] = nanoseconds
    if flow:
        counts[-len(flow) :] = flow
    position, rows = -1 if plan.ids else state.position, np.empty(count + 8, np.int64)
    factors = np.zeros((len(program.staged), count)) if program.staged else _NO_NUMBERS
    for place, (number, rule) in enumerate(program.staged):
        state, counts[TOTALS + PER_PATH * number + SUPPRESSED] = rule.factors(
            number, candidates, state, clock, factors[place]
        )
    kept, errors = _decide(truth, program.table, factors, keys, position, marks, rows, counts)
    verdicts = _NO_NUMBERS
    if kept:
        verdicts = np.empty((kept, PATHS + paths + len(program.models)))
        _weigh(truth, program.table, factors, keys, position, rows, verdicts, counts)
    undecided = (marks & UNKNOWN).nonzero()[0] if errors else NO_ROWS
    decisions = Decisions(candidates, rows[:kept], verdicts, undecided, counts, factors)
    return decisions, state.after(count, clock) if program.stateful else state


@inline
def _limit(prescale: np.uint64) -> np.uint64:
    """The largest draw that a prescale keeps."""
    return ~np.uint64(0) // prescale


@kernel
def _decide(
    truth: Array, table: Array, factors: Array, keys: Array, position: int, marks: Array, kept: Array, counts: Array
) -> tuple[int, int]:
    """Mark each event TRUE if it is kept and UNKNOWN if it is an error, or both, and list the kept ones."""
    count, errors = truth.shape[1], 0
    for path in range(len(truth)):
        values, rule, own = truth[path], table[path], counts[TOTALS + PER_PATH * path :]
        copied = np.uint8((TRUE if rule[PRESCALE] == 1 and not rule[STAGED] else 0) | (UNKNOWN if rule[STRICT] else 0))
        passed: Integer = np.int32(0)  # Narrow sums vectorise.
        undecided: Integer = np.int32(0)
        for i in range(count):
            passed = np.int32(passed + (values[i] >> 1))
            undecided = np.int32(undecided + (values[i] & UNKNOWN))
            marks[i] |= values[i] & copied
        own[PASSED], own[UNDECIDED] = passed, undecided
        errors += undecided
        if rule[STAGED]:
            won = factors[np.int64(rule[STAGED]) - 1]
            for i in range(0 if rule[SHADOW] else count):
                marks[i] |= TRUE if won[i] > 0 else 0
        elif rule[PRESCALE] > 1 and passed:
            limit, salt = _limit(rule[PRESCALE]), rule[SALT]
            for i in range(count):
                marks[i] |= values[i] & (TRUE if draw(keys, position, i, salt) <= limit else 0)
    for path in range(len(truth)):
        for i in range(count if table[path, SHADOW] else 0):
            if factors[np.int64(table[path, STAGED]) - 1, i] > 0:
                counts[TOTALS + PER_PATH * path + WOULD_KEEP] += 1
                counts[TOTALS + PER_PATH * path + WOULD_ADD] += marks[i] < TRUE
    if errors:
        errors = 0
        for i in range(count):
            errors += marks[i] & UNKNOWN
    total = 0
    for word in range((count + 7) >> 3):
        if peek(np.int64, address_of(marks), word) & 0x0202020202020202:
            for i in range(8 * word, 8 * word + 8):
                kept[total] = i
                total += marks[i] >> 1
    counts[SEEN], counts[KEPT], counts[ERRORS] = count, total, errors
    return total, errors


@kernel
def _weigh(
    truth: Array, table: Array, factors: Array, keys: Array, position: int, kept: Array, verdicts: Array, counts: Array
) -> None:
    for i in range(len(verdicts)):
        row, factor, keepers, last = kept[i], 0.0, 0, 0
        for path in range(len(truth)):
            verdicts[i, PATHS + path], rule = 0, table[path]
            if truth[path, row] != TRUE or rule[SHADOW]:
                continue
            own = factors[np.int64(rule[STAGED]) - 1, row] if rule[STAGED] else float(rule[PRESCALE])
            if own == 0:
                continue
            won = (
                own > 0 if rule[STAGED] else own == 1 or draw(keys, position, row, rule[SALT]) <= _limit(rule[PRESCALE])
            )
            # 1 / (1 - product(1 - p)), in a form that is exact for one path and for any path with p = 1.
            own = abs(own)
            factor = factor * own / (factor + (own - 1)) if factor else own
            if won:
                verdicts[i, PATHS + path] = own
                counts[TOTALS + PER_PATH * path + PATH_KEPT] += 1
                keepers, last = keepers + 1, path
        counts[TOTALS + PER_PATH * last + PURE] += keepers == 1
        verdicts[i, INCOMING], verdicts[i, FACTOR] = 1, factor
        if keepers > 1:
            _share(verdicts[i, PATHS : PATHS + len(truth)], keepers, counts)


@inline
def _share(factors: Array, keepers: int, counts: Array) -> None:
    """Count an event that several paths kept: a part of it for each, and one for each pair."""
    pairs = TOTALS + PER_PATH * len(factors)
    for path in range(len(factors)):
        if factors[path]:
            counts[TOTALS + PER_PATH * path + PARTS] += WHOLE // keepers
            for other in range(path if path < PAIRED else 0):
                counts[pairs + path * (path - 1) // 2 + other] += factors[other] != 0
