"""Precision and efficiency, from labelled kept events and their weights.

The events that the same paths kept are a group. A group is known if all of it is labelled, or a part chosen at random,
which then stands for the rest. An event in doubt, one with no label that nothing stands for, counts at each end of an
interval as whatever widens it.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from ...events.errors import Invalid, no_such
from ...events.kernels.jit import Array
from ...filters.menu.schema import Menu
from ...models.intervals import Sum, lowest_share
from ..errors import NotFound
from .kept_index import Group
from .labels import TriggerLabels

#: With more events in doubt than so many, and this share of all, the zero-bias sample alone says more.
_FEW = 10
_SMALL_SHARE = 0.02
#: Figures are from the newest so many kept events, which bounds their memory.
_MOST_EVENTS = 4_000_000
_ADVICE = "label them all, or a part chosen at random and sent with `random`"
NO_LABELS = "no kept event has a label yet"


class Figures(NamedTuple):
    report: dict[str, Any]
    #: Of the last event that they cover.
    last_seq: int = 0


def no_figures(note: str) -> Figures:
    return Figures({"menu": None, "labelled": 0, "note": note, "paths": {}})


def figures(
    labels: TriggerLabels, window: float | None = None, menu_hash: str | None = None, positive: str | None = None
) -> Figures:
    """By default for the newest menu that has labelled events, as a path may mean something else in another."""
    index = labels.index
    if menu_hash and menu_hash not in index.menus:
        raise NotFound(
            f'trigger "{labels.hosted.name}" has kept events under {no_such("menu", menu_hash, index.menus)}'
        )
    groups = list(index.groups)
    rows = index.rows
    labelled = rows["label"] > 0
    if window:
        labelled &= rows["time"] >= 1e6 * (time.time() - window)
    candidates = rows["group"][labelled & ~rows["repeat"]]
    if len(candidates):
        menu_hash = menu_hash or groups[candidates[-1]].menu
    of_menu = np.array([group.menu == menu_hash for group in groups], bool)
    labelled &= of_menu[rows["group"]]
    if not (menu_hash and labelled.any()):
        return no_figures(NO_LABELS + (" in that window or menu" if window or menu_hash else ""))
    if menu_hash not in index.menus:
        return no_figures(f"a worker kept the labelled events under menu {menu_hash}, which was never active here")
    try:
        signal = labels.signal(positive)
    except Invalid as error:  # The menu has since lost the model that told.
        return no_figures(str(error))
    rows = labelled_span(rows, labelled)[-_MOST_EVENTS:]
    rows = rows[of_menu[rows["group"]]]
    menu = index.menus[menu_hash]
    paths = [name for name, path in menu.paths.items() if path.enabled and not path.shadow]
    estimate = EfficiencyEstimate(rows, groups, menu, labels.codes.get(signal, -1))
    first, last = (datetime.fromtimestamp(at / 1e6, UTC).isoformat() for at in rows["time"][[0, -1]].tolist())
    absent = None if signal in labels.codes else f'no event has the label "{signal}", which is taken to be the signal'
    report = {"menu": menu_hash, "positive": signal, "first": first, "last": last, "basis": estimate.basis}
    report |= {"note": estimate.note or absent} | estimate.of(set(paths))
    return Figures(report | {"paths": {path: estimate.of({path}) for path in paths}}, int(rows["seq"][-1]))


def labelled_span(rows: Array, labelled: Array) -> Array:
    """The rows from the commit of the first labelled event to that of the last. Labels for later ones may yet come."""
    times = rows["time"]
    first = int(labelled.argmax())
    last = len(rows) - 1 - int(labelled[::-1].argmax())
    return rows[bisect_left(times, times[first], hi=first) : bisect_right(times, times[last], lo=last)]


def stand_ins(groups: Array, chosen: Array, count: int) -> Array:
    """For how many events of its group each chosen one stands; 0 for the others."""
    sizes = np.bincount(groups, minlength=count)
    picked = np.bincount(groups[chosen], minlength=count)
    return np.asarray((sizes / np.maximum(picked, 1))[groups] * chosen)


class EfficiencyEstimate:
    """`rows` are from the index: every event that one menu kept in some stretch of time."""

    def __init__(self, rows: Array, groups: Sequence[Group], menu: Menu, signal: int) -> None:
        self._rows = rows
        self._groups = groups
        self._menu = menu
        self._zero_bias = menu.zero_bias_path()
        self._group = rows["group"].copy()
        self._labelled = rows["label"] > 0
        self._signal = rows["label"] == signal
        # Replayed events count towards precision. This menu's zero-bias path did not sample the stream they are from.
        self._in_stream = np.array([not group.replayed for group in groups])[self._group]

        def any_in_group(mask: Array) -> Array:
            return np.asarray((np.bincount(self._group[mask], minlength=len(groups)) > 0)[self._group])

        drawn = any_in_group(rows["random"]) & any_in_group(~self._labelled)
        self._doubtful = ~drawn & ~self._labelled & self._in_stream
        self._scale = np.where(drawn, stand_ins(self._group, rows["random"], len(groups)), self._labelled)
        self._stands_for = stand_ins(self._group, self._labelled, len(groups))
        self._unseen = ~any_in_group(self._labelled)
        self.basis, self.note = self._basis()

    def _basis(self) -> tuple[str | None, str | None]:
        """Which events the efficiencies come from, and why not from more."""
        rows = self._rows
        doubts = int(self._doubtful.sum())
        if self._zero_bias is None:
            return None, "the menu has no zero-bias path, one with only a prescale, so nothing shows what it rejects"
        if not self._in_stream.any():
            return None, "all of these events were replayed, so nothing shows what this menu rejects of the stream"
        if not ((rows["incoming"] >= 0).all() and np.isfinite(rows["weight"]).all()):
            return None, "some events came with a negative or missing weight, for which no interval holds"
        left = int((self._doubtful & ~self._kept_by(set(self._menu.paths) - {self._zero_bias})).sum())
        if left:
            return None, (
                f"the zero-bias sample is labelled neither fully nor at random: {left:,} events that only "
                f'"{self._zero_bias}" kept have no label; {_ADVICE}'
            )
        if doubts <= max(_FEW, _SMALL_SHARE * self._in_stream.sum()):
            return "all kept events", None
        return "the zero-bias sample", (
            f"{doubts:,} events that other paths kept have no label, so only the zero-bias sample is used; "
            f"to use those too, {_ADVICE}"
        )

    def _kept_by(self, paths: set[str]) -> Array:
        return np.asarray(np.array([not paths.isdisjoint(group.paths) for group in self._groups])[self._group])

    def of(self, paths: set[str]) -> dict[str, Any]:
        """The figures of some paths together."""
        kept = self._kept_by(paths)
        count = int(kept.sum())
        labelled = int((kept & self._labelled).sum())
        counts = {"kept": count, "labelled": labelled, "positives": int((kept & self._signal).sum())}
        shares = {"labelled_share": labelled / count if count else None}
        return (
            counts | shares | _named("precision", self._precision(kept)) | _named("efficiency", self._efficiency(paths))
        )

    def _precision(self, kept: Array) -> tuple[float, list[float]] | None:
        weights = self._stands_for * np.abs(self._rows["incoming"])
        unseen = kept & self._unseen
        if 2 * unseen.sum() >= kept.sum() or not np.isfinite(weights).all():
            return None
        doubts = np.abs(self._rows["incoming"][unseen])
        largest = float(weights[kept].max())
        return _share(weights[kept & self._signal], weights[kept & ~self._signal], doubts, doubts, largest, largest)

    def _efficiency(self, paths: set[str]) -> tuple[float, list[float]] | None:
        """Of all the signal in the stream, the share that these paths kept."""
        if not (self.basis and self._zero_bias):
            return None
        incoming = self._rows["incoming"] * self._in_stream
        sampled = self._rows["zero_bias"]
        scale = self._scale
        if self.basis == "all kept events":
            whole = self._rows["weight"]
            hits = incoming * self._kept_by(paths)
        else:
            whole = sampled
            others = self._kept_by(paths - {self._zero_bias})
            hits = np.where(others, whole, incoming * (whole > 0) * (self._zero_bias in paths))
        misses = whole - hits
        # A miss that nothing else caught would have been seen only by the zero-bias path, at its weight.
        unseen_miss = self._menu.paths[self._zero_bias].prescale * incoming.max() * scale[sampled > 0].max(initial=1)
        largest_miss = max(unseen_miss, (scale * np.maximum(misses, sampled)).max())
        largest_hit = max((scale * hits).max(), unseen_miss if self.basis != "all kept events" else incoming.max())
        seen = (scale * hits)[self._signal], (scale * misses)[self._signal]
        return _share(*seen, hits[self._doubtful], misses[self._doubtful], float(largest_hit), float(largest_miss))


def _share(
    hits: Array, misses: Array, maybe_hits: Array, maybe_misses: Array, largest_hit: float, largest_miss: float
) -> tuple[float, list[float]] | None:
    own = Sum.of(hits, largest_hit)
    other = Sum.of(misses, largest_miss)
    if own.total + other.total <= 0:
        return None
    low = lowest_share(own, Sum.of(np.append(misses, maybe_misses), largest_miss))
    high = 1 - lowest_share(other, Sum.of(np.append(hits, maybe_hits), largest_hit))
    return own.total / (own.total + other.total), [low, high]


def _named(name: str, figure: tuple[float, list[float]] | None) -> dict[str, Any]:
    return dict(zip((name, f"{name}_interval"), figure or (None, None), strict=True))
