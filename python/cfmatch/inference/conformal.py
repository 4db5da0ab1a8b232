"""Weighted conformal limits for the missing outcome (Lei and Candès, 2021)."""

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.inference.variance import design_effects

CALIBRATION_ROWS = 20_000
_LARGEST_FLOOR = 1.0  # one predicted standard deviation of a miss


def calibration_rows(cohort: Cohort, queries: Bools) -> Bools:
    """A fair draw from the arms that give donors to `queries`."""
    chosen = np.zeros_like(queries)
    for side in np.unique(~cohort.arm[queries]):
        rows = np.flatnonzero(cohort.arm == side)
        chosen[rows[:: len(rows) // CALIBRATION_ROWS + 1]] = True
    return chosen


def weighted_quantiles(scores: Floats, weights: Floats, own: Floats, level: float) -> Floats:
    """For each query, the `level` quantile of `scores` with its `own` weight put at infinity."""
    order = np.argsort(scores)
    mass = np.cumsum(weights[order])
    return np.r_[scores[order], np.inf][np.searchsorted(mass, level * (weights.sum() + own))]


def multipliers(cohort: Cohort, propensity: Floats, scores: Floats, level: float) -> Floats:
    """For each unit, the quantile of the other arm's `scores`, reweighted to resemble its own."""
    found = np.full(len(scores), np.nan)
    # With a rare event most matches miss by nothing, which must not make limits of no width.
    floor = np.min(scores, where=scores > 1e-9, initial=_LARGEST_FLOOR)
    # Where clusters miss together, a query stands for as many rows as miss with it.
    company = design_effects(cohort, scores)
    for side in (False, True):
        odds = cohort.weights * (propensity / (1 - propensity)) ** (-1 if side else 1)
        checks, queries = ~np.isnan(scores) & (cohort.arm == side), cohort.arm != side
        found[queries] = weighted_quantiles(
            np.maximum(scores[checks], floor),
            odds[checks],
            company[int(side)] * odds[queries],
            level,
        )
    return found
