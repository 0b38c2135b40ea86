"""The products of some numbers up to a degree: as rows to fit to, and summed by weight without making them."""

import itertools
import math
from functools import cached_property

import numpy as np

from ..events.kernels.jit import Array, kernel
from ..events.kernels.simd import LANES, load, multiply_add, splat, store

MAX_DEGREE, MAX_TERMS = 9, 5000


def terms(numbers: int, degree: int) -> int:
    return math.comb(numbers + degree, degree) - 1


class Polynomial:
    """Terms stand by degree, then in dictionary order. A term's children (it times one number) are adjacent."""

    def __init__(self, numbers: int, degree: int) -> None:
        self._numbers = numbers
        self._degree = degree
        self.size = terms(numbers, degree)

    @cached_property
    def powers(self) -> list[tuple[int, ...]]:
        """For each term, the numbers that it is the product of."""
        degrees = range(1, self._degree + 1)
        return [term for n in degrees for term in itertools.combinations_with_replacement(range(self._numbers), n)]

    @cached_property
    def _families(self) -> Array:
        """For each term below the top degree: where its children start, and the number that the first has more."""
        firsts = np.array([term[-1] for term in self.powers[: terms(self._numbers, self._degree - 1)]], np.int64)
        sizes = self._numbers - firsts
        return np.column_stack([self._numbers + sizes.cumsum() - sizes, firsts])

    def expand(self, block: Array) -> None:
        """Fill in the products, in a block whose first rows are the numbers."""
        for parent, (start, first) in enumerate(self._families.tolist()):
            np.multiply(block[first : self._numbers], block[parent], out=block[start : start + self._numbers - first])

    def sums(self, weights: Array, numbers: Array) -> Array:
        """For each row of weights and each event of a block, the weighted sum of the terms."""
        count = numbers.shape[1]
        if count < LANES:
            numbers = np.concatenate([numbers, np.zeros((len(numbers), LANES - count))], 1)
        out = np.empty((len(weights), numbers.shape[1]))
        _horner(self._families, weights, numbers, np.empty(LANES * len(self._families)), out)
        return out[:, :count]


@kernel
def _horner(families: Array, weights: Array, numbers: Array, partial: Array, out: Array) -> None:
    # A term's partial sum is its weight plus each child's times the child's last number, from the top degree down.
    dims, count = numbers.shape
    parents = len(families)
    for start in range(0, count, LANES):
        at = min(start, count - LANES)
        for output in range(len(weights)):
            own = weights[output]
            for parent in range(parents - 1, -1, -1):
                child = families[parent, 0]
                total = splat(own[parent])
                for j in range(families[parent, 1], dims):
                    factor = load(partial, child * LANES) if child < parents else splat(own[np.uint64(child)])
                    total = multiply_add(load(numbers, j * count + at), factor, total)
                    child = child + 1
                store(partial, parent * LANES, total)
            total = splat(0.0)
            for j in range(dims):
                total = multiply_add(load(numbers, j * count + at), load(partial, j * LANES), total)
            store(out, output * count + at, total)
