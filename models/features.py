"""Numbers as a scorer reads them: named, with the centre and scale stored at training."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..events.arrow.column_pointers import CODE, DATA, FLOAT32, FLOAT64, load_floats
from ..events.kernels.jit import Array, address_of, kernel

_NONE = np.empty(0)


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

    def centred(self, pointers: Array, rows: Array, start: int, count: int, mean: Array = _NONE) -> Array:
        """A block: the features of some events, a row for each. With a `mean` they are less that, and scaled."""
        out = np.empty((len(self.names), count))
        _load(pointers, rows, start, self.centre, self.residue, mean, self.scale, out)
        return out

    def blocks(
        self, pointers: Array, rows: Array, start: int, out: Array, size: int, mean: Array = _NONE
    ) -> Iterator[tuple[Array, Array]]:
        """`centred` for `size` events at a time, each block with its part of `out`."""
        for first in range(0, len(out), size):
            part = out[first : first + size]
            yield self.centred(pointers, rows, start + first, len(part), mean), part


def pointers_over(block: Array) -> Array:
    """The rows of a contiguous array of floats, as pointers. The caller must hold the array while it uses them."""
    pointers = np.zeros((len(block), 4), np.int64)
    _point(block.view(np.uint8), FLOAT32 if block.itemsize == 4 else FLOAT64, pointers)
    return pointers


@kernel
def _point(block: Array, code: int, pointers: Array) -> None:
    for j in range(len(pointers)):
        pointers[j, DATA] = address_of(block) + j * block.shape[1]
        pointers[j, CODE] = code


@kernel
def _load(
    pointers: Array, rows: Array, start: int, centre: Array, residue: Array, mean: Array, scale: Array, out: Array
) -> None:
    for j in range(len(out)):
        values = out[j]
        load_floats(pointers[j], rows, start, centre[j], residue[j], values)
        if len(mean):
            shift = mean[j]
            factor = scale[j]
            for i in range(len(values)):
                values[i] = (values[i] - shift) * factor
