"""What evaluation hands on of a batch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...events.arrow.batch import Batch
from ...events.kernels.jit import Array
from ..accounting.counts import Counts

NONE = np.empty(0)
NO_KEYS = np.empty(0, np.uint64)
_NO_CHANCES = np.empty((0, 0))


@dataclass(slots=True)
class Candidates:
    """Arrays with a value for each event hold it only for the events that have passed a path which needs it."""

    batch: Batch
    #: The bitmaps `OPEN`, `UNKNOWN` and `WON` of each path. Admission thins the first, and fills the last.
    bits: Array
    counts: Counts
    #: As in `Draws`.
    keys: Array
    #: By the number of each path with a state, what its stages need.
    inputs: dict[int, dict[str, Array]]
    #: Each event's time and incoming weight; empty if they have none.
    seconds: Array
    weights: Array
    #: By each model that the paths use, its scores: NaN or infinite where the exact one was not needed.
    scores: dict[Any, Array]
    #: Admission sets these: the position for `Draws`, and a row of chances for each path with a state.
    position: int = -1
    chances: Array = field(default_factory=lambda: _NO_CHANCES)
