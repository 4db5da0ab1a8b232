"""The classical propensity score (Eq. 5)."""

import warnings
from dataclasses import dataclass
from numbers import Real

from cfmatch._checks import require_choice
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import CfmatchWarning, InputError
from cfmatch.geometry.base import Blind, Embedding
from cfmatch.learn import Learning, Nuisances, Predicted
from cfmatch.learn.crossfit import Ensemble
from cfmatch.learn.linear import expit, fit_logistic, logit
from cfmatch.learn.logistic import maximum_likelihood
from cfmatch.learn.nuisances import deal, finite_odds, fit_propensity, pooled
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
class OwnScore:
    """The user's propensity or its logit: from a design's `models`, or else the rows' own."""

    probability: bool
    models: Ensemble | None = None

    def apply(self, chance: Floats) -> Floats:
        return (chance if self.probability else logit(chance))[:, None]

    def __call__(self, rows: Predicted) -> Floats:
        if self.models is None:
            return self.apply(rows.propensity)
        return self.apply(finite_odds(self.models.predict(rows.x).mean[:, 0]))


@dataclass(frozen=True)
class Propensity(Blind):
    """The propensity score, as a `"probability"` or a `"logit"`.

    It is an unpenalised, in-sample logistic regression, unless `propensity_model=` gives a column
    of scores, or an estimator to cross-fit.
    """

    scale: str = "probability"
    name = "propensity"
    condenses = True

    def __post_init__(self) -> None:
        require_choice("scale", self.scale, ("probability", "logit"))

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        if nuisances.learning.propensity_model is None or nuisances.assignment is None:
            return self.embed_blind(cohort, nuisances.learning)
        return self._on_own(pooled(cohort, nuisances.own.propensity))

    def embed_blind(self, cohort: Cohort, learning: Learning) -> Embedding:
        if learning.propensity_model is None:
            return super().embed_blind(cohort, learning)
        if cohort.propensity is not None:
            return self._on_own(cohort.propensity)
        if isinstance(learning.propensity_model, Real):
            raise InputError(
                f"propensity_model={learning.propensity_model!r} gives every unit the same score, "
                "which nothing can be matched on. Use geometry='mahalanobis' with no "
                "propensity_caliper=, or leave propensity_model= out."
            )
        fit = fit_propensity(cohort, learning, deal(cohort, learning))
        return self._on_own(pooled(cohort, finite_odds(fit.out_of_fold.mean[:, 0])), fit.final)

    def _on_own(self, chance: Floats, models: Ensemble | None = None) -> Embedding:
        place = OwnScore(self.scale == "probability", models)
        return Embedding(Points(place.apply(chance.copy())), place)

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
