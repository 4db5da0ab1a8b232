"""Geometries of the cross-fitted response surfaces."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._checks import require_choice, require_flag, require_weight
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.placing import Responses
from cfmatch.geometry.samples import deviation
from cfmatch.learn import Nuisances
from cfmatch.neighbors import Points

# Each axis is a combination of mu0, mu1 and the propensity.
_MU0, _MU1, _PROPENSITY = np.eye(3)
_SCORES = {"control": _MU0, "treated": _MU1, "mean": (_MU0 + _MU1) / 2}


def _along(nuisances: Nuisances, *axes: Floats) -> Embedding:
    place = Responses(np.column_stack([axis for axis in axes if axis.any()]))
    return Embedding(Points(place(nuisances.own)), place)


@dataclass(frozen=True)
class Prognostic(Geometry):
    """One predicted outcome (Eq. 6): under `"control"`, when `"treated"`, or their `"mean"`."""

    score: str = "control"
    name = "prognostic"

    def __post_init__(self) -> None:
        require_choice("score", self.score, _SCORES)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        return _along(nuisances, _SCORES[self.score])


@dataclass(frozen=True)
class Effect(Geometry):
    """The predicted effect (Eq. 7). Units that respond alike can still differ in level."""

    name = "effect"

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        return _along(nuisances, _MU1 - _MU0)


@dataclass(frozen=True)
class Counterfactual(Geometry):
    """L1 distance on both surfaces and the propensity (Eqs. 9 and 16).

    Args:
        w0: The weight of the control surface.
        w1: The weight of the treated surface.
        propensity_weight: λ, in standard deviations of the outcome.
        effect_weight: The weight of a further coordinate, the predicted effect.
        relative: False takes λ in the outcome's own unit, as Eq. 16 is written.
    """

    w0: float = 1.0
    w1: float = 1.0
    propensity_weight: float = 0.25
    effect_weight: float = 0.0
    relative: bool = True
    name = "counterfactual"

    def __post_init__(self) -> None:
        for setting in ("w0", "w1", "propensity_weight", "effect_weight"):
            require_weight(setting, getattr(self, setting))
        require_flag("relative", self.relative)
        if not (self.w0 or self.w1):
            raise InputError("w0 and w1 are both 0. Give at least one surface a positive weight.")

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        unit = deviation(cohort.y, cohort.weights) if self.relative else 1.0
        embedding = _along(
            nuisances,
            self.w0 * _MU0,
            self.w1 * _MU1,
            self.propensity_weight * unit * _PROPENSITY,
            self.effect_weight * (_MU1 - _MU0),
        )
        return replace(embedding, points=Points(embedding.points.z, "l1", (self.w0, self.w1)))
