"""Numbers as a scorer reads them: named, with the centre and scale stored at training."""

from dataclasses import dataclass

import numpy as np

from ..events.jit import Array, kernel
from ..events.slots import CODE, DATA, FLOAT32, FLOAT64, load_floats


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

    @classmethod
    def about_zero(cls, names: list[str], scale: Array | None = None) -> "Features":
        return cls(names, np.zeros(len(names)), np.zeros(len(names)), np.ones(len(names)) if scale is None else scale)

    def centred(self, slots: Array, rows: Array, start: int, count: int) -> Array:
        """A block: the unscaled features of some events, a row for each feature."""
        out = np.empty((len(self.names), count))
        _load(slots, rows, start, self.centre, self.residue, out)
        return out


def slots_over(block: Array) -> Array:
    """The rows of a contiguous array of floats, as slots. The caller must hold the array while it uses them."""
    slots = np.zeros((len(block), 4), np.int64)
    start, step = block.__array_interface__["data"][0], block.shape[1] * block.itemsize
    slots[:, DATA] = np.arange(start, start + step * len(block), step)
    slots[:, CODE] = FLOAT32 if block.itemsize == 4 else FLOAT64
    return slots


@kernel
def _load(slots: Array, rows: Array, start: int, centre: Array, residue: Array, out: Array) -> None:
    for j in range(len(out)):
        load_floats(slots[j], rows, start, centre[j], residue[j], out[j])
