"""Filling gaps from the features that are there, by a low-rank model of how they vary together."""

import numpy as np

from ..events.kernels.jit import Array


def completed(values: Array, loadings: Array) -> Array:
    """A standardised block with each NaN replaced by its expected value, given the event's other values.

    Events are taken to be `loadings @ z` plus noise, with z and the noise standard normal up to one common factor.
    """
    absent = np.isnan(values)
    filled, holed = np.where(absent, 0, values), np.flatnonzero(absent.any(0))
    # The products of stacked matrices are made one by one, so an event's result does not depend on the others.
    for start in range(0, len(holed), step := 1 + (1 << 18) // loadings.size):
        events = holed[start : start + step]
        seen = np.ascontiguousarray(loadings.T * ~absent.T[events, None])
        known = np.ascontiguousarray(filled.T[events, :, None])
        factors = np.linalg.solve(seen @ loadings + np.eye(loadings.shape[1]), seen @ known)
        filled[:, events] = np.where(absent[:, events], (loadings @ factors)[:, :, 0].T, filled[:, events])
    return filled
