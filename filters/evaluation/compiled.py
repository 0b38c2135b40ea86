"""A menu as machine code, for every layout in which the columns that it reads have the same types."""

import ast
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.arrow.layout import Layout
from ...events.expressions.collections import Collection
from ...events.expressions.columns import Columns
from ...events.expressions.compiled import Compiled
from ...events.expressions.compiler.driver import SURE
from ...events.expressions.compiler.graph import NAN, TRUE, Node
from ...events.expressions.compiler.program import Request
from ...events.expressions.compiler.steps import MOST_LISTED, MOST_PASSES
from ...events.expressions.logic import both
from ...events.expressions.results import Results
from ...events.expressions.values import Kind, Value
from ...events.kernels.bitmaps import contains
from ...events.kernels.jit import Array
from ...models.scorer import EXACT
from .binding import MenuBinder
from .outputs import Scoring
from .program import Program

# The columns of a table with a row for each term of each path. BITMAPS is `HOLDS` for a term that always does.
PATH, BITMAPS, IN_FLOW = range(3)
HOLDS = -1
_PAST_A_LIMIT = (
    f"its lists are too long: an event may take {MOST_PASSES:,} steps through pairs, "
    f"and have {MOST_LISTED:,} elements in a list that is sorted, indexed or combined"
)


class Places(NamedTuple):
    """Where things are in a frame."""

    terms: Array
    #: By the number of each path with a state: the column and the type of each input.
    inputs: dict[int, dict[str, tuple[int, type]]]
    seconds: int | None
    weights: int | None
    keys: int | None


class CompiledMenu:
    def __init__(self, program: Program, layout: Layout, shortcuts: bool) -> None:
        """Without `shortcuts`, every score is exact."""
        self._program = program
        self._layout = layout
        self.scorings = {
            alias: Scoring(alias, model, program.bands[alias] if shortcuts else EXACT)
            for alias, model in program.models.items()
        }
        self._binder = partial(MenuBinder, program=program, scorings=self.scorings)
        self.paths = Compiled(layout, self._request_paths)
        self.stored = Results(layout, lambda columns: self._binder(columns).stored()) if program.menu.store else None
        #: For the paths that have left an event undecided.
        self.explainers: dict[int, Compiled[tuple[int, int]]] = {}
        self._results = lru_cache(maxsize=2048)(self._results_of)

    def _request_paths(self, columns: Columns, request: Request) -> Places:
        binder = self._binder(columns)
        terms, keys = [], None
        inputs: dict[int, dict[str, tuple[int, type]]] = {}
        for number, rule in enumerate(self._program.rules):
            path = binder.path(number)
            given: list[Node] = []
            for place, term in enumerate(path.terms, 1):
                bitmaps = HOLDS if term.data is TRUE else request.condition(term.extra, term.data, given)
                terms.append((number, bitmaps, place < len(self._program.cuts[rule.name])))
                given.append(term.extra)
            if rule.stateful:
                inputs[number] = {
                    role: (request.column(value.data, given), float if value.kind is Kind.FLOAT else np.uint64)
                    for role, value in path.inputs.items()
                }
            if rule.draws and binder.key:
                keys = request.column(binder.key, given)
        seconds, weights = (request.column(value.data) if value else None for value in (binder.seconds, binder.weight))
        return Places(np.array(terms, np.int64).reshape(-1, 3), inputs, seconds, weights, keys)

    def causes(self, number: int, events: Batch) -> Array:
        """Why a path cannot decide some events, in words."""
        if number not in self.explainers:
            self.explainers[number] = Compiled(self._layout, partial(self._request_cause, number), trusting=False)
        version, frame, _ = self.explainers[number].run(events)
        condition, column = version.places
        faults = frame.columns[column, : events.rows]
        within = np.arange(events.rows)
        within = within[~contains(frame.bitmaps[condition, SURE], within)]
        if frame.limited is not None:
            within = within[~contains(frame.limited, within)]
        causes = np.full(events.rows, _PAST_A_LIMIT, object)
        for fault in np.unique(faults[within]).tolist():
            rows = within[faults[within] == fault]
            reason = version.faults[fault].reason
            causes[rows] = reason(events, rows) if callable(reason) else reason or "it has no value"
        return causes

    def _request_cause(self, number: int, columns: Columns, request: Request) -> tuple[int, int]:
        """Whether the path decides an event, and the cause if not."""
        condition = both(*self._binder(columns).path(number).terms)
        return request.condition(TRUE, ~condition.unknown), request.column(condition.cause)

    def compute(self, trees: Sequence[ast.expr], events: Batch) -> list[pa.Array]:
        """The values of expressions, with null for whatever is unknown or absent, or has fields."""
        return self._results(tuple(trees)).of(events)

    def _results_of(self, trees: Sequence[ast.expr]) -> Results:
        def bind(columns: Columns) -> list[Value | Collection]:
            items = map(self._binder(columns).bind, trees)
            return [item if _has_values(item) else Value(Kind.NULL, NAN) for item in items]

        return Results(self._layout, bind)

    def is_constant(self, tree: ast.expr) -> bool:
        return getattr(self._idle_binder.bind(tree), "literal", None) is not None

    @cached_property
    def _idle_binder(self) -> MenuBinder:
        return self._binder(Columns(self._layout))


def _has_values(item: object) -> bool:
    return isinstance(item.example.item if isinstance(item, Collection) else item, Value)
