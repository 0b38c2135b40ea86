"""Evaluate: a program bound to one layout, and what it makes of a batch. Pure, so it runs on any thread."""

import threading
from time import perf_counter_ns

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import SLICE_ROWS, Batch
from ...events.arrow.layout import Layout, layout_of
from ...events.expressions.columns import Columns
from ...events.expressions.compiled import TakesLong
from ...events.expressions.compiler.driver import MAYBE, SURE
from ...events.expressions.compiler.steps import BLOCK
from ...events.kernels.bitmaps import bits_between
from ...events.kernels.jit import Array, kernel
from ...events.kernels.simd import count_bits
from ..accounting.counts import PASSED, PER_PATH, SEEN, TOTALS, UNDECIDED, Counts
from ..accounting.kept_columns import DEPTH, MENU, WEIGHT, KeptColumns
from ..accounting.weights import OPEN, STRICT, UNKNOWN, Verdicts
from .binding import MenuBinder
from .candidates import NO_KEYS, NONE, Candidates
from .compiled import BITMAPS, HOLDS, IN_FLOW, PATH, CompiledMenu
from .outputs import Scoring
from .parsed import at
from .program import Program

#: A slice of so many rows stays in cache until those that are kept are copied.
_FLAT_ROWS = 1 << 16
#: The most bits that the evaluation of one slice takes.
_SLICE_BITS = 1 << 26
_REMEMBERED = 32


