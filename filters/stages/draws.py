"""Random numbers that depend only on an event's id, or its position in the stream, and on a salt."""

from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array, inline

#: The step of SplitMix64, whose output function `mix` is.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Draws(NamedTuple):
    #: A hash of each event's id, padded to whole words of a bitmap; empty if all are zero.
    keys: Array
    #: The position of the batch in the stream; negative if its events have ids.
    position: int
    salt: int


@inline
def mix(x: np.uint64) -> np.uint64:
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def draw(keys: Array, position: int, salt: int, row: int) -> np.uint64:
    key = keys[row] if len(keys) else np.uint64(0)
    place = np.uint64(position + row if position >= 0 else 0)
    return mix(np.uint64(salt) + (key + place) * GOLDEN)


@inline
def wins(keys: Array, position: int, salt: int, row: int, chance: float) -> bool:
    return bool((draw(keys, position, salt, row) >> np.uint64(11)) < chance * 2.0**53)
