"""The trigger, which every front door calls."""

import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from ..events.arrow.batch import SLICE_ROWS, Batch
from ..events.arrow.layout import Layout
from ..events.errors import Invalid, no_such
from ..events.formats import sources
from ..events.formats.dialect import Dialect
from ..events.kernels.threads import spread, thread_count
from ..models.model import Model, load_model
from .accounting.counts import ADMIT_NS, EVICTED, PER_PATH, TOTALS
from .accounting.sample import Sample
from .admit import admit
from .menu.plan import Candidates, Plan, check
from .menu.program import Program
from .menu.schema import MenuSource, load_menu
from .outcome import Outcome, collect, nothing
from .result import Result
from .stages.cooldown import Cooldown
from .stages.state import START, Changes, Clock, State
from .studies.backtest import backtest
from .studies.explain import explain

#: A batch that is decided, or one that waits for its turn at the trigger's state.
Judged = Outcome | Candidates
#: The least work, in nanoseconds, that is worth sharing among threads.
_SHARED = 1_000_000
_NO_CLOCK = Clock(0)


class Trigger:
    """Decides which events to keep.

    `menu` is a mapping, YAML text or the path of a file. `models` holds a model, or the path of its file, for each
    name that the menu uses. `delimiter`, `decimal` and `header` describe text files. Threads may share a trigger.
    """

    def __init__(
        self, menu: MenuSource, models: Mapping[str, Model | str | os.PathLike[str]] | None = None, **dialect: Any
    ) -> None:
        self.menu = load_menu(menu)
        found = {alias: _find(name, models or {}) for alias, name in self.menu.models.items()}
        self.program = Program(self.menu, found, Dialect.of(**dialect) if dialect else None)
        check(self.program)
        self.plan: Callable[[Layout], Plan] = lru_cache(maxsize=32)(partial(Plan, self.program))
        self._state, self._lock = START, threading.Lock()
        self.sample: Sample | None = None

    @classmethod
    def sampling(cls, menu: MenuSource, models: Mapping[str, Model]) -> "Trigger":
        """One that keeps a sample of what its models could see. Someone must close that sample's periods."""
        trigger = cls(menu, models)
        trigger.sample = Sample(trigger.program) if trigger.program.models else None
        return trigger

    def run(self, events: sources.Source, *, input_rate: float | None = None, now: float | None = None) -> Result:
        """Judge a table, or files. Successive calls continue one stream; one that fails leaves no trace.

        For a menu without `time`, events arrive at `input_rate` a second, or else at `now`, by default the present.
        """
        clock, outcomes = self._clock(events, input_rate, now), []
        groups = self._groups(sources.batches(events, self.program.text_hints))
        if not self.program.stateful:
            return Result(
                self.program.legend, [o for group in groups for o in self.admit(self.evaluate(group), START, clock)[0]]
            )
        if self.program.needs_clock and not input_rate:  # They all arrive at once.
            groups = iter([[batch for group in groups for batch in group]])
        with self._lock:
            state = self._state
            for group in groups:
                more, state = self.admit(self.evaluate(group), state, clock)
                outcomes += more
            self._state, _ = self.settle(outcomes, state)
        return Result(self.program.legend, outcomes)

    def stream(
        self, events: sources.Source, progress: sources.Progress | None = None, *, input_rate: float | None = None
    ) -> Iterator[Result]:
        """Like `run`, with a result for every few batches, so that memory stays bounded."""
        self._clock(events, input_rate, None)
        for group in self._groups(sources.batches(events, self.program.text_hints, progress)):
            judged = self.evaluate(group)
            with self._lock:
                outcomes, state = self.admit(judged, self._state, Clock(time.time(), input_rate))
                self._state, _ = self.settle(outcomes, state)
            yield Result(self.program.legend, outcomes)

    def _clock(self, events: sources.Source, input_rate: float | None, now: float | None) -> Clock:
        if self.program.needs_clock and now is None and sources.has_files(events):
            self.program.check_clock(input_rate)
        return Clock(time.time() if now is None else now, checked_rate(input_rate))

    @property
    def thresholds(self) -> dict[str, float | None]:
        """For each path with a `rank`, the rank that an event now needs; None while it keeps all."""
        return self.thresholds_in(self._state)

    def thresholds_in(self, state: State) -> dict[str, float | None]:
        budgets = {rule.name: state.budgets.get(rule.budget_key) for rule in self.program.rules if rule.keep}
        return {name: b.threshold if b and math.isfinite(b.threshold) else None for name, b in budgets.items()}

    def explain(self, events: sources.Source, row: int = 0) -> dict[str, Any]:
        """For one event: each condition's value, where each path stops it, and what lies behind each score."""
        event = sources.one_event(sources.batches(events, self.program.text_hints), row)
        with self._lock:
            return explain(self.program, event, self._state, Clock(time.time()))

    def backtest(
        self,
        events: sources.Source,
        *,
        input_rate: float | None = None,
        against: "Trigger | None" = None,
        path: str | None = None,
        progress: sources.Progress | None = None,
    ) -> dict[str, Any]:
        """Predict each path's rate from a sample, and what is gained and lost `against` another trigger.

        If the sample holds kept events, `path` names the zero-bias path to take them, and their weights, from.
        """
        hints = self.program.text_hints | against.program.text_hints if against else self.program.text_hints
        sample = sources.batches(events, hints, progress)
        return backtest(self.program, sample, checked_rate(input_rate), against.program if against else None, path)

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
        plan = self.plan(batch.layout)
        if not batch.rows:
            return nothing(plan)
        candidates = plan.evaluate(batch)
        if self.sample:
            self.sample.offer(plan, batch)
        return candidates if self.program.stateful else _decide(candidates, START, _NO_CLOCK)[0]

    @staticmethod
    def admit(judged: list[Judged], state: State, clock: Clock) -> tuple[list[Outcome], State]:
        """Finish what `evaluate` began. Calls that share a state must take turns."""
        outcomes, left = [], 0
        if len(judged) > 1 and not clock.input_rate:
            left = sum(item.truth.shape[1] for item in judged if isinstance(item, Candidates) and not item.plan.time)
        for item in judged:
            if isinstance(item, Candidates):
                if left:
                    clock, left = clock._replace(share=item.truth.shape[1] / left), left - item.truth.shape[1]
                item, state = _decide(item, state, clock)
            outcomes.append(item)
        return outcomes, state

    def settle(self, outcomes: list[Outcome], state: State) -> tuple[State, Changes]:
        """Make final the state that `admit` gave, once nothing else can fail. It drops what the menu no longer uses."""
        if not (state.budgets or state.cooldowns):
            return state, {}
        changes: Changes = dict.fromkeys(state.cooldowns)
        cooldowns, counted = {}, [outcome.counts for outcome in outcomes if outcome.counts is not None]
        for number, rule in self.program.staged:
            if (once := rule.path.once_per) and (cooldown := state.cooldowns.get(rule.cooldown_key)):
                changes[rule.cooldown_key], evicted = cooldown.settle(once.seconds, once.capacity)
                cooldowns[rule.cooldown_key] = Cooldown(cooldown.table)
                for counts in counted[:1]:
                    counts[TOTALS + PER_PATH * number + EVICTED] += evicted
        wanted = {key for _, rule in self.program.staged for key in (rule.budget_key, rule.cap_key)}
        budgets = {key: budget for key, budget in state.budgets.items() if key in wanted}
        return state._replace(budgets=budgets, cooldowns=cooldowns), changes


def _decide(candidates: Candidates, state: State, clock: Clock) -> tuple[Outcome, State]:
    start = time.perf_counter_ns()
    decisions, state = admit(candidates, state, clock)
    outcome = collect(decisions)
    decisions.counts[ADMIT_NS] = time.perf_counter_ns() - start
    return outcome, state


def checked_rate(rate: float | None) -> float | None:
    if rate is not None and not 1e-9 < rate < math.inf:
        raise Invalid(f"the input rate is {rate}; it must be a positive number of events a second")
    return rate


def parsed_rate(text: bytes) -> float | None:
    """The value of a Sieve-Input-Rate header."""
    try:
        return checked_rate(float(text))
    except ValueError:
        raise Invalid("Sieve-Input-Rate must be a positive number of events a second") from None


def _find(name: str, models: Mapping[str, Model | str | os.PathLike[str]]) -> Model:
    if (model := models.get(name, models.get(name.partition("@")[0]))) is None:
        raise Invalid(f"menu: {no_such('model', name, models)}" + ("" if models else "; none was given"))
    return model if isinstance(model, Model) else load_model(model)
