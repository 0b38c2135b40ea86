"""The figures on a card and the curves of a report, from events that the model had not seen."""

import decimal
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from . import measures
from .dataset import Dataset
from .heldout import Scored
from .measures import Ranking, effective, share_of

_SHARES = [digit * 10.0**-power for power in range(1, 9) for digit in (5, 2, 1)][1:]
#: A threshold is offered if the sample has about this many events above it, or more.
_SUPPORT = 10
_BINS = 40


class Figures:
    def __init__(self, data: Dataset, scored: Scored, overlap: float = 0) -> None:
        """`overlap` is the share of the folds' training events that are among the scored ones too."""
        self._data = data
        self._raw = scored.raw_scores
        self._overlap = overlap
        self.rows = scored.rows
        self._labels = data.labels[scored.rows]
        self.weights = data.weights[scored.rows] * scored.factors
        self._groups = data.groups(scored.rows)
        several = data.classifying and len(data.classes) > 2
        column = data.positive if several else 0
        self.scores = scored.raw_scores.max(1) if column is None else scored.raw_scores[:, column]
        self.rankings: dict[int, Ranking] = {}
        if data.classifying or data.positive is not None:
            raw = self._raw if data.classifying else self._raw[:, :1]
            self.rankings = measures.rankings(raw, self._labels, self.weights, data.positive)

    def validation(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"events": len(self.rows)}
        if self._data.classifying or self.rankings:
            figures |= self._separation()
        if self._data.classifying:
            figures |= self._classification()
        elif self._data.targets is not None:
            figures |= self._regression(self._data.targets[self.rows])
        else:
            figures["mean_score"] = measures.mean_of(self.scores, self.weights).value
        return figures

    def _separation(self) -> dict[str, Any]:
        if not self.rankings:
            return dict.fromkeys(["roc_auc", "roc_auc_error", "pr_auc"])
        area = measures.mean_area(self.rankings)
        # The folds are not independent: each event helps to train the model that scores another.
        error = measures.standard_error(area.influence, self._groups) * math.sqrt(1 + self._overlap)
        return {
            "roc_auc": area.value,
            "roc_auc_error": error,
            "pr_auc": float(np.mean([ranking.average_precision() for ranking in self.rankings.values()])),
        }

    def _classification(self) -> dict[str, Any]:
        classes = self._data.classes
        guesses = measures.probabilities(self._raw).argmax(1)
        cells = np.bincount(self._labels * len(classes) + guesses, self.weights, len(classes) ** 2)
        matrix = cells.reshape(len(classes), -1)
        return {
            "log_loss": measures.log_loss(self._raw, self._labels, self.weights).value,
            "accuracy": float(matrix.trace() / matrix.sum()),
            "confusion": {
                str(truth): {str(guess): _short(weight) for guess, weight in zip(classes, row, strict=True) if weight}
                for truth, row in zip(classes, matrix, strict=True)
            },
        }

    def _regression(self, targets: Array) -> dict[str, Any]:
        def mean(values: Array) -> float:
            return measures.mean_of(values, self.weights).value

        error, spread = mean((targets - self._raw[:, 1]) ** 2), mean((targets - mean(targets)) ** 2)
        return {
            "rmse": math.sqrt(max(error, 0)),
            "r2": 1 - error / spread if spread > 0 else None,
            "pull_rms": math.sqrt(max(mean(self.scores**2), 0)),
        }

    def _cuts(self, among: Array) -> Iterator[float]:
        """The least thresholds that pass no more than 20%, 10%, 5%, ... of some events, while enough do pass."""
        ranking = Ranking(self.scores, ~among, self.weights)
        count = effective(self.weights[among])
        passing = np.maximum.accumulate(ranking.acceptance)
        places = [
            passing.searchsorted(share * (1 + 1e-9), "right") - 1 for share in _SHARES if share * count >= _SUPPORT
        ]
        return (
            _rounded(*ranking.thresholds[place : place + 2].tolist()) for place in dict.fromkeys(places) if place >= 0
        )

    def _passing(self, name: str, threshold: float, among: Array) -> dict[str, Any]:
        groups = None if self._groups is None else self._groups[among]
        share, interval = share_of(self.scores[among] >= threshold, self.weights[among], groups)
        return {name: share, f"{name}_interval": interval}

    def _reduction(self, threshold: float) -> float | None:
        kept = self.weights[self.scores >= threshold].sum()
        return float(self.weights.sum() / kept) if kept > 0 else None

    def working_points(self) -> dict[str, Any]:
        return {"working_points": list(self._points())} if self._data.positive in self.rankings else {}

    def _points(self) -> Iterator[dict[str, Any]]:
        signal = self._labels == self._data.positive
        for cut in self._cuts(~signal):
            acceptance = self._passing("background_acceptance", cut, ~signal)
            efficiency = self._passing("signal_efficiency", cut, signal)
            yield {"threshold": cut} | acceptance | efficiency | {"reduction": self._reduction(cut)}

    def thresholds(self) -> list[dict[str, Any]]:
        every = np.ones(len(self.scores), bool)
        return [
            {"threshold": cut} | self._passing("kept_fraction", cut, every) | {"reduction": self._reduction(cut)}
            for cut in self._cuts(every)
        ]

    def curves(self) -> dict[str, Any]:
        data = self._data
        weights = np.maximum(self.weights, 0)
        low, high = (0, 1) if data.classifying else np.quantile(self.scores, [0, 0.999])
        edges = np.linspace(low, max(high, low + max(1e-9, 1e-9 * abs(low))), _BINS + 1)
        clipped = np.clip(self.scores, edges[0], edges[-1])
        names = [str(name) for name in data.classes] or ["all"]
        counts = {
            name: np.histogram(clipped, edges, weights=weights * (self._labels == c))[0]
            for c, name in enumerate(names[:20])
        }
        return {
            "roc": {names[c]: _roc(ranking) for c, ranking in list(self.rankings.items())[:20]},
            "edges": edges.tolist(),
            "scores": {name: _shorts(row / row.sum()) for name, row in counts.items() if row.any()},
            "calibration": self._calibration(weights),
        }

    def _calibration(self, weights: Array) -> tuple[list[float], list[float]] | None:
        """The mean prediction and the mean truth, for events of like prediction."""
        data = self._data
        if data.targets is not None:
            predicted = self._raw[:, 1]
            truth = data.targets[self.rows]
        elif data.classifying:
            guess = self._raw.argmax(1) if data.positive is None else data.positive
            predicted = self.scores
            truth = self._labels == guess
        else:
            return None
        bins = np.unique(np.quantile(predicted, np.linspace(0, 1, 16)[1:-1])).searchsorted(predicted)
        totals = np.bincount(bins, weights)
        x, y = (np.bincount(bins, weights * values)[totals > 0] / totals[totals > 0] for values in (predicted, truth))
        return x.tolist(), y.tolist()


def _rounded(threshold: float, below: float = -math.inf) -> float:
    """Rounded down to four digits, or to as many more as keep it above the next score."""
    for digits in range(4, 17):
        cut = float(decimal.Context(digits, decimal.ROUND_FLOOR).plus(decimal.Decimal(repr(threshold))))
        if cut > below:
            return cut
    return threshold


def _short(value: float) -> float:
    return float(f"{value:.6g}")


def _shorts(values: Array) -> list[float]:
    return [_short(value) for value in values]


def _roc(ranking: Ranking) -> tuple[list[float], list[float], list[float]]:
    """Acceptance, efficiency and threshold, closely spaced also at small acceptances."""
    wanted = np.concatenate([np.geomspace(1e-6, 1, 120), np.linspace(0, 1, 80)])
    places = np.maximum.accumulate(ranking.acceptance).searchsorted(wanted, "right") - 1
    places = np.unique(np.maximum(places, 0))
    return _shorts(ranking.acceptance[places]), _shorts(ranking.efficiency[places]), ranking.thresholds[places].tolist()
