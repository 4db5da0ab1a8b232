"""Matching estimators with the variance of Abadie and Imbens."""

from dataclasses import replace

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.inference.scores import Scores, corrected
from cfmatch.learn import in_arm
from cfmatch.learn.linear import leave_one_out, with_constant
from cfmatch.neighbors import Neighborhoods


def regression_on_donors(cohort: Cohort, weights: Floats) -> Floats:
    """Each arm's weighted linear fit, at every unit. An arm without weight needs none: it is 0."""
    lines = np.zeros((cohort.x.shape[1] + 1, 2))
    for arm in (0, 1):
        if (at := (cohort.arm == arm) & (weights > 0)).any():
            lines[:, arm] = leave_one_out(cohort.x[at], cohort.y[at], weights[at])[0]
    return with_constant(cohort.x) @ lines


@np.errstate(divide="ignore", invalid="ignore")  # a unit may have found only itself
def local_variance(cohort: Cohort, twins: Neighborhoods) -> Floats:
    """The outcome's sample variance over each unit and its twins; NaN without any."""
    # Centred, or a large mean would cancel the squares' digits.
    y = cohort.y - np.take([cohort.y[cohort.arm == arm].mean() for arm in (0, 1)], cohort.arm)
    own, mean = cohort.weights / (cohort.weights + twins.mass), twins.mean(y)
    squares = own * (y - mean) ** 2 + np.maximum(twins.mean(y**2) - mean**2, 0.0)
    expected = 1 + own - (1 - own) * twins.variance_of_mean(np.ones(len(y)))  # at unit variance
    return np.where(twins.count > 0, squares / expected, np.nan)


def abadie_imbens(
    cohort: Cohort,
    found: Neighborhoods,
    twins: Neighborhoods,
    target: Floats,
    mu: Floats,
    correct: bool,
) -> Scores:
    """Matching with the Abadie-Imbens variance; `twins` holds each donor's nearest in its arm."""
    use = found.use(target)
    if correct:
        mu = regression_on_donors(cohort, use)
    scores = corrected(cohort, found, target, mu)
    y = cohort.y - in_arm(mu, cohort.arm) if correct else cohort.y
    sign = np.where(cohort.arm, 1.0, -1.0)
    effects = np.nan_to_num(sign * (y - found.mean(y))) + correct * (mu[:, 1] - mu[:, 0])
    if not correct:
        means = np.bincount(cohort.arm, scores.weights * y) / target.sum()
        scores = replace(scores, means=means)
    reuse = use**2 + 2 * target * use - found.use(target, power=2)
    gaps = effects - np.diff(scores.means)
    # A rule may leave a donor no twin. The effects' spread bounds its noise from above.
    outcomes = 1 + np.nan_to_num(found.variance_of_mean(np.ones(len(y))))
    pooled = float(target @ gaps**2 / (target @ outcomes))
    noise = np.nan_to_num(local_variance(cohort, twins), nan=pooled)
    variance = (target**2 @ gaps**2 + reuse @ noise) / target.sum() ** 2
    # The influences then supply only what this formula lacks: covariance within clusters.
    own = np.sum(np.diff(scores.influence) ** 2)
    return replace(scores, extra_variance=float(variance - own))
