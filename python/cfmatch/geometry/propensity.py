"""The classical propensity score (Eq. 5)."""

import warnings
from dataclasses import dataclass

from cfmatch._checks import require_choice
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import CfmatchWarning
from cfmatch.geometry.base import Blind, Embedding
from cfmatch.learn import Learning, Predicted
from cfmatch.learn.linear import expit, fit_logistic
from cfmatch.learn.logistic import maximum_likelihood
from cfmatch.neighbors import Points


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


@dataclass(frozen=True)
class Propensity(Blind):
    """An unpenalised, in-sample logistic regression, as a `"probability"` or a `"logit"`."""

    scale: str = "probability"
    name = "propensity"
    condenses = True

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, ("probability", "logit"))

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        coefficients = maximum_likelihood(cohort.x, cohort.arm, cohort.weights)
        if coefficients is None:
            warnings.warn(
                "The covariates tell the arm of some units for certain, so logistic regression "
                "has no fit. The score is penalised, and those units have no true counterpart.",
                CfmatchWarning,
                stacklevel=5,
            )
            coefficients = fit_logistic(cohort.x, cohort.arm.astype(float), cohort.weights)
        place = Score(coefficients, self.scale == "probability")
        return Embedding(Points(place.apply(cohort.x)), place)
