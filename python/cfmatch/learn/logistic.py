"""Logistic regression without a penalty."""

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.learn.linear import expit, principal_axes, with_constant

_CONVERGED = 1e-10
# Under separation each step moves the logit by about 1. Many more, and rounding would hide that.
_MOST_STEPS = 30


def maximum_likelihood(x: Floats, arm: Bools, weights: Floats) -> Floats | None:
    """Newton's method on whitened columns, which have full rank. None when no maximum exists."""
    design = with_constant(x)
    squares, axes = principal_axes(design, weights)
    whiten = axes * np.sqrt(len(x) / squares)
    design, sign = design @ whiten, np.where(arm, 1.0, -1.0)
    coefficients = np.zeros(len(squares))
    for _ in range(_MOST_STEPS):
        miss = expit(-sign * (design @ coefficients))
        curvature = (design.T * (weights * miss * (1 - miss))) @ design
        try:
            step = np.linalg.solve(curvature, (weights * sign * miss) @ design)
        except np.linalg.LinAlgError:
            return None
        coefficients += step
        if np.abs(step).max() < _CONVERGED * max(1.0, np.abs(coefficients).max()):
            return whiten @ coefficients
    return None
