"""Evaluate: a program bound to one layout, and what it makes of a batch. Pure, so it runs on any thread."""

import ast
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.arrow.layout import Layout, layout_of
from ...events.expressions.access import NumberColumn, Record
from ...events.expressions.binding import Binder, as_time
from ...events.expressions.nodes import Junction, Known, Literal, Node, Shared
from ...events.expressions.syntax import column_name
from ...events.expressions.values import TRUE, UNKNOWN, Frame, Kind
from ...events.kernels.jit import Array
from ...models.scorer import EXACT
from ..accounting.kept_columns import DEPTH, MENU, WEIGHT
from .ids import Words, absorb
from .outputs import Output, Scoring
from .parsed import at
from .program import Program

NO_KEYS = np.empty(0, np.uint64)


class Candidates(NamedTuple):
    plan: "Plan"
    frame: Frame
    #: The truth value of each path's condition, for each event.
    truth: Array
    #: What draws go by for each event; empty if all start from zero.
    keys: Array
    #: The cut flow, as `Scheme` describes it.
    flow: list[int]
    nanoseconds: int


class Plan(Binder):
    def __init__(self, program: Program, layout: Layout, shortcuts: bool = True) -> None:
        super().__init__(layout)
        self.program = program
        self.scorings: dict[str, Scoring] = {}
        for alias, model in program.models.items():
            with at(f'model "{alias}"'):
                self.scorings[alias] = Scoring(alias, model, program.bands[alias] if shortcuts else EXACT, layout)
        with at("time"):
            self.time = self._time(program.time) if program.time else None
        #: By the path's number: its condition, its rank, and the key of its cooldown.
        self.conditions: list[Node] = []
        self.ranks: dict[int, Node] = {}
        self.entities: dict[int, Node] = {}
        #: For each path that has a part in the cut flow, where that ends; else 0.
        self._flow_ends: list[int] = []
        for number, (name, trees) in enumerate(program.trees.items()):
            with at(f'path "{name}"'):
                self._add_path(number, trees, program.cuts[name])
        self.stored = {f"sieve_{name}": self.values(ast.Name(name)) for name in program.menu.store}
        with at("id"):
            self.ids = [Words.of_column(layout, name) for name in program.menu.id]
        weight = WEIGHT if WEIGHT in layout.positions else program.menu.weight
        with at("weight"):
            self.weight = NumberColumn(layout, weight, as_floats=True) if weight else None
        self._depth = NumberColumn(layout, DEPTH, as_floats=True) if DEPTH in layout.positions else None
        self._chained = self._depth is not None or MENU in layout.positions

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

    def _time(self, tree: ast.expr) -> Node:
        node = self.scalar(tree)
        return Shared(as_time(tree, node) if node.kind is Kind.TEXT else node)

    def seconds(self, frame: Frame, rows: Array) -> Array:
        """The time of some events. A plain number counts seconds."""
        time = self.time or Literal(0)
        return np.asarray(time.evaluate(frame, rows).data / (1e9 if time.is_time else 1))

    def _add_path(self, number: int, trees: dict[str, ast.expr], cuts: list[ast.expr]) -> None:
        """What a later stage needs is part of the condition, so that an event without it is unknown."""
        parts = list(map(self.condition, cuts))
        self._flow_ends.append(max(self._flow_ends, default=0) + len(cuts) - 1 if len(cuts) > 1 else 0)
        if rank := trees.get("rank"):
            self.ranks[number] = Shared(self.number(rank))
            parts.append(Known(self.ranks[number], "its rank is infinite"))
        if key := trees.get("key"):
            is_column = isinstance(key, ast.Name) and key.id not in self.program.definitions
            words = Words.of_column(self.layout, column_name(key)) if is_column else Words(self.scalar(key))  # type: ignore[arg-type]
            self.entities[number] = Shared(words)
            parts.append(Known(self.entities[number], ""))
        if self.time and self.program.rules[number].timed:
            parts.append(Known(self.time, "its time is infinite"))
        self.conditions.append(Junction(parts, every=True) if len(parts) > 1 else parts[0])

    def evaluate(self, batch: Batch) -> Candidates:
        start, frame = perf_counter_ns(), Frame(batch)
        flow: list[int] = []
        truth = np.empty((len(self.conditions), batch.rows), np.uint8)
        for number, condition in enumerate(self.conditions):
            if end := self._flow_ends[number]:
                truth[number] = condition.evaluate(frame, None, flow).data  # type: ignore[call-arg]
                flow[end:] = [0] * (end - len(flow))  # It stops once no row is open, and a rank adds steps of its own.
            else:
                truth[number] = condition.evaluate(frame, None).data
        keys = self._keys(frame, truth) if self.program.draws else NO_KEYS
        return Candidates(self, frame, truth, keys, flow, perf_counter_ns() - start)

    def _keys(self, frame: Frame, truth: Array) -> Array:
        """Hash each event's ids and the number of triggers it has passed. Without an id, a path cannot draw."""
        if not self.ids and not self._chained:
            return NO_KEYS
        keys = np.zeros(frame.batch.rows, np.uint64)
        if self._chained:
            depth = np.nan_to_num(self._depth.evaluate(frame, None).data, nan=1) if self._depth else np.ones(len(keys))
            absorb(keys, depth.view(np.uint64))
        for column in self.ids:
            words, missing, _, _ = column.evaluate(frame, None)
            absorb(keys, words)
            if missing is not None and missing.any():
                truth[self.program.drawing[:, None] & missing & (truth == TRUE)] = UNKNOWN
        return keys


def check(program: Program) -> None:
    """Refuse whatever would be wrong with any events, by binding to columns that fit everywhere."""
    hints = program.text_hints
    Plan(program, layout_of(pa.schema([(name, hints.declared.get(name, pa.null())) for name in sorted(hints.needed)])))
