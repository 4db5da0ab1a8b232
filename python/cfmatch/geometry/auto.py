"""The default geometry."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.learn import Nuisances, Predicted, pool_identical
from cfmatch.learn.linear import logit
from cfmatch.neighbors import Points

# Residual SDs per unit of log odds: it parts units whose odds differ much, and no others.
_LOGIT_WEIGHT = 0.25


@dataclass(frozen=True)
class SurfacesAndLogit:
    scale: float

    def __call__(self, rows: Predicted) -> Floats:
        return np.column_stack([rows.mu, self.scale * logit(rows.propensity)])


@dataclass(frozen=True)
class Auto(Geometry):
    """Both response surfaces and the propensity's logit, all in the outcome's units."""

    name = "auto"

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        sigma = np.sqrt(np.average(nuisances.residuals**2, weights=cohort.weights))
        place = SurfacesAndLogit(_LOGIT_WEIGHT * float(sigma))
        return Embedding(Points(place(pool_identical(cohort, nuisances).own)), place)