class Plan:
    def __init__(self, program: Program, layout: Layout, compiled: CompiledMenu) -> None:
        self.program = program
        self.layout = layout
        self.compiled = compiled
        _bind_models(program, layout)
        types = compiled.stored.types if compiled.stored else []
        stored = {f"sieve_{name}": kind for name, kind in zip(program.menu.store, types, strict=True)}
        self.columns = KeptColumns(program.menu_hash, list(program.paths), list(program.models), layout, stored)
        bits = compiled.paths.version.program.frame_bits + 3 * len(program.rules) + 64 * len(program.stateful_rules)
        self.slice_rows = min(max(_SLICE_BITS // bits, BLOCK), _FLAT_ROWS if layout.flat else SLICE_ROWS)

    def evaluate(self, batch: Batch, hurried: bool = False) -> Candidates:
        """If `hurried`, it raises `TakesLong` rather than compile, or go through many pairs."""
        began = perf_counter_ns()
        version, (bitmaps, columns, _), _ = self.compiled.paths.run(batch, hurried)
        places, rows, scheme = version.places, batch.rows, self.program.scheme
        bits = np.empty((3, len(scheme.paths), bitmaps.shape[2]), np.int64)
        counts = Counts(scheme)
        if _combine(bitmaps, places.terms, rows, bits, counts.vector, scheme.flow) and hurried:
            undecided = np.flatnonzero(counts.by_path("unknown") * self.program.rule_table[:, STRICT])
            if not self.compiled.explainers.keys() >= set(undecided.tolist()):
                raise TakesLong
        inputs = {
            number: {role: columns[column].view(kind) for role, (column, kind) in own.items()}
            for number, own in places.inputs.items()
        }
        keys = NO_KEYS if places.keys is None else columns[places.keys].view(np.uint64)
        seconds = NONE if places.seconds is None else columns[places.seconds, :rows].view(float)
        weights = NONE if places.weights is None else columns[places.weights, :rows].view(float)
        scores = {model: columns[own["score"]].view(float) for model, own in version.program.external_columns.items()}
        counts.evaluate_ns = perf_counter_ns() - began
        return Candidates(batch, bits, counts, keys, inputs, seconds, weights, scores)

    def scores(self, candidates: Candidates, verdicts: Verdicts) -> Array:
        """For each model, the exact score of each kept event; NaN unless a path that kept it uses the model."""
        scores = np.empty((len(self.compiled.scorings), len(verdicts.rows)))
        for bit, scoring in enumerate(self.compiled.scorings.values()):
            scoring.write_scores(candidates.batch, candidates.scores.get(scoring, NONE), verdicts, bit, scores[bit])
        return scores

    def stored(self, events: Batch) -> list[pa.Array]:
        """The values of the definitions in `store`."""
        return self.compiled.stored.of(events) if self.compiled.stored else []


@kernel
def _combine(bitmaps: Array, terms: Array, rows: int, bits: Array, counts: Array, flow: int) -> int:
    """Join each path's terms into its `OPEN` and `UNKNOWN` bitmaps, and count. Returns how many are unknown."""
    counts[SEEN] = rows
    in_flow = len(counts) - flow
    undecided = 0
    for n in range(len(terms)):
        path = terms[n, PATH]
        sure, maybe = bits[OPEN, path], bits[UNKNOWN, path]
        if n == 0 or terms[n - 1, PATH] != path:
            for word in range(len(sure)):
                sure[word] = maybe[word] = bits_between(word, 0, rows)
        if terms[n, BITMAPS] != HOLDS:
            own_sure, own_maybe = bitmaps[terms[n, BITMAPS], SURE], bitmaps[terms[n, BITMAPS], MAYBE]
            for word in range(len(sure)):
                sure[word] &= own_sure[word]
                maybe[word] &= own_maybe[word]
        is_last = n + 1 == len(terms) or terms[n + 1, PATH] != path
        if is_last:
            passed = unknown = 0
            for word in range(len(sure)):
                maybe[word] &= ~sure[word]
                passed += count_bits(sure[word])
                unknown += count_bits(maybe[word])
            counts[TOTALS + PER_PATH * path + PASSED] = passed
            counts[TOTALS + PER_PATH * path + UNDECIDED] = unknown
            undecided += unknown
        elif terms[n, IN_FLOW]:
            left = 0
            for word in range(len(sure)):
                left += count_bits(maybe[word])
            counts[in_flow] = left
            in_flow += 1
    return undecided


class Plans:
    """A program's plans for the latest layouts. Those that differ only in columns that it does not read share code."""

    def __init__(self, program: Program, shortcuts: bool = True) -> None:
        self.program = program
        self._shortcuts = shortcuts
        self._plans: dict[Layout, Plan] = {}
        self._lock = threading.Lock()

    @property
    def layouts(self) -> list[Layout]:
        return list(self._plans)

    def of(self, layout: Layout, hurried: bool = False) -> Plan:
        if plan := self._plans.get(layout):
            return plan
        if hurried:
            raise TakesLong
        with self._lock:
            if layout not in self._plans:
                self._plans[layout] = Plan(self.program, layout, self._compiled(layout))
                if len(self._plans) > _REMEMBERED:
                    del self._plans[next(iter(self._plans))]
            return self._plans[layout]

    def _compiled(self, layout: Layout) -> CompiledMenu:
        read = self._read(layout)
        same = (plan.compiled for plan in self._plans.values() if self._read(plan.layout) == read)
        return next(same, None) or CompiledMenu(self.program, layout, self._shortcuts)

    def _read(self, layout: Layout) -> list[tuple[str, pa.DataType]]:
        """A list column's neighbours count too, since they say how long it should be."""
        needed = {*self.program.text_hints.needed, WEIGHT, DEPTH, MENU, "pi"}
        needed |= {name.partition(".")[0] for name in needed}
        stems = {name.partition("_")[0] for name in needed}
        return [
            (name, kind)
            for name, kind in zip(layout.names, layout.types, strict=True)
            if name in needed or (name.partition("_")[0] in stems and (kind.num_fields or pa.types.is_null(kind)))
        ]


def _bind_models(program: Program, layout: Layout) -> None:
    for alias, model in program.models.items():
        with at(f'model "{alias}"'):
            model.bind(layout)


def check(program: Program) -> None:
    """Refuse whatever would be wrong with any events, by binding to columns that fit everywhere."""
    hints = program.text_hints
    layout = layout_of(pa.schema([(name, hints.declared.get(name, pa.null())) for name in sorted(hints.needed)]))
    _bind_models(program, layout)
    scorings = {alias: Scoring(alias, model, program.bands[alias]) for alias, model in program.models.items()}
    binder = MenuBinder(Columns(layout), program, scorings)
    for number in range(len(program.rules)):
        binder.path(number)
    binder.stored()
