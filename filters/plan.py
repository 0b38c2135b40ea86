"""Evaluate: a program bound to one layout, and what it makes of a batch. Pure, so it runs on any thread."""

import ast
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..events.batch import Batch
from ..events.errors import Invalid, no_such
from ..events.expressions.binding import bind, bind_condition, column
from ..events.expressions.nodes import TRUE, UNKNOWN, Frame, Kind, Literal, Node, NumberColumn, Shared
from ..events.jit import Array
from ..events.layout import Layout, layout_of
from .keys import IdColumn, absorb
from .legend import DEPTH, MENU, WEIGHT
from .outputs import Output, Scoring
from .program import Program, at

NO_KEYS = np.empty(0, np.uint64)


class Candidates(NamedTuple):
    plan: "Plan"
    frame: Frame
    #: The truth value of each path's condition, for each event.
    truth: Array
    #: What prescales draw on for each event; empty if all start from zero.
    keys: Array


class Plan:
    def __init__(self, program: Program, layout: Layout) -> None:
        self.program, self._layout = program, layout
        self._nodes: dict[tuple[bool, str], Node] = {}
        self.scorings: dict[str, Scoring] = {}
        for alias, model in program.models.items():
            with at(f'model "{alias}"'):
                self.scorings[alias] = Scoring(alias, model, program.bands[alias], layout)
        self.conditions: list[Node] = []
        for name, tree in program.conditions.items():
            with at(f'path "{name}"'):
                self.conditions.append(bind_condition(tree, self._resolve))
        with at("id"):
            self.ids = [IdColumn(layout, name) for name in program.menu.id]
        weight = WEIGHT if WEIGHT in layout.positions else program.menu.weight
        with at("weight"):
            self.weight = NumberColumn(layout, weight, Kind.FLOAT) if weight else None
        self._depth = NumberColumn(layout, DEPTH, Kind.FLOAT) if DEPTH in layout.positions else None
        self._chained = self._depth is not None or MENU in layout.positions

    def _resolve(self, node: ast.Name | ast.Attribute) -> Node:
        if isinstance(node, ast.Attribute):
            return Output(self.scorings[ast.unparse(node.value)], node.attr)
        defined, name = key = self.program.is_definition(node), node.id
        if key not in self._nodes:
            if defined:
                with at(f'definition "{name}"'):
                    bound = bind(self.program.definitions[name], self._resolve)
                computed = bound.kind in (Kind.FLOAT, Kind.TRUTH) and not isinstance(bound, Literal | NumberColumn)
                self._nodes[key] = Shared(bound) if computed else bound
            elif name in self._layout.positions:
                self._nodes[key] = column(self._layout, name)
            else:
                raise Invalid(no_such("column", name, [*self._layout.names, *self.program.definitions]))
        return self._nodes[key]

    def evaluate(self, batch: Batch) -> Candidates:
        frame = Frame(batch)
        truth = np.empty((len(self.conditions), batch.rows), np.uint8)
        for number, condition in enumerate(self.conditions):
            truth[number] = condition.evaluate(frame, None).data
        return Candidates(self, frame, truth, self._keys(frame, truth) if self.program.prescaled else NO_KEYS)

    def _keys(self, frame: Frame, truth: Array) -> Array:
        """Hash each event's ids and the number of triggers it has passed. Without an id, a prescale cannot decide."""
        if not self.ids and not self._chained:
            return NO_KEYS
        keys = np.zeros(frame.batch.rows, np.uint64)
        if self._chained:
            depth = np.nan_to_num(self._depth.evaluate(frame, None).data, nan=1) if self._depth else np.ones(len(keys))
            absorb(keys, depth.view(np.uint64))
        for id_column in self.ids:
            words, missing = id_column.words(frame)
            absorb(keys, words)
            if missing is not None and missing.any():
                truth[(self.program.rules[:, :1] > 1) & missing & (truth == TRUE)] = UNKNOWN
        return keys


def check(program: Program) -> None:
    """Refuse whatever would be wrong with any events, by binding to columns that fit everywhere."""
    hints = program.text_hints
    Plan(program, layout_of(pa.schema([(name, hints.declared.get(name, pa.null())) for name in sorted(hints.needed)])))
