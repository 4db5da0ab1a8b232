"""The default geometry."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.learn import Nuisances, Predicted
from cfmatch.learn.linear import logit
from cfmatch.neighbors import Points

# A nearly constant propensity is mostly noise, and is not stretched to full size.
_LEAST_LOGIT_SD = 0.5


@dataclass(frozen=True)
class Auto(Geometry):
    """Both response surfaces and the propensity's logit, all in the outcome's units."""

    name = "auto"

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        sigma = np.sqrt(np.average(nuisances.residuals**2, weights=cohort.weights))
        scale = sigma / max(logit(nuisances.own.propensity).std(), _LEAST_LOGIT_SD)

        def place(rows: Predicted) -> Floats:
            return np.column_stack([rows.mu, scale * logit(rows.propensity)])

        return Embedding(Points(place(nuisances.own)), place)
