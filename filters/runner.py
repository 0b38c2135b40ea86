"""The one way in which batches go through a trigger: evaluate, admit, collect and settle.

A `Run` is all or nothing. Until it settles, it has changed no state.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from time import perf_counter_ns

from ..events.arrow.batch import Batch
from ..events.arrow.layout import Layout
from ..events.errors import SieveError
from ..events.expressions.compiled import TakesLong
from ..events.kernels.threads import spread, thread_count
from .accounting.counts import Counts
from .admit import admit
from .evaluation.candidates import Candidates
from .evaluation.plan import Plan, Plans
from .evaluation.program import Program
from .evaluation.sample import Sample
from .outcome import Outcome, collect
from .result import Result
from .stages.clock import Clock
from .stages.state import Keeper

#: The least work, in nanoseconds, that is worth sharing among threads.
_SHARED = 1_000_000

#: A batch that is decided, or one that waits for its turn at the state.
_Evaluated = Outcome | tuple[Plan, Candidates]


class Superseded(SieveError):
    """The state that a run began with has since been rolled back."""


class Runner:
    """What all runs of a menu share."""

    def __init__(self, program: Program, sample: Sample | None = None) -> None:
        self.program = program
        self.sample = sample
        self.plans = Plans(program)

    def cost(self, batch: Batch) -> float:
        """The most that a batch takes, roughly, in nanoseconds."""
        layout = batch.layout
        if layout.flat:
            return batch.rows * self.program.cost + 100 * len(layout.names)
        lists: float = batch.arrow.get_total_buffer_size() * len(self.program.rules) / 50
        return batch.rows * self.program.cost + 3000 * len(layout.names) + lists

    def prepare(self, layouts: Iterable[Layout]) -> None:
        """Compile for layouts that are likely to come. One that does not fit is refused when it does."""
        for layout in layouts:
            with contextlib.suppress(SieveError):
                self.plans.of(layout)


class Run:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        #: Whether `admit` and `settle` must take turns with other runs. If not, `evaluate` leaves no batch in use.
        self.stateful = runner.program.stateful
        self._evaluated: list[_Evaluated] = []

    def evaluate(self, batches: Iterable[Batch]) -> None:
        """Take batches as far as they go without the state, ahead of `admit`."""
        parts = self._slices(batches)
        self._evaluated += spread(self._evaluate, parts) if self._is_heavy(parts) else map(self._evaluate, parts)

    def evaluate_quickly(self, batch: Batch) -> bool:
        """Like `evaluate`, unless that would take long. Returns whether it is done."""
        try:
            if batch.rows > self.runner.plans.of(batch.layout, hurried=True).slice_rows:
                return False
            self._evaluated.append(self._evaluate(batch, hurried=True))
        except TakesLong:
            return False
        return True

    def admit(self, keeper: Keeper, clock: Clock, batches: Iterable[Batch] = ()) -> Result:
        """Decide the batches that have been evaluated, and then some more, of which it holds a few at a time."""
        self._keeper, self._epoch, self.state, self._clock = keeper, keeper.epoch, keeper.state, clock
        groups: Iterable[list[Batch]] = map(self._slices, groups_of(batches))
        #: With a clock that goes by arrival: the events still to be admitted, which share the time since the last.
        self._arriving = 0
        if self.runner.program.needs_clock and not clock.input_rate:
            groups = [self._slices(batches)]
            waiting = [each[1].batch for each in self._evaluated if not isinstance(each, Outcome)]
            self._arriving = sum([batch.rows for batch in (*waiting, *groups[0])])
        outcomes = [self._collect(self._admit(each)) for each in self._evaluated]
        self._evaluated = []
        for parts in groups:
            if self._is_heavy(parts):
                outcomes += self._side_by_side(parts)
            else:
                outcomes += [self._collect(self._admit(self._evaluate(part))) for part in parts]
        self.result = Result(self.runner.program.scheme, outcomes)
        return self.result

    def settle(self) -> None:
        """Hand the new state to the keeper, once nothing else can fail."""
        if not self.stateful:
            return
        keeper, state = self._keeper, self.state
        if keeper.epoch != self._epoch:
            raise Superseded("an earlier request could not be stored, so neither was this; retry it")
        stages, changes, undos = dict(state.stages), {}, []
        for number, rule in self.runner.program.stateful_rules:
            for stage in rule.stages:
                if stage.key and stages.get(stage.key) is not keeper.state.stages.get(stage.key):
                    # Taken out and put back, so that the states stand in the order of their last use.
                    stages[stage.key], changes[stage.key], undo, evicted = stage.settle(stages.pop(stage.key))
                    if undo:
                        undos.append(undo)
                    if evicted:
                        self.result.total.by_path("evicted")[number] += evicted
        keeper.advance(state._replace(stages=stages), changes, undos)

    def _slices(self, batches: Iterable[Batch]) -> list[Batch]:
        return [part for batch in batches for part in batch.slices(self.runner.plans.of(batch.layout).slice_rows)]

    def _is_heavy(self, parts: list[Batch]) -> bool:
        return len(parts) > 1 and sum(map(self.runner.cost, parts)) > _SHARED

    def _side_by_side(self, parts: list[Batch]) -> list[Outcome]:
        """Each thread takes a part all the way, while it is in that thread's cache. Only admission goes in order."""
        admitted = [threading.Event() for _ in parts]

        def work(number: int) -> Outcome:
            try:
                evaluated = self._evaluate(parts[number])
                if number and self.stateful:
                    admitted[number - 1].wait()
                self._admit(evaluated)
            finally:
                admitted[number].set()
            return self._collect(evaluated)

        return spread(work, range(len(parts)))

    def _evaluate(self, batch: Batch, hurried: bool = False) -> _Evaluated:
        plan = self.runner.plans.of(batch.layout)
        if not batch.rows:
            return Outcome(plan, Counts(plan.program.scheme))
        evaluated = plan, self.candidates(plan, batch, hurried)
        return evaluated if self.stateful else self._collect(evaluated)

    def _admit(self, evaluated: _Evaluated) -> _Evaluated:
        if not isinstance(evaluated, Outcome):
            began = perf_counter_ns()
            plan, candidates = evaluated
            clock = self._clock
            if self._arriving > candidates.batch.rows:
                clock = clock._replace(share=candidates.batch.rows / self._arriving)
                self._arriving -= candidates.batch.rows
            self.state = admit(plan.program, candidates, self.state, clock)
            candidates.counts.admit_ns = perf_counter_ns() - began
        return evaluated

    def _collect(self, evaluated: _Evaluated) -> Outcome:
        if isinstance(evaluated, Outcome):
            return evaluated
        began = perf_counter_ns()
        outcome = self.outcome(*evaluated)
        outcome.counts.admit_ns += perf_counter_ns() - began
        return outcome

    def candidates(self, plan: Plan, batch: Batch, hurried: bool) -> Candidates:
        """A replay extends this and `outcome`."""
        candidates = plan.evaluate(batch, hurried)
        if self.runner.sample:
            self.runner.sample.offer(batch, candidates.weights)
        return candidates

    def outcome(self, plan: Plan, candidates: Candidates) -> Outcome:
        return collect(plan, candidates)


def groups_of(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """As many batches at a time as keep the threads busy."""
    group = []
    for batch in batches:
        group.append(batch)
        if len(group) > 2 * (thread_count() - 1):
            yield group
            group = []
    if group:
        yield group
