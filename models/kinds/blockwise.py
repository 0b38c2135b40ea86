"""The base of the unsupervised kinds that work on a whole block of scaled events at a time."""

from typing import Any, ClassVar, Self

import numpy as np

from ...events.kernels.jit import Array
from ..algebra import ABSURD, block_size
from ..features import Features
from ..scorer import Band
from .kind import Kind, floats


class Blockwise(Kind):
    task = "unsupervised"
    #: The arrays that `__init__` takes, with a letter for each axis: d for the features, k for any other count.
    #: The first is "mean", that of the centred training events.
    shapes: ClassVar[dict[str, str]]
    #: Those that scoring one event takes.
    _multiplications: int

    def __init__(self, features: Features, *arrays: Array) -> None:
        self._features = features
        self._arrays = dict(zip(self.shapes, arrays, strict=True))
        self.mean = arrays[0]
        self._block = block_size(2 * len(self.mean))

    @classmethod
    def example(cls, features: Features) -> Self:
        return cls(features, *(np.ones([1] * len(shape)) for shape in cls.shapes.values()))

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        sizes = {"d": len(features.names)}
        found = []
        for name, shape in cls.shapes.items():
            found.append(floats(arrays, name, *map(sizes.get, shape)))
            sizes |= dict(zip(shape, found[-1].shape, strict=True))
        return cls(features, *found)

    def arrays(self) -> dict[str, Array]:
        return self._arrays

    def prepare(self, band: Band) -> float:
        return 10 + len(self.mean) + 0.05 * self._multiplications

    @np.errstate(all="ignore")
    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        for events, part in self._features.blocks(pointers, rows, start, out, self._block, self.mean):
            self._score_block(events, part.T)
        if not out[:, 0].max() < ABSURD:
            out[~(out[:, 0] < ABSURD)] = np.nan

    def explain(self, centred: Array) -> dict[str, Any]:
        parts = self._contributions((centred - self.mean) * self._features.scale)
        return {"contributions": dict(zip(self._features.names, parts.tolist(), strict=True))}

    def _score_block(self, events: Array, out: Array) -> None:
        """Fill a row of `out` for each field. It may overwrite the events."""
        raise NotImplementedError

    def _contributions(self, event: Array) -> Any:
        """Each feature's part in how unusual an event is."""
        raise NotImplementedError
