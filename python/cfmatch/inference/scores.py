"""Every estimator as one score: a model's mean over the target, plus weighted residuals."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.overlap import target_weights
from cfmatch.inference.calibration import weighting_propensity
from cfmatch.learn import Nuisances, in_arm
from cfmatch.neighbors import Neighborhoods


class Units(Protocol):
    """What inference reads of a cohort, or of a trial."""

    @property
    def arm(self) -> Bools: ...
    @property
    def y(self) -> Floats: ...
    @property
    def cluster(self) -> Ints | None: ...


@dataclass(frozen=True)
class Scores:
    """The target's mean outcome in each arm, and each unit's part in the error of those means."""

    means: Floats
    influence: Floats  # units x arms
    weights: Floats  # what the estimator gives each unit's outcome
    extra_variance: float = 0.0  # of the difference, beyond the squared influences
    sets: Ints | None = None  # units that were chosen to resemble each other


def weighted_residuals(cohort: Units, mu: Floats, target: Floats, weights: Floats) -> Scores:
    """Average `mu` over `target`, and add each arm's residuals under `weights`."""
    total = target.sum()
    weights = weights * (total / np.bincount(cohort.arm, weights))[cohort.arm.astype(int)]
    residuals = weights * (cohort.y - in_arm(mu, cohort.arm))
    corrections = np.column_stack([~cohort.arm, cohort.arm]) * residuals[:, None]
    means = (target @ mu + corrections.sum(axis=0)) / total
    return Scores(means, (target[:, None] * (mu - means) + corrections) / total, weights)


def arm_means(cohort: Cohort, weights: Floats) -> Floats:
    """The surfaces of a model without covariates."""
    means = np.bincount(cohort.arm, weights * cohort.y) / np.bincount(cohort.arm, weights)
    return np.tile(means, (len(weights), 1))


def unadjusted(cohort: Cohort) -> Scores:
    weights = cohort.weights
    return weighted_residuals(cohort, arm_means(cohort, weights), weights, weights)


def inverse_weights(cohort: Cohort, propensity: Floats, estimand: str) -> Floats:
    own = np.where(cohort.arm, propensity, 1 - propensity)
    odds = (1 - own) / own
    by_estimand = {
        "ATT": np.where(cohort.arm, 1.0, odds),
        "ATC": np.where(cohort.arm, odds, 1.0),
        "ATE": 1 + odds,
        "ATO": 1 - own,
    }
    return cohort.weights * by_estimand[estimand]


def aipw_weights(
    cohort: Cohort, propensity: Floats, estimand: str, estimated: bool
) -> tuple[Floats, Floats]:
    """Each unit's weight in the target, and that of its residual."""
    target = target_weights(cohort, propensity, estimand)
    if estimand == "ATO" and estimated:
        # The efficient score for a population that is itself estimated; its mean is e(1 − e).
        target = cohort.weights * (cohort.arm - propensity) ** 2
    return target, inverse_weights(cohort, propensity, estimand)


def aipw(cohort: Cohort, nuisances: Nuisances, estimand: str) -> Scores:
    """Eq. 18, with the calibrated propensity and weights normalised within each arm."""
    propensity = weighting_propensity(cohort, nuisances, estimand)
    target, weights = aipw_weights(cohort, propensity, estimand, nuisances.assignment is not None)
    if cohort.strata is not None:
        # Each arm of each stratum takes the stratum's share of the target, as under matching.
        # Calibration may leave one with no weight at all.
        weights += 1e-9 * inverse_weights(cohort, nuisances.own.propensity, estimand)
        cells = 2 * cohort.strata + cohort.arm
        weights *= totals(cohort.strata, target)[cohort.strata] / totals(cells, weights)[cells]
    return weighted_residuals(cohort, nuisances.own.mu, target, weights)


def corrected(cohort: Cohort, found: Neighborhoods, target: Floats, mu: Floats) -> Scores:
    """Matching, less the difference that `mu` predicts between each unit and its donors."""
    return weighted_residuals(cohort, mu, target, target + found.use(target))
