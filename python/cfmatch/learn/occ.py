"""Orthogonal counterfactual coordinates: a pseudo-outcome per arm, and its denoising."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.learn.crossfit import CrossFit, Learner, cross_fit
from cfmatch.learn.nuisances import Nuisances, Predicted
from cfmatch.learn.training import Training, in_arm

# These values only place units, so a little bias is a fair price for bounded noise.
LEAST_PROPENSITY = 0.02
_LABEL = "Denoising the pseudo-outcomes"


def _inverse_weights(cohort: Cohort, nuisances: Nuisances) -> Floats:
    """One over the probability of each unit's own arm, floored relative to that arm's share."""
    propensity = nuisances.own.propensity
    treated = np.average(cohort.arm, weights=cohort.weights)
    share = np.where(cohort.arm, treated, 1 - treated)
    own = np.where(cohort.arm, propensity, 1 - propensity)
    return 1 / np.maximum(own, 2 * share * LEAST_PROPENSITY)


def pseudo_outcomes(cohort: Cohort, nuisances: Nuisances) -> Floats:
    """A column per arm. Their difference is the AIPW score (Eq. 18)."""
    correction = _inverse_weights(cohort, nuisances) * nuisances.residuals
    return nuisances.own.mu + np.column_stack([~cohort.arm, cohort.arm]) * correction[:, None]


@dataclass(frozen=True)
class Denoised:
    """A blend of the first surfaces and the second learner's predictions."""

    second: CrossFit
    surface_share: float
    second_share: float

    def __call__(self, rows: Predicted) -> Floats:
        return self.blend(rows.mu, self.second.predict(rows.x).mean)

    def blend(self, mu: Floats, second: Floats) -> Floats:
        return self.surface_share * mu + self.second_share * second[: len(mu)]


def denoise_corrections(cohort: Cohort, nuisances: Nuisances, learner: Learner) -> Denoised:
    """Keep the surfaces, and learn only what the pseudo-outcomes add to them.

    That addition has the mean of the arm's inverse-weighted residuals, and fitting those
    spares the learner the zeros of the other arm.
    """
    learning, residuals = nuisances.learning, nuisances.residuals
    weights = cohort.weights * _inverse_weights(cohort, nuisances)
    data = Training(cohort.x, cohort.arm, residuals, weights / weights.mean(), learning.seed)
    second = cross_fit(learner, data, nuisances.dealings, learning.workers, _LABEL)
    # When the surfaces were already right, the learner has found only noise: shrink it away.
    found = in_arm(second.out_of_fold.mean, cohort.arm)
    slope = (weights * found) @ residuals / (weights @ found**2 or 1.0)
    return Denoised(second, 1.0, float(np.clip(slope, 0, 1)))


def denoise_pseudo_outcomes(cohort: Cohort, nuisances: Nuisances, learner: Learner) -> Denoised:
    """Regress each pseudo-outcome on the covariates. Every row serves once in each arm."""
    learning = nuisances.learning
    data = Training(
        np.vstack([cohort.x, cohort.x]),
        np.repeat([False, True], len(cohort.arm)),
        pseudo_outcomes(cohort, nuisances).T.ravel(),
        np.tile(cohort.weights, 2),
        learning.seed,
    )
    dealings = [np.tile(folds, 2) for folds in nuisances.dealings]
    return Denoised(cross_fit(learner, data, dealings, learning.workers, _LABEL), 0.0, 1.0)
