"""Matching estimators with the variance of Abadie and Imbens."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.inference.scores import Scores, corrected
from cfmatch.inference.variance import effect
from cfmatch.learn import in_arm
from cfmatch.learn.heads import condense
from cfmatch.learn.linear import least_squares
from cfmatch.neighbors import Neighborhoods

_TOLERATED = 1.25  # times the textbook variance
_SLOPES_COUNT = (
    "The error of corrected matching includes that of the correction's slopes, which add over a "
    "quarter to its variance here. The textbook formula takes them as known."
)


@dataclass(frozen=True)
class Correction:
    """Each arm's linear fit to its donors, weighted by their use."""

    mu: Floats  # 0 in an arm without donors, which needs none
    influence: Floats  # units x arms: what the textbook variances leave out
    inflation: float  # of the variance by the slopes, under equal noise

    @classmethod
    def fit(cls, cohort: Cohort, target: Floats, use: Floats) -> "Correction":
        mu, influence = np.zeros((2, len(use), 2))
        weights = target + use
        implied = weights.copy()
        x = condense(cohort, outcomes=True)[1] if cohort.blocks else cohort.x
        for arm in (0, 1):
            if not (at := (cohort.arm == arm) & (use > 0)).any():
                continue
            solver, leverage = least_squares(x[at], use[at])
            line = solver @ cohort.y[at]
            mu[:, arm] = line[0] + x @ line[1:]
            # Through the slopes, a donor's outcome also reaches whatever imbalance is left.
            imbalance = np.where(cohort.arm == arm, -use, target) @ x
            implied[at] += imbalance @ solver[1:]
            reach = implied[at] / np.sqrt(1 - leverage) - weights[at]
            influence[at, arm] = reach * (cohort.y[at] - mu[at, arm]) / target.sum()
        return cls(mu, influence, float(implied @ implied / (weights @ weights)))

    def allowed_for(self, cohort: Cohort, textbook: Scores) -> Scores:
        """The textbook error takes the slopes as known. It stands unless that matters."""
        if self.inflation <= _TOLERATED:
            return textbook
        influence = textbook.influence + self.influence
        full = replace(textbook, influence=influence, extra_variance=0.0, note=_SLOPES_COUNT)
        return max(full, textbook, key=lambda scores: effect(cohort, scores).std_error)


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
