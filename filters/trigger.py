"""The trigger, as Python programs and every other interface use it."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..events.arrow.batch import Batch
from ..events.errors import Invalid, no_such
from ..events.formats import sources
from ..events.formats.dialect import Dialect
from ..models.model import Model, load_model
from .evaluation.plan import Plans, check
from .evaluation.program import Program
from .evaluation.sample import Sample
from .menu.loading import MenuSource, load_menu
from .result import Result
from .runner import Run, Runner, groups_of
from .stages.clock import Clock
from .stages.state import MemoryKeeper
from .studies.backtest import backtest
from .studies.explain import explain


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
        self.runner = Runner(self.program)
        #: Those that explanations use.
        self.exact_plans = Plans(self.program, shortcuts=False)
        self._keeper = MemoryKeeper()
        self._turn = threading.Lock() if self.program.stateful else contextlib.nullcontext()

    @classmethod
    def sampling(cls, menu: MenuSource, models: Mapping[str, Model]) -> "Trigger":
        """One that keeps a `sample` of what its models could see. Someone must close that sample's periods."""
        trigger = cls(menu, models)
        if trigger.program.models:
            trigger.runner.sample = Sample(trigger.program)
        return trigger

    @property
    def sample(self) -> Sample | None:
        return self.runner.sample

    def run(self, events: sources.Source, *, input_rate: float | None = None, now: float | None = None) -> Result:
        """Judge a table, or files. Successive calls continue one stream; one that fails leaves no trace.

        For a menu without `time`, events arrive at `input_rate` a second, or else at `now`, by default the present.
        """
        if now is None:
            self._check_clock(events, input_rate)
        return self._judge(sources.batches(events, self.program.text_hints), checked_rate(input_rate), now)

    def stream(
        self, events: sources.Source, progress: sources.Progress | None = None, *, input_rate: float | None = None
    ) -> Iterator[Result]:
        """Like `run`, with a result for every few batches, so that memory stays bounded."""
        self._check_clock(events, checked_rate(input_rate))
        batches = sources.batches(events, self.program.text_hints, progress)
        for group in groups_of(part for batch in batches for part in batch.slices()):
            yield self._judge(group, input_rate, None)

    def _judge(self, batches: Iterable[Batch], input_rate: float | None, now: float | None) -> Result:
        run = Run(self.runner)
        with self._turn:
            result = run.admit(self._keeper, Clock(time.time() if now is None else now, input_rate), batches)
            run.settle()
        return result

    def _check_clock(self, events: sources.Source, input_rate: float | None) -> None:
        """Refuse to judge a file by the time that it takes to read."""
        if self.program.needs_clock and not input_rate and sources.has_files(events):
            raise Invalid(
                "this menu's budgets or cooldowns need to know when events happened; "
                "give it a `time`, or state the input rate"
            )

    @property
    def thresholds(self) -> dict[str, float | None]:
        """For each path with a `rank`, the rank that an event now needs; None while it keeps all."""
        return self.program.thresholds(self._keeper.state)

    def explain(self, events: sources.Source, row: int = 0) -> dict[str, Any]:
        """For one event: each condition's value, where each path stops it, and what lies behind each score."""
        event = sources.one_event(sources.batches(events, self.program.text_hints), row)
        with self._turn:
            return explain(self.exact_plans, event, self._keeper.state, Clock(time.time()))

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
    model = models.get(name, models.get(name.partition("@")[0]))
    if model is None:
        raise Invalid(f"menu: {no_such('model', name, models)}" + ("" if models else "; none was given"))
    return model if isinstance(model, Model) else load_model(model)
