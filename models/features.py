"""A model's features: columns by name, with the centre and scale stored at training."""

from dataclasses import dataclass

import numpy as np

from ..events.jit import Array, kernel
from ..events.slots import load_floats


@dataclass(frozen=True)
class Features:
    """Feature j is `(column - centre[j] - residue[j]) * scale[j]`.

    The centre is a value from the training data, so that subtracting it loses nothing however large an offset the
    column has. The residue is what a float64 cannot hold of a 64-bit integer centre.
    """

    names: list[str]
    centre: Array
    residue: Array
    scale: Array

    def centred(self, slots: Array, rows: Array, start: int, count: int) -> Array:
        """The unscaled features of some events, a row for each feature."""
        out = np.empty((len(self.names), count))
        _load(slots, rows, start, self.centre, self.residue, out)
        return out


@kernel
def _load(slots: Array, rows: Array, start: int, centre: Array, residue: Array, out: Array) -> None:
    for j in range(len(out)):
        load_floats(slots[j], rows, start, centre[j], residue[j], out[j])
