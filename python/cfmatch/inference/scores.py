"""Every estimator as one score: a model's mean over the target, plus weighted residuals."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cfmatch._types import Bools, Floats, Ints, spread
from cfmatch.cohort import Cohort
from cfmatch.learn import in_arm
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
    freedom: float = np.inf  # the most degrees of freedom that the weights allow
    note: str = ""  # how the error departs from the usual formula, if it does

    def spread(self, kept: Bools) -> "Scores":
        """Return these scores of the `kept` units, among others that weigh nothing."""
        if kept.all():
            return self
        influence, weights = spread(kept, self.influence), spread(kept, self.weights)
        sets = None if self.sets is None else spread(kept, self.sets)
        return replace(self, influence=influence, weights=weights, sets=sets)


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


def corrected(cohort: Cohort, found: Neighborhoods, target: Floats, mu: Floats) -> Scores:
    """Matching, less the difference that `mu` predicts between each unit and its donors."""
    return weighted_residuals(cohort, mu, target, target + found.use(target))
