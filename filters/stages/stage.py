"""The interface of a stage: something that thins the events which have passed a path's condition."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

from ...events.kernels.jit import Array
from ..menu.schema import Path
from .clock import Clock, Times
from .draws import Draws

#: A stage's state as the stores hold it: values that can be written as JSON, under 64-bit keys without a sign.
Entries = dict[int, Any]


class Input(NamedTuple):
    """An expression that a stage needs for each event. Without its value, the path is unknown."""

    text: str
    #: A finite float64; or 64 bits that are equal for equal values of any type.
    sort: Literal["number", "word"]


@dataclass(slots=True)
class Selection:
    """One path's events in a batch, on their way through its stages."""

    #: Bitmaps of the events that still have a chance, and of those among them that have won every draw so far.
    open: Array
    won: Array
    #: Each open event's chance, but for the prescale. It has no values until a stage sets `weighted`.
    chances: Array
    inputs: Mapping[str, Array]
    times: Times
    draws: Draws
    clock: Clock
    weighted: bool = False
    prescale: int = 1
    suppressed: int = 0


class Forecast(NamedTuple):
    """One path's events in a backtest."""

    #: Each event's chance so far, which a stage changes in place.
    chances: Array
    weights: Array
    inputs: Mapping[str, Array]
    #: Gives the weight in the sample that so many events a second stand for.
    allowance: Callable[[float], float]


class Settlement(NamedTuple):
    """A stage's state, made final."""

    state: Any
    #: The entries that changed; None for one that is gone.
    entries: Entries
    #: Takes back what was changed in place, if the commit fails.
    undo: Callable[[], None] | None = None
    evicted: int = 0


class Stage:
    """A subclass is listed in `rule.STAGES`. Nothing else knows it by name."""

    #: Its key in a path.
    name: ClassVar[str]
    #: Whether it draws random numbers.
    draws: ClassVar[bool] = False
    #: The most that it costs an event, roughly, in nanoseconds.
    cost: ClassVar[int] = 2
    #: Whether it needs the events' times.
    timed = False
    #: The name of its state, if it has any. A state carries over to any menu with a stage of the same key.
    key: str | None = None
    #: The events a second that it holds its path to, if any.
    budget_hz: float | None = None

    @classmethod
    def of(cls, name: str, path: Path, meaning: str) -> Self | None:
        """The stage that a path asks for, if any. `meaning` changes whenever its condition or inputs do."""
        raise NotImplementedError

    @classmethod
    def inputs(cls, path: Path) -> dict[str, Input]:
        return {}

    def describe(self) -> str:
        """Its step of the cut flow, in words."""
        raise NotImplementedError

    def apply(self, selection: Selection, state: Any) -> Any:
        """Thin a selection, and return the next state. `state` is None at first, and must stay usable as it is."""
        raise NotImplementedError

    def predict(self, forecast: Forecast) -> dict[str, Any]:
        """Multiply in its chances once it has settled. Returns what a backtest reports of it."""
        raise NotImplementedError

    def explain(self, state: Any) -> dict[str, Any]:
        """What explanations and rates show of a state, which may be None."""
        return {}

    def settle(self, state: Any) -> Settlement:
        raise NotImplementedError

    def restore(self, entries: Entries) -> Any:
        """The state that all of its settlements add up to."""
        raise NotImplementedError
