"""Geometries of the covariates alone."""

from dataclasses import dataclass

from cfmatch.cohort import Cohort
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.learn import Nuisances
from cfmatch.neighbors import Points


@dataclass(frozen=True)
class Euclidean(Geometry):
    """Straight-line distance (Eq. 4), in standard deviations or in the columns' own units."""

    standardize: bool = True
    name = "euclidean"
    uses_outcomes = False

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        scale = 1.0 if self.standardize else cohort.encoder.scale
        return Embedding(Points(cohort.x * scale, "l2"), lambda rows: rows.x * scale)
