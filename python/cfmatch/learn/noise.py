"""How the noise varies from unit to unit."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.learn.linear import FREE, ridge
from cfmatch.learn.training import Training

_COLUMNS = 30


@dataclass(frozen=True)
class Noise:
    """The noise SD relative to its usual size: log-linear in the mean, the arm and the columns."""

    columns: Ints
    center: float
    scale: float
    coefficients: Floats

    def _design(self, x: Floats, arm: Bools, mean: Floats) -> Floats:
        features = np.column_stack([(mean - self.center) / self.scale, arm, x[:, self.columns]])
        return np.column_stack([np.ones(len(x)), np.clip(features, -2.5, 2.5)])

    def __call__(self, x: Floats, arm: Bools, mean: Floats) -> Floats:
        return np.exp(np.clip(self._design(x, arm, mean) @ self.coefficients, -1.1, 1.1))

    @classmethod
    def fit(cls, data: Training, mean: Floats) -> "Noise":
        size = np.abs(data.y - mean)
        excess = size / (size.mean() or 1.0) - 1
        columns = np.argsort(-np.abs(excess @ data.x), kind="stable")
        if len(columns) > _COLUMNS:  # among many, the best would be chosen for their noise
            columns = columns[:_COLUMNS]
            columns = columns[np.abs(excess @ data.x[:, columns]) > 3 * np.linalg.norm(excess)]
        blank = cls(np.sort(columns), float(mean.mean()), float(mean.std()) or 1.0, np.empty(0))
        blocks = np.r_[FREE, 0, 1, np.full(len(columns), 2)]
        fit = ridge(blank._design(data.x, data.arm, mean), excess, np.ones(len(size)), blocks)
        return cls(blank.columns, blank.center, blank.scale, fit.coefficients)
