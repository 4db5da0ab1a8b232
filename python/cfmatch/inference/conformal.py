"""Weighted conformal limits for the missing outcome (Lei and Candès, 2021)."""

import numpy as np

from cfmatch._types import Floats


def weighted_quantiles(scores: Floats, weights: Floats, own: Floats, level: float) -> Floats:
    """For each query, the `level` quantile of `scores` with its `own` weight put at infinity."""
    order = np.argsort(scores)
    mass = np.cumsum(weights[order])
    return np.r_[scores[order], np.inf][np.searchsorted(mass, level * (weights.sum() + own))]
