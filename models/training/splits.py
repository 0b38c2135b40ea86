"""Dividing events: into those that choose the options and those that report the figures, and into folds."""

from typing import NamedTuple

import numpy as np

from ...events.errors import TooLarge
from ...events.kernels.jit import Array
from .dataset import Dataset

#: Leaving one out means a fit for each event, except where one search of the neighbours does it.
MAX_REFITS = 500
#: Options are chosen on about this many events, or on more if it takes them to hold so many of a rare class.
_CHOOSING, _RARE, _MOST_CHOOSING = 10_000, 500, 200_000


class Fold(NamedTuple):
    training: Array
    held_out: Array


def thinned(data: Dataset, rows: Array, most: int) -> tuple[Array, Array]:
    """About `most` of some events, sparing the rare classes, and how many events each stands for."""
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    whole = len(rows) == len(data)
    labels, draws = (data.labels, data.draws) if whole else (data.labels[rows], data.draws[rows])
    counts = data.counts if whole else np.bincount(labels)
    chances = np.minimum(most / np.count_nonzero(counts) / np.maximum(counts, 1), 1)
    (taken,) = (draws < np.float32(chances[counts > 0].max())).nonzero()
    taken = taken[draws[taken] < chances[labels[taken]]]
    factors = counts / np.maximum(np.bincount(labels[taken], minlength=len(counts)), 1)
    return taken if whole else rows[taken], factors[labels[taken]]


def _ranks(data: Dataset, rows: Array) -> Array:
    """A number from 0 for each event's group, in an order that is random but keeps like classes together."""
    random = data.random(len(rows))
    groups = np.arange(len(rows)) if data.keys is None else np.unique(data.keys[rows], return_inverse=True)[1]
    order = random.permutation(groups.max() + 1)
    classes = np.bincount(groups, data.labels[rows]) / np.bincount(groups)
    ranks = np.empty(len(order), int)
    ranks[order[classes[order].argsort(kind="stable")]] = np.arange(len(order))
    return ranks[groups]


def _earlier(data: Dataset, rows: Array) -> Array:
    """The share of the events that came before each."""
    times = np.asarray(data.keys)[rows]
    return np.sort(times).searchsorted(times) / len(rows)


def _share(data: Dataset, rows: Array, share: float) -> Array:
    """A mask of a share of the events: whole groups, the earliest, or a part of each class."""
    if data.options.time:
        return _earlier(data, rows) < share
    ranks = _ranks(data, rows)
    return np.floor((ranks + 1) * share + 0.5) > np.floor(ranks * share + 0.5)  # type: ignore[no-any-return]


def folds(data: Dataset, rows: Array) -> list[Fold]:
    """The folds that `cv` asks for."""
    cv = data.options.cv
    if cv == "holdout":
        training = _share(data, rows, 0.8)
        return _useful(data, [Fold(rows[training], rows[~training])])
    count = int(cv) if cv != "loo" else len(rows) if len(data) <= MAX_REFITS else 10
    return _folds(data, rows, count, count)


def narrow_folds(data: Dataset) -> list[Fold]:
    """Folds whose models have nearly all the events, and so score as the final model does.

    Wider folds add bias, and narrower ones noise. At any size, these keep the bias near half a standard error.
    """
    count = round(len(data) ** (1 / 3) * (6.4 if data.options.time else 2.2))
    return _folds(data, np.arange(len(data)), max(count, 10), 10)


def _folds(data: Dataset, rows: Array, count: int, last: int) -> list[Fold]:
    """The last few of `count` folds. By time there is one more period, because the first only trains."""
    by_time = data.options.time
    parts = (_earlier(data, rows) * (count + 1)).astype(int) if by_time else _ranks(data, rows) % count
    numbers = range(parts.max() + 1)[-last:]
    return _useful(data, [Fold(rows[parts < n if by_time else parts != n], rows[parts == n]) for n in numbers])


def _useful(data: Dataset, folds: list[Fold]) -> list[Fold]:
    return [fold for fold in folds if len(fold.held_out) and _can_train(data, fold.training)]


def _can_train(data: Dataset, rows: Array) -> bool:
    classes = int(np.count_nonzero(np.bincount(data.labels[rows], data.fit_weights[rows])))
    return len(rows) > 1 and classes >= (2 if data.classifying else 1)


def rarer_count(data: Dataset, rows: Array | None = None) -> int:
    """The events of the positive class or of the rest, whichever are fewer; without one, of the second commonest."""
    counts = np.bincount(data.labels if rows is None else data.labels[rows], minlength=len(data.classes))
    if data.positive is not None:
        counts = np.array([counts[data.positive], counts.sum() - counts[data.positive]])
    return int(np.sort(counts)[-2:][0])


def choosing(data: Dataset) -> Array:
    """A mask of the events that options are chosen on. No figure is reported from them."""
    enough = min(max(_CHOOSING / len(data), _RARE / rarer_count(data)), _MOST_CHOOSING / len(data))
    if data.options.cv != "holdout":
        return _share(data, np.arange(len(data)), min(enough, 0.5))
    mask = _share(data, np.arange(len(data)), 0.8)
    mask[mask] = _share(data, np.flatnonzero(mask), min(enough / 0.8, 1))
    return mask


def check(data: Dataset) -> None:
    if data.options.cv == "loo" and len(data) > MAX_REFITS and not data.options.only_neighbours:
        raise TooLarge(
            f"leaving one out would take {len(data):,} fits, and the limit is {MAX_REFITS}; use folds, such as cv=10"
        )


def method(data: Dataset) -> str:
    options = data.options
    by = f' by group "{options.group}"' if options.group else f' by time "{options.time}"' if options.time else ""
    if options.cv == "loo":
        return "leave-one-out" if len(data) <= MAX_REFITS else "10-fold"
    return ("80/20 hold-out" if options.cv == "holdout" else f"{options.cv}-fold") + by
