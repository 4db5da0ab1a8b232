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
    """Each arm's linear fit to the units that matching uses, at every unit."""
    used = [(cohort.arm == arm) & (weights > 0) for arm in (0, 1)]
    lines = [leave_one_out(cohort.x[at], cohort.y[at], weights[at])[0] for at in used]
    return with_constant(cohort.x) @ np.column_stack(lines)


def abadie_imbens(
    cohort: Cohort,
    found: Neighborhoods,
    twins: Neighborhoods,
    target: Floats,
    mu: Floats,
    correct: bool,
) -> Scores:
    """Matching with the Abadie-Imbens variance; `twins` holds each donor's nearest in its arm."""
    scores = corrected(cohort, found, target, mu)
    y = cohort.y - in_arm(mu, cohort.arm) if correct else cohort.y
    sign = np.where(cohort.arm, 1.0, -1.0)
    effects = np.nan_to_num(sign * (y - found.mean(y))) + correct * (mu[:, 1] - mu[:, 0])
    if not correct:
        means = np.bincount(cohort.arm, scores.weights * y) / target.sum()
        scores = replace(scores, means=means)
    noise = (y - twins.mean(y)) ** 2 / (1 + twins.variance_of_mean(np.ones(len(y))))
    use = found.use(target)
    reuse = use**2 + 2 * target * use - found.use(target, power=2)
    spread = target * (effects - np.diff(scores.means))
    variance = (spread @ spread + reuse @ np.nan_to_num(noise)) / target.sum() ** 2
    # The influences then supply only what this formula lacks: covariance within clusters.
    own = np.sum(np.diff(scores.influence) ** 2)
    return replace(scores, extra_variance=float(variance - own))
