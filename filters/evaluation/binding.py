"""A menu's paths, ids, time and weight as values of the graph."""

import ast
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from ...events.expressions import times
from ...events.expressions.binding import Binder
from ...events.expressions.collections import Collection, shared
from ...events.expressions.columns import Columns
from ...events.expressions.compiler import graph
from ...events.expressions.compiler.graph import INT, Node
from ...events.expressions.functions import value_of
from ...events.expressions.logic import is_known
from ...events.expressions.syntax import column_name, quoted
from ...events.expressions.values import Item, Kind, Value, as_float, derived
from ..accounting.kept_columns import DEEPEST, DEPTH, WEIGHT, is_chained
from ..stages.rule import inputs_of
from .ids import as_word, id_word, key_of
from .outputs import Scoring
from .parsed import at
from .program import Program


class BoundPath(NamedTuple):
    #: Its cuts, and then that whatever its stages need is known, so that an event without it is undecided.
    terms: list[Value]
    inputs: dict[str, Value]


class MenuBinder(Binder):
    def __init__(self, columns: Columns, program: Program, scorings: Mapping[str, Scoring]) -> None:
        super().__init__(columns)
        self._program = program
        self._scorings = scorings

    def resolve(self, name: ast.Name) -> Item:
        if name.id in self._scorings:
            return self._scorings[name.id].record(self.columns)
        if name.id not in self._program.definitions:
            return super().resolve(name)
        with at(f'definition "{name.id}"'):
            item = self.bind(self._program.definitions[name.id])
            return shared(item) if isinstance(item, Collection) else item

    def known_names(self) -> list[str]:
        return [*super().known_names(), *self._program.definitions, *self._scorings]

    @cached_property
    def seconds(self) -> Value | None:
        if not (tree := self._program.time):
            return None
        with at("time"):
            value = self.scalar(tree)
            value = times.as_time(self.where(tree), value) if value.kind is Kind.TEXT else value
            number = as_float(self.where(tree), value)
        return derived(Kind.FLOAT, number.data / 1e9, number.extra, [number]) if value.is_time else number

    @cached_property
    def weight(self) -> Value | None:
        name = WEIGHT if WEIGHT in self.columns else self._program.menu.weight
        with at("weight"):
            return self.number(quoted(name)) if name else None

    @cached_property
    def ids(self) -> list[Value]:
        with at("id"):
            return [id_word(self.columns, name) for name in self._program.menu.id]

    @cached_property
    def key(self) -> Node | None:
        """A hash of the number of triggers that an event has passed, and of its ids."""
        words = [word.data for word in self.ids]
        if is_chained(self.columns.layout):
            stated = self.number(quoted(DEPTH)).data if DEPTH in self.columns else graph.NAN
            depth = graph.select(graph.is_nan(stated), 1.0, graph.minimum(graph.maximum(stated, 0.0), DEEPEST))
            words.insert(0, graph.bits_as(depth, INT))
        return key_of(words) if words else None

    def path(self, number: int) -> BoundPath:
        rule = self._program.rules[number]
        trees = self._program.trees[rule.name]
        seconds, weight, ids = self.seconds, self.weight, self.ids
        with at(f'path "{rule.name}"'):
            terms = list(map(self.condition, self._program.cuts[rule.name]))
            inputs = {role: self._input(trees[role], wanted.sort) for role, wanted in inputs_of(rule.path).items()}
        terms += [is_known(value, f"its {role} is infinite") for role, value in inputs.items()]
        if seconds and rule.timed:
            terms.append(is_known(seconds, "its time is infinite"))
        if weight:
            terms.append(is_known(weight, "its weight is infinite"))
        terms += [is_known(word, "") for word in ids if rule.draws]
        return BoundPath(terms, inputs)

    def _input(self, tree: ast.expr, sort: str) -> Value:
        if sort == "number":
            return self.number(tree)
        if isinstance(tree, ast.Name) and tree.id not in self._program.definitions:
            return id_word(self.columns, column_name(tree))
        return as_word(self.scalar(tree))

    def stored(self) -> list[Value | Collection]:
        items = [self.bind(ast.Name(name)) for name in self._program.menu.store]
        for name, item in zip(self._program.menu.store, items, strict=True):
            with at("store"):
                value_of(f'"{name}"', item.example.item if isinstance(item, Collection) else item)
        return items
