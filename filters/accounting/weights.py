"""From each path's bitmaps to the kept events: which paths kept each, with what weights, and the counts of that."""

from typing import NamedTuple

import numpy as np

from ...events.kernels.bitmaps import without_lowest
from ...events.kernels.jit import Array, inline, kernel
from ...events.kernels.simd import count_bits, lowest_bit
from ..stages.prescale import thin
from .counts import ERRORS, KEPT, PAIRED, PARTS, PATH_KEPT, PER_PATH, PURE, TOTALS, WHOLE, WOULD_ADD, WOULD_KEEP

# For each path, a bitmap of the events that have a chance, that it cannot decide, and that it keeps.
OPEN, UNKNOWN, WON = range(3)
# For the whole trigger: bitmaps of the kept and the error events, and how many are kept before each word.
ANY_KEPT, ANY_ERROR, KEPT_BEFORE = range(3)
# The columns of a table with a row for each path.
# STATEFUL is 1 more than the path's place among those with a state, and else 0. MODELS has a bit for each that it uses.
PRESCALE, SALT, STRICT, STATEFUL, SHADOW, MODELS, NAME_BYTES = range(7)
RULE_COLUMNS = 7


class Verdicts(NamedTuple):
    """Of the kept events of a batch."""

    rows: Array
    #: Event n was kept by `paths[starts[n] : starts[n + 1]]`, with the `path_weights` in the same places.
    starts: Array
    paths: Array
    path_weights: Array
    weights: Array
    #: For each event, a bit for each model that those paths use.
    models: Array

    @classmethod
    def empty(cls, events: int, pairs: int) -> "Verdicts":
        """With room for so many events, and pairs of an event and a path."""
        rows, models = np.empty((2, events), np.int64)
        return cls(
            rows, np.empty(events + 1, np.int64), np.empty(pairs, np.int64), np.empty(pairs), np.empty(events), models
        )


@kernel
def mark(bits: Array, rules: Array, keys: Array, position: int, marks: Array, counts: Array) -> tuple[int, int, int]:
    """Draw for the paths that have no state, and fill `marks`.

    Returns the number of kept events, of their paths, and of the bytes in those paths' names.
    """
    words = bits.shape[2]
    for word in range(words):
        marks[ANY_KEPT, word] = marks[ANY_ERROR, word] = 0
    pairs = letters = 0
    for path in range(len(rules)):
        won = bits[WON, path]
        if not rules[path, STATEFUL]:
            for word in range(words):
                won[word] = bits[OPEN, path, word]
            if rules[path, PRESCALE] > 1:
                thin(won, rules[path, PRESCALE], keys, position, rules[path, SALT])
        if rules[path, SHADOW]:
            continue
        kept = 0
        for word in range(words):
            kept += count_bits(won[word])
            marks[ANY_KEPT, word] |= won[word]
            marks[ANY_ERROR, word] |= bits[UNKNOWN, path, word] & -rules[path, STRICT]
        counts[TOTALS + PER_PATH * path + PATH_KEPT] = kept
        pairs += kept
        letters += kept * rules[path, NAME_BYTES]
    for path in range(len(rules)):
        for word in range(words if rules[path, SHADOW] else 0):
            own = TOTALS + PER_PATH * path
            counts[own + WOULD_KEEP] += count_bits(bits[WON, path, word])
            counts[own + WOULD_ADD] += count_bits(bits[WON, path, word] & ~marks[ANY_KEPT, word])
    for word in range(words):
        marks[KEPT_BEFORE, word] = counts[KEPT]
        counts[KEPT] += count_bits(marks[ANY_KEPT, word])
        counts[ERRORS] += count_bits(marks[ANY_ERROR, word])
    return counts[KEPT], pairs, letters


@inline
def _among_kept(marks: Array, word: int, place: int) -> int:
    return marks[KEPT_BEFORE, word] + count_bits(marks[ANY_KEPT, word] & ~(-1 << place))  # type: ignore[no-any-return]


@kernel
def weigh(
    bits: Array,
    rules: Array,
    marks: Array,
    chances: Array,
    incoming: Array,
    counts: Array,
    rows: Array,
    starts: Array,
    paths: Array,
    path_weights: Array,
    weights: Array,
    models: Array,
) -> None:
    """Fill the `Verdicts`. `chances` has a row for each path with a state; `incoming` is empty if all weigh 1."""
    for event in range(len(rows)):
        starts[event] = models[event] = weights[event] = 0
    for path in range(len(rules)):
        for word in range(0 if rules[path, SHADOW] else bits.shape[2]):
            left = bits[WON, path, word]
            while left:
                starts[_among_kept(marks, word, lowest_bit(left))] += 1
                left = without_lowest(left)
    # Each event's paths are filled in from its end, which leaves `starts` at its start.
    for event in range(1, len(rows)):
        starts[event] += starts[event - 1]
    starts[len(rows)] = len(paths)
    for path in range(len(rules) - 1, -1, -1):
        for word in range(0 if rules[path, SHADOW] else bits.shape[2]):
            left = bits[OPEN, path, word] & marks[ANY_KEPT, word]
            while left:
                place = lowest_bit(left)
                left = without_lowest(left)
                row = 64 * word + place
                event = _among_kept(marks, word, place)
                own = float(rules[path, PRESCALE])
                if rules[path, STATEFUL]:
                    own /= chances[rules[path, STATEFUL] - 1, row]
                # 1 / (1 - product(1 - p)), in a form that is exact for one path and for any path with p = 1.
                so_far = weights[event]
                weights[event] = own if so_far == 0 else 1.0 if so_far == 1 else so_far * own / (so_far + (own - 1))
                if (bits[WON, path, word] >> place) & 1:
                    rows[event] = row
                    starts[event] -= 1
                    paths[starts[event]] = path
                    path_weights[starts[event]] = own * incoming[row] if len(incoming) else own
                    models[event] |= rules[path, MODELS]
    for event in range(len(rows)):
        if len(incoming):
            weights[event] *= incoming[rows[event]]
        _count_overlaps(paths[starts[event] : starts[event + 1]], len(rules), counts)


@inline
def _count_overlaps(keepers: Array, paths: int, counts: Array) -> None:
    if len(keepers) == 1:
        counts[TOTALS + PER_PATH * keepers[0] + PURE] += 1
        return
    for i in range(len(keepers)):
        path = keepers[i]
        counts[TOTALS + PER_PATH * path + PARTS] += WHOLE // len(keepers)
        for other in range(i if path < PAIRED else 0):
            counts[TOTALS + PER_PATH * paths + path * (path - 1) // 2 + keepers[other]] += 1
