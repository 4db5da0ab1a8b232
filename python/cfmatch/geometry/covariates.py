"""Geometries of the covariates alone."""

from dataclasses import dataclass

import numpy as np

from cfmatch._checks import require_flag, require_whole
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.geometry.base import Blind, Embedding
from cfmatch.geometry.placing import Projected, Scaled
from cfmatch.learn import Learning
from cfmatch.learn.linear import principal_axes
from cfmatch.neighbors import Points

_EXPLAINED = 0.9


def _straight_line(cohort: Cohort, place: Scaled | Projected) -> Embedding:
    return Embedding(Points(place.apply(cohort.x), "l2"), place)


def _column_scales(cohort: Cohort, standardize: bool) -> Floats:
    width = cohort.x.shape[1]
    return np.ones(width) if standardize else np.abs(cohort.encoder.scale[:width])


@dataclass(frozen=True)
class Euclidean(Blind):
    """Straight-line distance (Eq. 4), in standard deviations or in the columns' own units."""

    standardize: bool = True
    name = "euclidean"

    def __post_init__(self) -> None:
        require_flag("standardize", self.standardize)

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        return _straight_line(cohort, Scaled.of(_column_scales(cohort, self.standardize)))


@dataclass(frozen=True)
class Mahalanobis(Blind):
    """Distance in units of the pooled within-arm covariance."""

    name = "mahalanobis"
    condenses = True

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        x, arm, weights = cohort.x, cohort.arm, cohort.weights
        means = np.array([np.average(x, axis=0, weights=weights * (arm == a)) for a in (0, 1)])
        squares, axes = principal_axes(x - means[arm.astype(int)], weights)
        rows, columns = x.shape
        if columns > rows - 2 and len(squares) >= rows - 2:
            raise InputError(
                f"The covariates encode to {columns:,} columns, and {rows:,} rows can give the "
                f"covariance of at most {rows - 2:,}. Use fewer, or geometry='pca' or 'euclidean'."
            )
        return _straight_line(cohort, Projected(axes * np.sqrt((rows - 2) / squares)))


@dataclass(frozen=True)
class PCA(Blind):
    """Straight-line distance along the leading principal components.

    Args:
        components: How many; by default the fewest that hold 90% of the variance.
        standardize: Whether columns are in standard deviations, or in their own units.
    """

    components: int | None = None
    standardize: bool = True
    name = "pca"

    def __post_init__(self) -> None:
        require_flag("standardize", self.standardize)
        if self.components is not None:
            require_whole("components", self.components, 1)

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        scales = _column_scales(cohort, self.standardize)
        center = np.average(cohort.x, axis=0, weights=cohort.weights)
        squares, axes = principal_axes((cohort.x - center) * scales, cohort.weights)
        count = self.components or np.searchsorted(squares.cumsum(), _EXPLAINED * squares.sum()) + 1
        return _straight_line(cohort, Projected(scales[:, None] * axes[:, :count]))
