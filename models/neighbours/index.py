"""Choosing between the tree and the scan, and the queries that models make of either."""

import math
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from .ranking import AT_LEAST, AT_MOST, LEAF, NEAREST, RANKED
from .scan import Scan, best_head
from .space import Query, Space
from .tree import Tree

_PROBES = 128
#: The nanoseconds that building a scan takes for each point.
_BUILD = 8000


def _scorable(slack: Array) -> Array:
    return np.isfinite(slack).nonzero()[0]


class NeighbourIndex:
    """The k nearest among some points, for blocks of events given as a row for each feature."""

    def __init__(
        self, points: Array, scale: Array, k: int, scan: bool | None = None, searches: float = math.inf
    ) -> None:
        """`searches` is how many it is built for, if that is few."""
        self.space = Space(points, scale)
        self.k = k
        self.ids = self.space.without_duplicates(k)
        self._tree = Tree(self.space, self.ids)
        self.main: Tree | Scan = self._tree
        #: A rough cost of one search, in nanoseconds.
        self.cost = self._choose(scan, searches)

    def _choose(self, scan: bool | None, searches: float) -> float:
        """Count the work that each takes on a sample; unlike a timing, that gives one answer on every run."""
        events = np.ascontiguousarray(self.space.points[: int(min(_PROBES, 16 + searches / 100))].T)
        dims, count = events.shape
        probe = self._query(NEAREST, count, np.arange(count))
        by_tree = self._tree.search(self._tree.locate(events), probe) / count * (2.6 * dims + 25)
        self._tree.sorting = by_tree > 1000 and len(self.ids) * dims > 200_000
        by_scan = len(self.ids) / LEAF * (0.3 * dims + 8) + 500
        if scan or (scan is None and (by_tree - by_scan) * searches > _BUILD * len(self.ids)):
            candidate = Scan(self.space, self.ids, best_head(self.space, self.ids, probe.nearest))
            block = candidate.locate(events)
            by_scan = candidate.search(block, probe) / count * 1.7 + 500 + np.isnan(block.slack).mean() * by_tree
            if scan or by_scan < by_tree:
                self.main = candidate
        return float((by_tree if self.main is self._tree else by_scan) + 30 * self.k + 0.05 * dims**2)

    def _query(self, mode: int, count: int, todo: Array) -> Query:
        distances = np.zeros((count if mode == RANKED else 1, self.k))
        return Query(mode, self.k, todo, np.empty(count), np.full((count, self.k), -1, np.int32), distances)

    def nearest(self, events: Array, ranked: bool = False) -> tuple[Array, Array]:
        """The ids of each event's neighbours, -1 if it cannot be scored.

        If `ranked`, they come nearest first, with their squared distances.
        """
        block: Any = self.main.locate(events)
        query = self._query(RANKED if ranked else NEAREST, events.shape[1], _scorable(block.slack))
        self.main.search(block, query)
        if self.main is not self._tree and np.isnan(block.slack).any():
            left = np.isnan(block.slack).nonzero()[0]  # The scan could not answer for these.
            rotated = self._tree.locate(events.take(left, 1))
            second = self._query(query.mode, len(left), _scorable(rotated.slack))
            self._tree.search(rotated, second)
            query.nearest[left] = second.nearest
            if ranked:
                query.distances[left] = second.distances
        if ranked:
            np.divide(query.distances, self.space.unit**2, out=query.distances)
        return query.nearest, query.distances

    def surely_within(self, events: Array, radius: float) -> Array:
        """True only for events that surely have k points nearer than `radius`. Each search stops at the first k."""
        block: Any = self.main.locate(events)
        todo = _scorable(block.slack)
        radii = np.full(events.shape[1], min(radius * self.space.unit, 1e18))
        self.main.search(block, Query(AT_MOST, self.k, todo, radii))
        return (radii < np.inf) & ~np.isnan(block.slack)  # type: ignore[no-any-return]


class VoteBound:
    """Rules out that m of an event's k nearest are among some chosen points, without finding the k.

    They are exactly when the m-th nearest chosen point comes before the (k-m+1)-th nearest of the others (Liu, Moore
    and Gray, JMLR 2006). Any k-m+1 others bound that distance, and the chosen are usually few and far away.
    """

    def __init__(self, index: NeighbourIndex, chosen: Array) -> None:
        self._k = index.k
        self._chosen: Any = index.main.over(index.ids[chosen[index.ids]])
        self._others: Any = index.main.over(index.ids[~chosen[index.ids]])

    def fewer_than(self, m: int, events: Array) -> Array:
        """True only for events that surely have fewer than m chosen neighbours; near-ties stay False."""
        block = self._chosen.locate(events)
        todo = _scorable(block.slack)
        radii = np.full(events.shape[1], np.inf)
        rivals = self._k - m + 1
        self._others.search(block, Query(AT_MOST, rivals, todo, radii))
        self._chosen.search(block, Query(AT_LEAST, m, todo, radii))
        ruled_out = (radii == np.inf) & ~np.isnan(block.slack)
        todo = (radii < np.inf).nonzero()[0]
        if len(todo):
            self._others.search(block, Query(AT_MOST, rivals, todo, radii))
            ruled_out[todo] = radii[todo] < np.inf
        return ruled_out  # type: ignore[no-any-return]
