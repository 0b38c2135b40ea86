"""Choosing between the tree and the scan, and the two questions that models ask of either."""

from typing import Any

import numpy as np

from ...events.jit import Array
from .ranking import AT_LEAST, AT_MOST, LEAF, NEAREST, RANKED
from .scan import Scan
from .space import Search, Space
from .tree import Tree

_PROBES = 128


def _scorable(slack: Array) -> Array:
    return (slack == slack).nonzero()[0]


class Index:
    """The k nearest among some points, for blocks of events given as a row for each feature."""

    def __init__(self, points: Array, scale: Array, k: int, scan: bool | None = None) -> None:
        self.space, self.k = Space(points, scale), k
        self.ids = self.space.worth_keeping(k)
        self._tree = Tree(self.space, self.ids)
        self.main: Tree | Scan = Scan(self.space, self.ids) if scan else self._tree
        #: A rough cost of one search, in nanoseconds.
        self.cost = self._choose() if scan is None else 1000.0

    def _choose(self) -> float:
        """Count the work that each takes on a sample; unlike a timing, that gives one answer on every run."""
        events = np.ascontiguousarray(self.space.points[:_PROBES].T)
        dims, count = events.shape
        probe = self._question(NEAREST, count, np.arange(count))
        by_tree = self._tree.search(self._tree.locate(events), probe) / count * (1.8 * dims + 20) + 0.15 * dims**2
        by_scan = len(self.ids) / LEAF * (0.8 * dims + 4) + 60 * self.k
        if by_scan < by_tree:
            scan = Scan(self.space, self.ids)
            block = scan.locate(events)
            by_scan += scan.search(block, probe) / count * (1.5 * dims + 20) + np.isnan(block.slack).mean() * by_tree
            if by_scan < by_tree:
                self.main = scan
        return float(min(by_tree, by_scan)) + 30 * self.k

    def _question(self, mode: int, count: int, todo: Array) -> Search:
        distances = np.empty((count if mode == RANKED else 1, self.k))
        return Search(mode, self.k, todo, np.empty(count), np.full((count, self.k), -1, np.int32), distances)

    def nearest(self, events: Array, ranked: bool = False) -> tuple[Array, Array]:
        """The ids of each event's neighbours, -1 if it cannot be scored.

        If `ranked`, they come nearest first, with their squared distances.
        """
        block: Any = self.main.locate(events)
        search = self._question(RANKED if ranked else NEAREST, events.shape[1], _scorable(block.slack))
        self.main.search(block, search)
        if self.main is not self._tree and len(left := np.isnan(block.slack).nonzero()[0]):
            rotated = self._tree.locate(events.take(left, 1))
            second = self._question(search.mode, len(left), _scorable(rotated.slack))
            self._tree.search(rotated, second)
            search.nearest[left] = second.nearest
            if ranked:
                search.distances[left] = second.distances
        return search.nearest, search.distances


class Contest:
    """Rules out that m of an event's k nearest are among some chosen points, without finding the k.

    They are exactly when the m-th nearest chosen point comes before the (k-m+1)-th nearest of the others (Liu, Moore
    and Gray, JMLR 2006). Any k-m+1 others bound that distance, and the chosen are usually few and far away.
    """

    def __init__(self, index: Index, chosen: Array) -> None:
        self._k = index.k
        self._chosen: Any = type(index.main)(index.space, index.ids[chosen[index.ids]])
        self._others: Any = type(index.main)(index.space, index.ids[~chosen[index.ids]])

    def fewer_than(self, m: int, events: Array) -> Array:
        """True only for events that surely have fewer than m chosen neighbours; near-ties stay False."""
        block = self._chosen.locate(events)
        todo, radii, rivals = _scorable(block.slack), np.full(events.shape[1], np.inf), self._k - m + 1
        if isinstance(self._others, Tree):  # Its first leaf is near the event, so it gives a useful radius.
            self._others.search(block, Search(AT_MOST, rivals, todo, radii))
        self._chosen.search(block, Search(AT_LEAST, m, todo, radii))
        lost = (radii == np.inf) & (block.slack == block.slack)
        todo = (radii < np.inf).nonzero()[0]
        if len(todo):
            self._others.search(block, Search(AT_MOST, rivals, todo, radii))
            lost[todo] = radii[todo] < np.inf
        return lost  # type: ignore[no-any-return]
