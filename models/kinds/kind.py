"""What a kind of model declares in order to be trained, and the options that several kinds share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from ...events.errors import Invalid, TooLarge
from ...events.kernels.jit import Array
from ..features import Features
from ..polynomial import MAX_DEGREE
from ..scorer import Scorer

#: The most numbers that an estimator is handed at once.
MAX_CELLS = 500_000_000
Measure = Literal["log loss", "1 - ROC AUC", "squared error", "-log density"]


class Option(NamedTuple):
    """A training option. The query string, the command line and Python all take it by this name."""

    name: str
    type: Any
    help: str
    #: The value used when it is neither given nor searched.
    default: Any = None
    #: The values that a search tries in turn, until one is no better than the last. Without any, it is not searched.
    grid: tuple[Any, ...] = ()


SCALE = Option(
    "scale",
    Literal["standard", "quantile", "none"],
    "How numbers are scaled: standard, quantile or none.",
    "standard",
    ("standard", "quantile"),
)
#: For the kinds that need no label, because ranks would hide how far out an event is.
FIXED_SCALE = SCALE._replace(grid=())
DEGREE = Option(
    "degree", Annotated[int, Field(ge=1, le=MAX_DEGREE)], "The polynomial's degree.", 1, (*range(1, MAX_DEGREE + 1),)
)
C = Option("C", Annotated[float, Field(gt=0)], "The inverse of the L2 penalty.", 1.0)
K = Option("k", Annotated[int, Field(ge=1, le=1024)], "The number of neighbours or clusters.", 15)
COMPONENTS = Option("components", Annotated[int, Field(ge=1, le=1000)], "The number of axes to project onto.")


@dataclass(frozen=True)
class TrainingSet:
    """The events of one fit. Gaps, categories and the shared options `scale` and `degree` are already dealt with."""

    features: Features
    #: Their places in the dataset, and what gives the features of some places as a block.
    rows: Array
    load: Callable[[Array], Array]
    #: The features' mean, if it is known already.
    mean: Array | None
    #: For each event: its class by number, or in a regression its target; and its weight.
    labels: Array
    weights: Array
    classes: int
    seed: int
    #: A similar model, for an iterative fit to start from.
    start: Any = None
    #: Whether the fit only serves to compare options, so that it may stop early.
    rough: bool = False

    @property
    def sample_weight(self) -> Array | None:
        """The weights as scikit-learn takes them."""
        return self.weights if np.ptp(self.weights) else None

    def centred(self) -> Array:
        """A row for each event, as a scorer's `Features.centred` gives it."""
        if len(self.rows) * len(self.features.names) > MAX_CELLS:
            raise TooLarge(f"events times terms is above {MAX_CELLS:,}; use fewer events, features or a lower degree")
        return self.load(self.rows).T

    def scaled(self) -> tuple[Array, Array]:
        """A row for each event, less the mean and scaled; and that mean."""
        points = self.centred()
        mean = points.mean(0) if self.mean is None else self.mean
        points -= mean
        points *= self.features.scale
        return points, mean

    def resampled(self) -> tuple[Array, Array]:
        """Like `scaled`, for an estimator that takes no weights: each event comes as often as its weight says."""
        if len(self.rows) < 2:
            raise Invalid("there is only one event to train on")
        if self.sample_weight is None:
            return self.scaled()
        totals = self.weights.cumsum()
        places = totals.searchsorted((np.arange(len(totals)) + 0.5) * (totals[-1] / len(totals)))
        return replace(self, rows=self.rows[places]).scaled()


class Kind(Scorer):
    """A scorer that can be trained."""

    options: ClassVar[tuple[Option, ...]]
    #: What a search minimises along the grids of its options.
    measure: ClassVar[Measure] = "log loss"
    #: Whether `fit` makes use of `TrainingSet.start`. A large set is then fitted in two steps, from a sample first.
    iterative: ClassVar[bool] = False
    #: What to try when a fit does not converge.
    advice: ClassVar[str] = "a smaller k"

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        """The model, and whether its fit converged. Import the fitting library here, so that scoring does not."""
        raise NotImplementedError

    @classmethod
    def example(cls, features: Features) -> Self:
        """Any model of one feature, and of two classes if it classifies. The service compiles kernels with it."""
        raise NotImplementedError

    @classmethod
    def grid(cls, option: Option, events: int) -> tuple[Any, ...]:
        """The values of an option that are worth trying on so many events."""
        return option.grid

    def facts(self) -> dict[str, Any]:
        """What the fit found, for the card."""
        return {}

    def warnings(self) -> Iterator[str]:
        """Reasons not to trust this model, for the card."""
        yield from ()


def floats(arrays: dict[str, Array], name: str, *shape: int | None) -> Array:
    """An array from a model file. None in the shape stands for any size but 0."""
    array = np.array(arrays[name], float, order="C")
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    if not fits or not array.size:
        raise ValueError(f"its {name} do not match its features")
    return array
