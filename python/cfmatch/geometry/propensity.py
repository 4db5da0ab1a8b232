"""The classical propensity score (Eq. 5)."""

import warnings
from dataclasses import dataclass

import numpy as np

from cfmatch._checks import require_choice
from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import CfmatchWarning
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.covariates import principal_axes
from cfmatch.learn import Nuisances, Predicted
from cfmatch.learn.linear import expit, fit_logistic, with_constant
from cfmatch.neighbors import Points

_CONVERGED = 1e-10
# Under separation each step moves the logit by about 1. Many more, and rounding would hide that.
_MOST_STEPS = 30


@dataclass(frozen=True)
class Score:
    """A logistic regression's probability or logit. The constant comes first."""

    coefficients: Floats
    probability: bool

    def apply(self, x: Floats) -> Floats:
        score = self.coefficients[0] + x @ self.coefficients[1:, None]
        return expit(score) if self.probability else score

    def __call__(self, rows: Predicted) -> Floats:
        return self.apply(rows.x)


def _maximum_likelihood(x: Floats, arm: Bools, weights: Floats) -> Floats | None:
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


@dataclass(frozen=True)
class Propensity(Geometry):
    """An unpenalised, in-sample logistic regression, as a `"probability"` or a `"logit"`."""

    scale: str = "probability"
    name = "propensity"
    uses_outcomes = False

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, ("probability", "logit"))

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        coefficients = _maximum_likelihood(cohort.x, cohort.arm, cohort.weights)
        if coefficients is None:
            warnings.warn(
                "The covariates tell the arm of some units for certain, so logistic regression "
                "has no fit. The score is penalised, and those units have no true counterpart.",
                CfmatchWarning,
                stacklevel=3,
            )
            coefficients = fit_logistic(cohort.x, cohort.arm.astype(float), cohort.weights)
        place = Score(coefficients, self.scale == "probability")
        return Embedding(Points(place.apply(cohort.x)), place)
