"""The trigger, which every front door calls."""

import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..events import sources
from ..events.batch import SLICE_ROWS, Batch, joined
from ..events.errors import Invalid, no_such
from ..events.layout import Layout
from ..events.tables import table_of
from ..events.threads import spread, thread_count
from ..models.model import Model, load_model
from .admit import START, State, admit
from .counts import Counts
from .legend import Legend
from .menu import MenuSource, load_menu
from .outcome import Outcome, collect, nothing
from .plan import Candidates, Plan, check
from .program import Program

#: A batch that is decided, or one that waits for its turn at the trigger's state.
Judged = Outcome | Candidates
#: The least work, in nanoseconds, that is worth sharing among threads.
_SHARED = 1_000_000


class Result:
    """What a trigger made of some events."""

    def __init__(self, legend: Legend, outcomes: list[Outcome]) -> None:
        self.legend, self.outcomes = legend, outcomes

    @cached_property
    def kept(self) -> pa.Table:
        """The kept events, whole and in order, with the `sieve_` columns."""
        batches = []
        for layout, run in itertools.groupby(self._holding("kept"), lambda outcome: outcome.layout):
            outcomes = list(run)
            if len(outcomes) == 1:
                batches.append(outcomes[0].kept_events(self.legend))
                continue
            verdicts, start = np.concatenate([outcome.verdicts for outcome in outcomes]), 0
            for events in joined((outcome.kept.arrow for outcome in outcomes if outcome.kept), 1 << 13):
                batches.append(self.legend.annotate(layout, events, verdicts[start : (start := start + len(events))]))
        return table_of(batches)

    @cached_property
    def errors(self) -> pa.Table:
        """The events that some path could not decide, with `sieve_error`."""
        return table_of([outcome.error_events() for outcome in self._holding("errors")])

    def _holding(self, field: str) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if getattr(outcome, field)] or self.outcomes[:1]

    @cached_property
    def counts(self) -> dict[str, Any]:
        """Events seen, kept and in error, the reduction, and each path's own counts."""
        return self.add_to(Counts()).report() | {"menu": self.legend.menu}

    def add_to(self, counts: Counts) -> Counts:
        counts.add(self.legend.paths)
        for outcome in self.outcomes:
            counts.add(self.legend.paths, outcome.counts)
        return counts

    def __repr__(self) -> str:
        return "<eventsieve result: {seen:,} seen, {kept:,} kept, {errors:,} errors>".format_map(self.counts)


class Trigger:
    """Decides which events to keep.

    `menu` is a mapping, YAML text or the path of a file. `models` holds a model, or the path of its file, for each
    name that the menu uses. Threads may share a trigger.
    """

    def __init__(self, menu: MenuSource, models: Mapping[str, Model | str | os.PathLike[str]] | None = None) -> None:
        self.menu = load_menu(menu)
        self.program = Program(
            self.menu, {alias: _find(name, models or {}) for alias, name in self.menu.models.items()}
        )
        check(self.program)
        self._plan: Callable[[Layout], Plan] = lru_cache(maxsize=32)(partial(Plan, self.program))
        self._state, self._lock = START, threading.Lock()

    def run(self, events: sources.Source) -> Result:
        """Judge a table, or files. Successive calls continue one stream; one that fails leaves no trace."""
        groups = self._groups(sources.batches(events, self.program.text_hints))
        if not self.program.stateful:
            return Result(self.program.legend, self._judge_all(groups, START)[0])
        with self._lock:
            outcomes, self._state = self._judge_all(groups, self._state)
        return Result(self.program.legend, outcomes)

    def stream(self, events: sources.Source, progress: sources.Progress | None = None) -> Iterator[Result]:
        """Like `run`, with a result for every few batches, so that memory stays bounded."""
        for group in self._groups(sources.batches(events, self.program.text_hints, progress)):
            judged = self.evaluate(group)
            with self._lock:
                outcomes, self._state = self.admit(judged, self._state)
            yield Result(self.program.legend, outcomes)

    def _judge_all(self, groups: Iterable[list[Batch]], state: State) -> tuple[list[Outcome], State]:
        outcomes: list[Outcome] = []
        for group in groups:
            more, state = self.admit(self.evaluate(group), state)
            outcomes += more
        return outcomes, state

    @staticmethod
    def _groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
        slices = (part for batch in batches for part in batch.slices())
        while group := list(itertools.islice(slices, 2 * thread_count() - 1)):
            yield group

    def cost(self, batch: Batch) -> float:
        """The most that a batch takes, roughly, in nanoseconds."""
        return batch.rows * self.program.cost + len(batch.layout.names) * (100 if batch.layout.flat else 3000)

    def evaluate(self, batches: list[Batch]) -> list[Judged]:
        """Take batches as far as they go without the trigger's state. An `Outcome` no longer refers to its batch."""
        if len(batches) == 1 and batches[0].rows <= SLICE_ROWS:
            return [self._evaluate(batches[0])]
        parts = [part for batch in batches for part in batch.slices()]
        if len(parts) > 1 and sum(map(self.cost, parts)) > _SHARED:
            return spread(self._evaluate, parts)
        return list(map(self._evaluate, parts))

    def _evaluate(self, batch: Batch) -> Judged:
        plan = self._plan(batch.layout)
        if not batch.rows:
            return nothing(batch.layout)
        candidates = plan.evaluate(batch)
        return candidates if self.program.stateful else collect(admit(candidates, START)[0])

    @staticmethod
    def admit(judged: list[Judged], state: State) -> tuple[list[Outcome], State]:
        """Finish what `evaluate` began. Calls that share a state must take turns."""
        outcomes = []
        for item in judged:
            if isinstance(item, Candidates):
                decisions, state = admit(item, state)
                item = collect(decisions)
            outcomes.append(item)
        return outcomes, state


def _find(name: str, models: Mapping[str, Model | str | os.PathLike[str]]) -> Model:
    if (model := models.get(name, models.get(name.partition("@")[0]))) is None:
        raise Invalid(f"menu: {no_such('model', name, models)}" + ("" if models else "; none was given"))
    return model if isinstance(model, Model) else load_model(model)
