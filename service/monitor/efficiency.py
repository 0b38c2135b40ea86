"""Precision and efficiency, from labelled kept events and their weights.

The events that the same paths kept are a group. A group is known if all of it is labelled, or a part chosen at random,
which then stands for the rest. An event in doubt, one with no label that nothing stands for, counts at each end of an
interval as whatever widens it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from ...filters.menu.schema import Menu
from ...models.intervals import Sum, lowest_share
from .kept import Group

#: With more events in doubt than so many, and this share of all, the zero-bias sample alone says more.
_FEW, _SMALL_SHARE = 10, 0.02


def stand_ins(groups: Array, chosen: Array, count: int) -> Array:
    """For how many events of its group each chosen one stands; 0 for the others."""
    sizes, picked = np.bincount(groups, minlength=count), np.bincount(groups[chosen], minlength=count)
    return np.asarray((sizes / np.maximum(picked, 1))[groups] * chosen)


class Estimate:
    """`rows` are from the index: every event that one menu kept in some stretch of time."""

    def __init__(self, rows: Array, groups: Sequence[Group], menu: Menu, signal: int) -> None:
        self._rows, self._groups, self._menu, self._blind = rows, groups, menu, menu.zero_bias_path()
        self._group, self._labelled, self._signal = rows["group"].copy(), rows["label"] > 0, rows["label"] == signal

        def any_in_group(mask: Array) -> Array:
            return np.asarray((np.bincount(self._group[mask], minlength=len(groups)) > 0)[self._group])

        drawn = any_in_group(rows["random"]) & any_in_group(~self._labelled)
        self._doubtful = ~drawn & ~self._labelled
        self._scale = np.where(drawn, stand_ins(self._group, rows["random"], len(groups)), self._labelled)
        self._stands_for = stand_ins(self._group, self._labelled, len(groups))
        self._unseen = ~any_in_group(self._labelled)
        self.basis, self.note = self._basis()

    def _basis(self) -> tuple[str | None, str | None]:
        """Which events the efficiencies come from, and why not from more."""
        rows, doubts = self._rows, int(self._doubtful.sum())
        if self._blind is None:
            return None, "the menu has no zero-bias path, one with only a prescale, so nothing shows what it rejects"
        if not ((rows["incoming"] >= 0).all() and np.isfinite(rows["weight"]).all()):
            return None, "some events came with a negative or missing weight, for which no interval holds"
        if left := int((self._doubtful & ~self._kept_by(set(self._menu.paths) - {self._blind})).sum()):
            return None, (
                f"the zero-bias sample is labelled neither fully nor at random: {left:,} events that only "
                f'"{self._blind}" kept have no label; label them all, or a part chosen at random and sent with `random`'
            )
        if doubts <= max(_FEW, _SMALL_SHARE * len(rows)):
            return "all kept events", None
        return "the zero-bias sample", (
            f"{doubts:,} events that other paths kept have no label, so only the zero-bias sample is used; "
            "to use those too, label them all, or a part chosen at random and sent with `random`"
        )

    def _kept_by(self, paths: set[str]) -> Array:
        return np.asarray(np.array([not paths.isdisjoint(group.paths) for group in self._groups])[self._group])

    def of(self, paths: set[str]) -> dict[str, Any]:
        """The figures of some paths together."""
        kept = self._kept_by(paths)
        count, labelled = int(kept.sum()), int((kept & self._labelled).sum())
        counts = {"kept": count, "labelled": labelled, "positives": int((kept & self._signal).sum())}
        shares = {"labelled_share": labelled / count if count else None}
        return counts | shares | _named("precision", self._precision(kept)) | _named("efficiency", self._caught(paths))

    def _precision(self, kept: Array) -> tuple[float, list[float]] | None:
        weights, unseen = self._stands_for * np.abs(self._rows["incoming"]), kept & self._unseen
        if 2 * unseen.sum() >= kept.sum() or not np.isfinite(weights).all():
            return None
        doubts, largest = np.abs(self._rows["incoming"][unseen]), float(weights[kept].max())
        return _share(weights[kept & self._signal], weights[kept & ~self._signal], doubts, doubts, largest, largest)

    def _caught(self, paths: set[str]) -> tuple[float, list[float]] | None:
        """Of all the signal in the stream, the share that these paths kept."""
        if not (self.basis and self._blind):
            return None
        incoming, signal, doubtful = self._rows["incoming"], self._signal, self._doubtful
        if self.basis == "all kept events":
            whole, hits = self._rows["weight"], incoming * self._kept_by(paths)
        else:
            whole, others = self._rows["blind"], self._kept_by(paths - {self._blind})
            hits = np.where(others, whole, incoming * (whole > 0) * (self._blind in paths))
        misses, scale = whole - hits, self._scale
        # A miss that nothing else caught would have been seen only by the zero-bias path, at its weight.
        blind = self._rows["blind"]
        unseen_miss = self._menu.paths[self._blind].prescale * incoming.max() * scale[blind > 0].max(initial=1)
        largest_miss = max(unseen_miss, (scale * np.maximum(misses, blind)).max())
        largest_hit = max((scale * hits).max(), unseen_miss if self.basis != "all kept events" else incoming.max())
        seen = (scale * hits)[signal], (scale * misses)[signal]
        return _share(*seen, hits[doubtful], misses[doubtful], float(largest_hit), float(largest_miss))


def _share(
    hits: Array, misses: Array, maybe_hits: Array, maybe_misses: Array, largest_hit: float, largest_miss: float
) -> tuple[float, list[float]] | None:
    own, other = Sum.of(hits, largest_hit), Sum.of(misses, largest_miss)
    if own.total + other.total <= 0:
        return None
    low = lowest_share(own, Sum.of(np.append(misses, maybe_misses), largest_miss))
    high = 1 - lowest_share(other, Sum.of(np.append(hits, maybe_hits), largest_hit))
    return own.total / (own.total + other.total), [low, high]


def _named(name: str, figure: tuple[float, list[float]] | None) -> dict[str, Any]:
    return dict(zip((name, f"{name}_interval"), figure or (None, None), strict=True))
