"""Giving skewed and heavy-tailed columns a shape on which smooth curves are easy to learn."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, Ints

_SKEWED = 0.7
_HEAVY_TAILED = 8.0  # kurtosis
_LEVELS = 48
_SHAPE_ROWS = 16_000  # enough to tell which columns to bend


@dataclass(frozen=True)
class Unskew:
    """Clips every column to its range, so that nothing is extrapolated, and bends some."""

    bounds: Floats
    columns: Ints
    curves: tuple[Floats, ...]  # for each of `columns`, values over their normal scores

    def __call__(self, x: Floats) -> Floats:
        x = np.clip(x, *self.bounds)
        for column, (values, scores) in zip(self.columns, self.curves, strict=True):
            x[:, column] = np.interp(x[:, column], values, scores)
        return x

    @classmethod
    def fit(cls, x: Floats) -> "Unskew":
        bounds = np.array([x.min(axis=0), x.max(axis=0)])
        few = x[:: len(x) // _SHAPE_ROWS + 1]
        z = (few - few.mean(axis=0)) / (few.std(axis=0) + 1e-30)
        cubes = z * z * z
        uneven = (np.abs(cubes.mean(axis=0)) > _SKEWED) | ((cubes * z).mean(axis=0) > _HEAVY_TAILED)
        inside = (x[:, uneven] > bounds[0, uneven]) & (x[:, uneven] < bounds[1, uneven])
        columns = np.flatnonzero(uneven)[inside.any(axis=0)]
        return cls(bounds, columns, tuple(_normal_scores(x[:, column]) for column in columns))


def _normal_scores(column: Floats) -> Floats:
    from scipy.special import ndtr, ndtri

    ordered = np.sort(column)
    places = (ndtr(np.linspace(-3.5, 3.5, _LEVELS)) * len(ordered)).astype(int)
    values = np.unique(np.r_[ordered[0], ordered[places], ordered[-1]])
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, side="right")
    scores = ndtri(ranks / (2 * len(ordered)))
    spread = np.interp(ordered, values, scores)
    return np.array([values, (scores - spread.mean()) / spread.std()])
