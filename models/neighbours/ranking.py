"""What the tree and the scan share: keeping the k least distances, the error margins, and the exact ranking."""

import math
from typing import Any

import numpy as np

from ...events.kernels import simd
from ...events.kernels.jit import Array, Integer, apart, inline, wrapping
from ...events.kernels.simd import LANES, below, load, maximum, minimum, splat, store

#: Points in a leaf, stored feature by feature.
LEAF = 4 * LANES

# What a search is for. The last two take a radius for each event, and replace it with a bound on the true distance
# of the k-th nearest point.
#: Find the k nearest, in any order, or nearest first with their distances.
NEAREST, RANKED = 0, 1
#: An upper bound inside the radius, from the first k points that are surely there; inf if there are not so many.
AT_MOST = 2
#: A lower bound; inf if the k-th is surely outside the radius.
AT_LEAST = 3

FAR = np.float32(np.inf)
#: What an exact ranking takes: the id at each place of the leaves, the points, their scale, the events, and room for
#: the candidates' distances; then where it puts each event's neighbours, and their squared distances.
ExactInputs = tuple[Array, Array, Array, Array, Array, Array, Array]
#: Some arguments of a kernel, in a plain tuple.
Arguments = tuple[Any, ...]


def epsilon(features: int) -> float:
    """Over twice the relative error of a float32 norm, which leaves room for the rounding of the bounds themselves."""
    return (features + 16) * 2.0**-23


@inline
def first_bound(mode: int, radius: float, slack: float, eps: float) -> np.float32:
    """The measured squared distance below which points matter when a search starts."""
    if mode == AT_MOST:
        return np.float32(max(radius * (1 - eps) - slack, 0.0) ** 2)
    return np.float32(((radius + slack) * (1 + eps)) ** 2) if mode == AT_LEAST else FAR


@inline
def widened(kth: np.float32, slack: float, eps: float) -> np.float32:
    """If k points measure `kth` or less, each of the true k nearest measures less than this."""
    return np.float32(((math.sqrt(kth) + 2 * slack) * (1 + 2 * eps)) ** 2)


@inline
def true_bound(mode: int, kth: np.float32, slack: float, eps: float) -> float:
    return (math.sqrt(kth) + slack) * (1 + eps) if mode == AT_MOST else math.sqrt(kth) * (1 - eps) - slack


@inline
def rough_kth(distances: Array, k: int) -> np.float32:
    """A distance that at least k <= 16 points of a leaf do not exceed, from the least of each four."""
    least = minimum(minimum(load(distances, 0), load(distances, 16)), minimum(load(distances, 32), load(distances, 48)))
    store(distances, LEAF, least)
    kth = FAR
    for lane in range(LEAF, LEAF + LANES):
        x = distances[lane]
        kth = min(kth, x if LANES - simd.count_bits(below(splat(x), least)) >= k else FAR)
    return kth


@inline
def within(distances: Array, bound: np.float32) -> int:
    """A bit for each point of a leaf that is nearer than `bound`."""
    limit = splat(bound)
    hits = 0
    for at in range(0, LEAF, LANES):
        hits |= below(load(distances, at), limit) << at
    return hits


@inline
def add_candidates(
    distances: Array, hits: int, first: int, best: Array, found: Array, places: Array, count: Integer
) -> Integer:
    """Add the points of a leaf that `hits` marks to the candidates, and their distances to the sorted `best`."""
    # A short list stays in registers. For a long one, the hits are sorted there and merged in a vector at a time.
    short = len(best) == LANES
    while hits:
        lanes = load(best, 0) if short else splat(FAR)
        stop = count + (LEAF if short else LANES)
        while hits and count < stop:
            lane = simd.lowest_bit(hits)
            hits &= wrapping(hits, 1, -1)
            found[count] = distances[lane]
            places[count] = first + lane
            count += 1
            # Inserting x into a sorted list turns each element into the median of itself, its predecessor and x.
            lanes = minimum(lanes, maximum(simd.shift_in(splat(np.float32(0)), lanes), splat(distances[lane])))
        if short:
            store(best, 0, lanes)
            continue
        for at in range(0, len(best), LANES):
            if below(lanes, splat(best[at + LANES - 1])):
                lesser, lanes = simd.merge(load(best, at), lanes)
                store(best, at, lesser)
    return count


@inline
def narrow(found: Array, places: Array, count: int, bound: np.float32) -> int:
    """Drop the candidates that are not nearer than `bound`."""
    left = 0
    for i in range(count):
        distance = found[i]
        found[left] = distance
        places[left] = places[i]
        left += distance < bound
    return left


@apart
def _rank_exactly(candidates: Array, event: int, inputs: ExactInputs, nearest: Array, distances: Array) -> None:
    """Rank candidates exactly into `nearest`, with their squared `distances`."""
    _, points, scale, events, exact, _, _ = inputs
    for i in range(len(candidates)):  # Apart from the sorting, so that the cache misses overlap.
        point = points[candidates[i]]
        distance = 0.0
        for j in range(len(scale)):
            distance += ((events[j, event] - point[j]) * scale[j]) ** 2
        exact[i] = distance
    k = len(nearest)
    for i in range(len(candidates)):
        candidate = candidates[i]
        distance = exact[i]
        at = min(i, k)
        while at and (distance < distances[at - 1] or (distance == distances[at - 1] and candidate < nearest[at - 1])):
            at -= 1
            if at + 1 < k:
                distances[at + 1] = distances[at]
                nearest[at + 1] = nearest[at]
        if at < k:
            distances[at], nearest[at] = distance, candidate


@inline
def pick_nearest(
    mode: int,
    kth: np.float32,
    slack: float,
    eps: float,
    found: Array,
    places: Array,
    event: int,
    inputs: ExactInputs,
) -> int:
    """Name the k nearest among candidates that hold them all. Returns how many had to be ranked exactly."""
    ids, _, _, _, _, nearest, distances = inputs
    out = nearest[event]
    if mode == NEAREST and len(places) == len(out):
        for i in range(len(places)):
            out[i] = ids[places[i]]
        return 0
    # Whatever is truly as near as a point below this measures less than `kth`, and fewer than k points do.
    certain = np.float32(max(math.sqrt(kth) * (1 - 2 * eps) - 2 * slack, 0.0) ** 2 if mode == NEAREST else 0)
    sure = doubtful = 0
    for i in range(len(places)):
        out[sure] = places[doubtful] = ids[places[i]]
        sure += found[i] < certain
        doubtful += found[i] >= certain
    _rank_exactly(places[:doubtful], event, inputs, out[sure:], distances[event if mode == RANKED else 0])
    return doubtful
