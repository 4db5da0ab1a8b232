"""The one routine that turns scores into errors, intervals and p-values."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, totals
from cfmatch.cohort import Cohort
from cfmatch.inference.scores import Scores

DIFFERENCE = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class Estimate:
    value: float
    std_error: float
    freedom: float

    def interval(self, level: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        half = float(stdtrit(self.freedom, (1 + level) / 2)) * self.std_error
        return self.value - half, self.value + half

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        if self.std_error == 0:
            return float(self.value == 0)
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.std_error))


def effective_sizes(cohort: Cohort, weights: Floats) -> Floats:
    """Kish's effective number of units, or of clusters, in each arm."""
    parts = [weights * (cohort.arm == arm) for arm in (0, 1)]
    if cohort.cluster is not None:
        parts = [totals(cohort.cluster, part) for part in parts]
    return np.array([part.sum() ** 2 / (part @ part) for part in parts])


def infer(
    cohort: Cohort, value: float, influence: Floats, weights: Floats, extra: float = 0.0
) -> Estimate:
    """The variance is the sum of squared influences, totalled by cluster.

    The degrees of freedom follow the arm with the smaller effective size.
    """
    freedom = max(effective_sizes(cohort, weights).min() - 1, 1.0)
    if cohort.cluster is not None:
        influence = totals(cohort.cluster, influence)
    own = float(influence @ influence)
    variance = own + extra if own + extra > 0 else own
    if cohort.cluster is not None:
        variance *= 1 + 1 / freedom
    return Estimate(float(value), float(np.sqrt(variance)), float(freedom))


def effect(cohort: Cohort, scores: Scores) -> Estimate:
    value, influence = scores.means @ DIFFERENCE, scores.influence @ DIFFERENCE
    return infer(cohort, float(value), influence, scores.weights, scores.extra_variance)


def log_ratio(cohort: Cohort, scores: Scores, odds: bool) -> Estimate:
    """The log of the risk ratio or of the odds ratio, by the delta method."""
    risks = scores.means
    if not ((risks > 1e-9) & (risks < 1 - 1e-9)).all():
        return Estimate(np.nan, np.nan, 1.0)
    rest = 1 - risks if odds else np.ones(2)
    value, slopes = np.log(risks / rest) @ DIFFERENCE, DIFFERENCE / (risks * rest)
    return infer(cohort, float(value), scores.influence @ slopes, scores.weights)
