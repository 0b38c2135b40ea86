"""Fitting logistic regression.

scikit-learn fits a sample. If there are more events, its result and curvature are so near the whole set's that a few
quasi-Newton steps, each one pass over the events, reach the same optimum as fitting them all would.
"""

import numpy as np
from scipy.special import softmax

from ...events.kernels.jit import Array
from ..kinds.logistic import Logistic
from .preparing import Prepared
from .splits import thinned

_SAMPLE = 30_000
#: Newton's method converges tightly in a few steps, while its Hessian is small enough to factor.
_NEWTON = 2000
#: The logit of a class that a fold lacks.
_NEVER = -50.0


def fit_logistic(
    prepared: Prepared, rows: Array, weights: Array, c: float, start: Logistic | None
) -> tuple[Logistic, bool]:
    """The model, and whether it converged. With a `start` it is rough: good enough to compare options by."""
    from sklearn.linear_model import LogisticRegression

    data, scale = prepared.data, prepared.features.scale
    present = np.flatnonzero(data.counts if len(rows) == len(data) else np.bincount(data.labels[rows]))
    outputs = len(present) if len(present) > 2 else 1
    newton = outputs * len(scale) <= _NEWTON
    sample, factors = thinned(data, rows, max(_SAMPLE, 40 * len(scale)) if newton else len(rows))
    (points, mean), sample_weights = prepared.scaled(sample), weights[sample] * factors
    estimator = LogisticRegression(
        C=c,
        solver="newton-cholesky" if newton else "lbfgs",
        tol=1e-5 if start or len(sample) < len(rows) else 1e-10,
        max_iter=100 if start else 1000,
        warm_start=start is not None and len(present) == len(data.classes),
    )
    if start:
        estimator.coef_, estimator.intercept_ = start.weights, start.intercepts + start.weights @ (mean * scale)
    estimator.fit(points, data.labels[sample], sample_weights if np.ptp(sample_weights) else None)
    found, converged = (
        np.column_stack([estimator.coef_, estimator.intercept_]),
        estimator.n_iter_.max() < estimator.max_iter,
    )
    if len(sample) < len(rows):
        loss = _Loss(prepared, rows, weights, present, mean, c)
        found, converged = _descend(loss, found, _curvature(found, points, sample_weights, c))
    found[:, -1] -= found[:, :-1] @ (mean * scale)
    if len(data.classes) > max(len(present), 2):
        padded = np.zeros((len(data.classes), found.shape[1]))
        padded[:, -1] = _NEVER
        padded[present] = found if outputs > 1 else np.vstack([0 * found, found])
        found = padded
    return Logistic(prepared.features, found[:, :-1].copy(), found[:, -1].copy()), bool(converged)


@np.errstate(over="ignore")
def _shares(logits: Array) -> Array:
    if len(logits) > 1:
        return softmax(logits, 0)  # type: ignore[no-any-return]
    # Only in float32 does NumPy take many exponentials at a time. Its rounding averages out over the events.
    return 1 / (1 + np.exp(-np.maximum(logits, -80), dtype=np.float32).astype(float))  # type: ignore[no-any-return]


def _curvature(theta: Array, points: Array, weights: Array, c: float) -> Array:
    """The Hessian of the penalised loss. `theta` has a row for each output: its weights, then its intercept."""
    block = np.vstack([points.T, np.ones(len(points))])
    shares, outputs = _shares(theta @ block), range(len(theta))
    hessian: Array = np.block(
        [[block * (weights * shares[a] * ((a == b) - shares[b])) @ block.T for b in outputs] for a in outputs]
    )
    # The intercepts are not penalised, and a softmax does not change if all move alike.
    hessian += np.diag(np.tile([*[1 / c] * points.shape[1], 1e-6], len(theta)))
    return hessian


class _Loss:
    def __init__(self, prepared: Prepared, rows: Array, weights: Array, present: Array, mean: Array, c: float) -> None:
        self._prepared, self._mean, self._c = prepared, mean, c
        data = prepared.data
        self._truth = data.labels == (present if len(present) > 2 else present[1:])[:, None]
        self._weights = weights if len(rows) == len(data) else np.bincount(rows, weights[rows], len(data))

    def gradient(self, theta: Array) -> Array:
        prepared, scale = self._prepared, self._prepared.features.scale
        weights = theta[:, :-1] * scale
        intercepts, step = (theta[:, -1] - weights @ self._mean)[:, None], max(200_000 // len(scale), 256)
        products, sums = np.zeros(weights.shape), np.zeros(len(theta))
        for first in range(0, len(self._weights), step):  # A block stays in cache between its two products.
            part = slice(first, first + step)
            block = prepared.block(part) if prepared.basis else prepared.data.points[:, part]
            errors = (_shares(weights @ block + intercepts) - self._truth[:, part]) * self._weights[part]
            products += errors @ block.T
            sums += errors.sum(1)
        return np.column_stack([(products - sums[:, None] * self._mean) * scale + theta[:, :-1] / self._c, sums])


def _descend(loss: _Loss, theta: Array, hessian: Array) -> tuple[Array, bool]:
    """BFGS. The loss is convex, so a step has gone too far if the slope along it has risen past its first size."""
    inverse, gradient = np.linalg.inv(hessian), loss.gradient(theta).ravel()
    for _ in range(200):
        step = -inverse @ gradient
        if -step @ gradient < 1e-5:  # It is well within a hundredth of a standard error, before this last step.
            return theta + step.reshape(theta.shape), True
        while (after := loss.gradient(theta + step.reshape(theta.shape)).ravel()) @ step > -0.9 * gradient @ step:
            step = step / 4
        theta, change, gradient = theta + step.reshape(theta.shape), after - gradient, after
        if (along := change @ step) > 0:
            turned = inverse @ change
            inverse += (
                np.outer(step, step) * (1 + change @ turned / along) - np.outer(step, turned) - np.outer(turned, step)
            ) / along
    return theta, False
