"""Evaluate: a program bound to one layout, and what it makes of a batch. Pure, so it runs on any thread."""

import ast
from time import perf_counter_ns

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.arrow.layout import Layout, layout_of
from ...events.expressions.access import NumberColumn, Record
from ...events.expressions.binding import Binder, as_time
from ...events.expressions.nodes import Junction, Known, Literal, Node, Shared
from ...events.expressions.results import as_arrow
from ...events.expressions.syntax import column_name
from ...events.expressions.values import TRUE, UNKNOWN, Frame, Kind
from ...events.kernels.bitmaps import bitmap_of, words_for
from ...events.kernels.jit import Array
from ...models.scorer import EXACT
from ..accounting.counts import Counts
from ..accounting.kept_columns import WEIGHT, KeptColumns, depths, is_chained
from ..accounting.weights import OPEN, Verdicts
from ..accounting.weights import UNKNOWN as OPEN_QUESTION
from ..stages.rule import inputs_of
from .candidates import NO_KEYS, NONE, Candidates
from .ids import Words, absorb
from .outputs import Output, Scoring
from .parsed import at
from .program import Program


class Plan(Binder):
    def __init__(self, program: Program, layout: Layout, shortcuts: bool = True) -> None:
        super().__init__(layout)
        self.program = program
        self.scorings: dict[str, Scoring] = {}
        for alias, model in program.models.items():
            with at(f'model "{alias}"'):
                self.scorings[alias] = Scoring(alias, model, program.bands[alias] if shortcuts else EXACT, layout)
        with at("time"):
            self._time = self._bound_time(program.time) if program.time else None
        with at("id"):
            self._ids = [Words.of_column(layout, name) for name in program.menu.id]
        weight = WEIGHT if WEIGHT in layout.positions else program.menu.weight
        with at("weight"):
            self._weight = NumberColumn(layout, weight, as_floats=True) if weight else None
        self._conditions: list[Node] = []
        self._inputs: list[dict[str, Node]] = []
        #: For each path that has a part in the cut flow, where that ends; else 0.
        self._flow_ends: list[int] = []
        for number, name in enumerate(program.trees):
            with at(f'path "{name}"'):
                self._add_path(number, name)
        self._stored = {f"sieve_{name}": self.values(ast.Name(name)) for name in program.menu.store}
        blank = pa.RecordBatch.from_arrays([pa.nulls(1, kind) for kind in layout.types], schema=layout.schema)
        examples = self.stored(Batch.of(blank, layout)) if self._stored else []
        types = {name: array.type for name, array in zip(self._stored, examples, strict=True)}
        self.columns = KeptColumns(program.menu_hash, list(program.paths), list(program.models), layout, types)

    def resolve(self, name: ast.Name) -> Node | Record:
        if scoring := self.scorings.get(name.id):
            return Record(name.id, lambda field: Output(scoring, str(field)), lambda: Output(scoring, "score"))
        if name.id not in self.program.definitions:
            return super().resolve(name)
        with at(f'definition "{name.id}"'):
            bound = self.bind(self.program.definitions[name.id])
        return bound if isinstance(bound, Record | Literal | Shared) or not bound.operands else Shared(bound)

    def known_names(self) -> list[str]:
        return [*self.layout.names, *self.program.definitions, *self.program.models]

    def _bound_time(self, tree: ast.expr) -> Node:
        node = self.scalar(tree)
        return Shared(as_time(tree, node) if node.kind is Kind.TEXT else node)

    def _add_path(self, number: int, name: str) -> None:
        """What a later stage needs is part of the condition, so that an event without it is unknown."""
        rule, cuts = self.program.rules[number], self.program.cuts[name]
        parts = list(map(self.condition, cuts))
        self._flow_ends.append(max(self._flow_ends, default=0) + len(cuts) - 1 if len(cuts) > 1 else 0)
        self._inputs.append({})
        for role, wanted in inputs_of(rule.path).items():
            tree = self.program.trees[name][role]
            if wanted.sort == "number":
                node: Node = self.number(tree)
            elif isinstance(tree, ast.Name) and tree.id not in self.program.definitions:
                node = Words.of_column(self.layout, column_name(tree))
            else:
                node = Words(self.scalar(tree))
            self._inputs[number][role] = Shared(node)
            parts.append(Known(self._inputs[number][role], f"its {role} is infinite"))
        if self._time and rule.timed:
            parts.append(Known(self._time, "its time is infinite"))
        if self._weight:
            parts.append(Known(self._weight, "its weight is infinite"))
        parts += [Known(words, "") for words in self._ids if rule.draws]
        self._conditions.append(Junction(parts, every=True) if len(parts) > 1 else parts[0])

    def evaluate(self, batch: Batch) -> Candidates:
        start, frame = perf_counter_ns(), Frame(batch)
        flow: list[int] = []
        truth = np.empty((len(self._conditions), batch.rows), np.uint8)
        for number, condition in enumerate(self._conditions):
            if end := self._flow_ends[number]:
                truth[number] = condition.evaluate(frame, None, flow).data  # type: ignore[call-arg]
                flow[end:] = [0] * (end - len(flow))  # It stops once no row is open, and a rank adds steps of its own.
            else:
                truth[number] = condition.evaluate(frame, None).data
        bits = np.empty((3, len(truth), words_for(batch.rows)), np.int64)
        bits[OPEN], bits[OPEN_QUESTION] = bitmap_of(truth == TRUE), bitmap_of(truth == UNKNOWN)
        counts = Counts(self.program.scheme)
        counts.seen = batch.rows
        counts.cut_flow[:] = flow
        counts.by_path("passed")[:] = np.bitwise_count(bits[OPEN].view(np.uint64)).sum(1)
        counts.by_path("unknown")[:] = np.bitwise_count(bits[OPEN_QUESTION].view(np.uint64)).sum(1)
        inputs: dict[int, dict[str, Array]] = {number: {} for number, _ in self.program.stateful_rules}
        for number, own in inputs.items():
            rows = np.flatnonzero(truth[number] == TRUE)
            for role, node in self._inputs[number].items():
                own[role] = np.zeros(64 * bits.shape[2], np.uint64 if node.kind is Kind.INTEGER else float)
                if len(rows):
                    own[role][rows] = node.evaluate(frame, rows).data
        seconds = NONE
        if self._time:
            seconds = self._time.evaluate(frame, None).data / (1e9 if self._time.is_time else 1)
            seconds = np.where(self._time.unknown(frame, None), np.nan, seconds)
        weights = self._weight.evaluate(frame, None).data if self._weight else NONE
        keys = self._keys(frame) if self.program.draws else NO_KEYS
        counts.evaluate_ns = perf_counter_ns() - start
        return Candidates(batch, bits, counts, keys, inputs, seconds, weights, frame)

    def _keys(self, frame: Frame) -> Array:
        """Hash each event's ids and the number of triggers it has passed."""
        batch = frame.batch
        if not self._ids and not is_chained(self.layout):
            return NO_KEYS
        keys = np.zeros(64 * words_for(batch.rows), np.uint64)
        if is_chained(self.layout):
            absorb(keys[: batch.rows], depths(batch).view(np.uint64))
        for column in self._ids:
            absorb(keys[: batch.rows], column.evaluate(frame, None).data)
        return keys

    def scores(self, candidates: Candidates, verdicts: Verdicts) -> Array:
        """For each model, the exact score of each kept event; NaN unless a path that kept it uses the model."""
        scores = np.full((len(self.scorings), len(verdicts.rows)), np.nan)
        for bit, scoring in enumerate(self.scorings.values()):
            if len(wanted := np.flatnonzero(verdicts.models >> bit & 1)):
                scores[bit, wanted] = scoring.exact_scores(candidates.scores, verdicts.rows[wanted])
        return scores

    def stored(self, events: Batch) -> list[pa.Array]:
        """The values of the definitions in `store`."""
        frame = Frame(events)
        return [as_arrow(node, frame, None) for node in self._stored.values()]

    def causes(self, number: int, events: Batch) -> Array:
        """Why a path cannot decide some events, in words."""
        return self._conditions[number].causes(Frame(events), np.arange(events.rows))

    def compute(self, tree: ast.expr, events: Batch) -> pa.Array | None:
        """An expression's values, with null for whatever is unknown or absent; None if it has only fields."""
        node = self.bind(tree)
        return None if isinstance(node, Record) else as_arrow(node, Frame(events), None)

    def is_constant(self, tree: ast.expr) -> bool:
        return isinstance(self.bind(tree), Literal)


def check(program: Program) -> None:
    """Refuse whatever would be wrong with any events, by binding to columns that fit everywhere."""
    hints = program.text_hints
    Plan(program, layout_of(pa.schema([(name, hints.declared.get(name, pa.null())) for name in sorted(hints.needed)])))
