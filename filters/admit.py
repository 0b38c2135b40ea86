"""Admit: prescales, weights and counts. It takes the trigger's state and returns the next, and changes nothing."""

from typing import NamedTuple

import numpy as np

from ..events.expressions.nodes import TRUE, UNKNOWN
from ..events.jit import Array, Integer, address_of, inline, kernel, peek
from .counts import ERRORS, KEPT, PASSED, PATH_KEPT, PER_PATH, PURE, SEEN, TOTALS, UNDECIDED
from .keys import GOLDEN, mix
from .legend import FACTOR, INCOMING, PATHS
from .plan import Candidates


class State(NamedTuple):
    """What a trigger remembers between batches."""

    #: How many events have been through prescales that go by position.
    position: int = 0


START = State()


class Decisions(NamedTuple):
    candidates: Candidates
    kept: Array
    #: A row for each kept event, as `Legend` describes; weights and scores are still to be filled in.
    verdicts: Array
    errors: Array
    counts: Array


_NO_ROWS, _NO_VERDICTS = np.empty(0, np.int64), np.empty((0, 0))


def admit(candidates: Candidates, state: State) -> tuple[Decisions, State]:
    plan, _, truth, keys = candidates
    program, (paths, count) = plan.program, truth.shape
    position = state.position if program.stateful else -1
    counts, marks, rows = (
        np.zeros(TOTALS + PER_PATH * paths, np.int64),
        np.zeros(count + 8, np.uint8),
        np.empty(count + 8, np.int64),
    )
    kept, errors = _decide(truth, program.rules, keys, position, marks, rows, counts)
    verdicts = _NO_VERDICTS
    if kept:
        verdicts = np.empty((kept, PATHS + paths + len(program.models)))
        _weigh(truth, program.rules, keys, position, rows, verdicts, counts)
    undecided = (marks & UNKNOWN).nonzero()[0] if errors else _NO_ROWS
    return Decisions(candidates, rows[:kept], verdicts, undecided, counts), State(
        position + count
    ) if program.stateful else state


@inline
def _draw(keys: Array, position: int, row: int, salt: np.uint64) -> np.uint64:
    key = keys[row] if len(keys) else np.uint64(0)
    return mix(salt + (key + np.uint64(position + row if position >= 0 else 0)) * GOLDEN)


@inline
def _limit(prescale: np.uint64) -> np.uint64:
    """The largest draw that a prescale keeps."""
    return ~np.uint64(0) // prescale


@kernel
def _decide(
    truth: Array, rules: Array, keys: Array, position: int, marks: Array, kept: Array, counts: Array
) -> tuple[int, int]:
    """Mark each event TRUE if it is kept and UNKNOWN if it is an error, or both, and list the kept ones."""
    count, errors = truth.shape[1], 0
    for path in range(len(truth)):
        values, prescale, salt = truth[path], rules[path, 0], rules[path, 1]
        copied = np.uint8((TRUE if prescale == 1 else 0) | (UNKNOWN if rules[path, 2] else 0))
        passed: Integer = np.int32(0)  # Narrow sums vectorise.
        undecided: Integer = np.int32(0)
        for i in range(count):
            passed = np.int32(passed + (values[i] >> 1))
            undecided = np.int32(undecided + (values[i] & UNKNOWN))
            marks[i] |= values[i] & copied
        counts[TOTALS + PER_PATH * path + PASSED], counts[TOTALS + PER_PATH * path + UNDECIDED] = passed, undecided
        errors += undecided
        if prescale > 1 and passed:
            limit = _limit(prescale)
            for i in range(count):
                marks[i] |= values[i] & (TRUE if _draw(keys, position, i, salt) <= limit else 0)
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
def _weigh(truth: Array, rules: Array, keys: Array, position: int, kept: Array, verdicts: Array, counts: Array) -> None:
    for i in range(len(verdicts)):
        row, factor, keepers, last = kept[i], 0.0, 0, 0
        for path in range(len(truth)):
            verdicts[i, PATHS + path] = 0
            if truth[path, row] != TRUE:
                continue
            # 1 / (1 - product(1 - 1/N)), in a form that is exact for one path and for any path with N = 1.
            prescale = float(rules[path, 0])
            factor = factor * prescale / (factor + (prescale - 1)) if factor else prescale
            if prescale == 1 or _draw(keys, position, row, rules[path, 1]) <= _limit(rules[path, 0]):
                verdicts[i, PATHS + path] = prescale
                counts[TOTALS + PER_PATH * path + PATH_KEPT] += 1
                keepers, last = keepers + 1, path
        counts[TOTALS + PER_PATH * last + PURE] += keepers == 1
        verdicts[i, INCOMING], verdicts[i, FACTOR] = 1, factor
