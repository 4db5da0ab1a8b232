"""Orthogonal counterfactual coordinates."""

from dataclasses import dataclass
from typing import Any

from cfmatch._checks import require_choice
from cfmatch.cohort import Cohort
from cfmatch.cohort.encoder import Layout
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.learn import Nuisances
from cfmatch.learn.crossfit import Learner
from cfmatch.learn.estimators import as_learner
from cfmatch.learn.occ import denoise_corrections, denoise_pseudo_outcomes, pseudo_outcomes
from cfmatch.learn.outcome import OUTCOME_LEARNER
from cfmatch.neighbors import Points

_TARGETS = {"correction": denoise_corrections, "pseudo_outcome": denoise_pseudo_outcomes}


@dataclass(frozen=True)
class RawOCC(Geometry):
    """Both pseudo-outcomes as they are. They hold the unit's outcome, which a new row lacks."""

    name = "occ_raw"

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        return Embedding(Points(pseudo_outcomes(cohort, nuisances)), None)


@dataclass(frozen=True)
class OCC(Geometry):
    """Both pseudo-outcomes, denoised by a second cross-fitted learner.

    Args:
        model: A scikit-learn regressor, fitted per arm. By default, the built-in learner.
        target: `"correction"` learns only what the pseudo-outcomes add to the surfaces;
            `"pseudo_outcome"` learns them whole.
    """

    model: Any = None
    target: str = "correction"
    name = "occ"

    def __post_init__(self) -> None:
        require_choice("target", self.target, _TARGETS)
        self._learner()

    def _learner(self, layout: Layout | None = None) -> Learner:
        if self.model is None:
            return OUTCOME_LEARNER
        return as_learner(self.model, "model", per_arm=True, binary=False, layout=layout)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        place = _TARGETS[self.target](cohort, nuisances, self._learner(cohort.encoder.as_listed))
        z = place.blend(nuisances.own.mu, place.second.out_of_fold.mean)
        return Embedding(Points(z), place)
