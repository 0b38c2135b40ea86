"""How far the stream's features and scores lie from those that a model was trained on."""

import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from ...filters.evaluation.sample import Drawn
from ...filters.trigger import Trigger
from ...models.model import Model

#: Drift is a distance that is above this beyond doubt.
LIMIT = 0.1
#: The newest periods with so many sampled events are compared; with fewer than the least, nothing is said.
_EVENTS = 4000
_LEAST = 100
#: Two samples of one distribution lie further apart than this, over the root of their size, one time in twenty.
_NOISE = 1.36


class _Period(NamedTuple):
    #: The weight in each bin, for each feature and the score.
    masses: Array
    events: int
    squares: float


class Drift:
    """Of one trigger's models. Callers take turns."""

    def __init__(self) -> None:
        self._periods: dict[str, deque[_Period]] = {}
        #: When it was last updated, and that report by the hash of its menu.
        self.updated = 0.0
        self.latest: dict[str, dict[str, dict[str, Any]]] = {}

    def update(self, trigger: Trigger) -> dict[str, dict[str, Any]]:
        """Close the period of the trigger's sample, and report on each model by its alias."""
        models = trigger.program.models
        self._periods = {model.digest: self._periods.get(model.digest, deque()) for model in models.values()}
        drawn = trigger.sample.close_period() if trigger.sample else []
        for digest, model in {model.digest: model for model in models.values()}.items():
            if model.profile and drawn:
                periods = self._periods[digest]
                periods.append(_count(model, drawn))
                while sum(period.events for period in periods) - periods[0].events >= _EVENTS:
                    periods.popleft()
        report = {
            alias: {"model": trigger.menu.models[alias]} | _compare(model, list(self._periods[model.digest]))
            for alias, model in models.items()
        }
        self.updated = time.monotonic()
        self.latest = {trigger.program.menu_hash: report}
        return report


def _count(model: Model, drawn: list[Drawn]) -> _Period:
    assert model.profile
    bins = np.concatenate([model.bins(part.events, np.arange(part.events.rows)) for part in drawn], 1)
    weights = np.concatenate([np.asarray(part.weights) for part in drawn])
    each = (weights if model.card.get("weight") else np.ones(len(weights))) / drawn[0].chance
    masses = np.array([np.bincount(row, each, model.profile.shares.shape[2]) for row in bins])
    return _Period(masses, len(each), float(each @ each))


def _compare(model: Model, periods: list[_Period]) -> dict[str, Any]:
    events = sum(period.events for period in periods)
    squares = sum(period.squares for period in periods)
    profile = model.profile
    if not profile or events < _LEAST or not squares:
        return {"status": "learning" if profile else "no profile", "events": events, "mix": {}, "features": {}}
    masses = np.sum([period.masses for period in periods], 0)
    total = masses[0].sum()
    stream = masses.cumsum(1) / total
    classes = profile.shares.cumsum(2)
    mix = _best_mix(classes, stream)
    noise = _NOISE * np.sqrt(squares / total**2 + np.sum(mix**2 / np.maximum(profile.events, 1)))
    gaps = stream - np.tensordot(mix, classes, 1)
    features = {
        name: {
            "distance": distance,
            "distance_interval": [max(distance - noise, 0), min(distance + noise, 1)],
            "drifted": bool(distance - noise > LIMIT),
            "missing_share": missing / total,
        }
        for name, distance, missing in zip(profile.names, np.abs(gaps).max(1).tolist(), masses[:, -1], strict=True)
    }
    status = "drifted" if any(feature["drifted"] for feature in features.values()) else "ok"
    shares = dict(zip(map(str, model.classes), mix.tolist(), strict=True)) if len(mix) > 1 else {}
    return {"status": status, "events": events, "mix": shares, "features": features}


def _best_mix(classes: Array, stream: Array) -> Array:
    """The shares of the classes that explain the stream best: a training set has far more signal than a stream."""
    if len(classes) == 1:
        return np.ones(1)
    from scipy.optimize import nnls

    design = classes.reshape(len(classes), -1).T
    heavy = 100 * np.sqrt(len(design))  # One more equation, of great weight, makes the shares add up to 1.
    mix = nnls(np.vstack([design, np.full(len(classes), heavy)]), np.append(stream, heavy))[0]
    return np.asarray(mix / mix.sum())
