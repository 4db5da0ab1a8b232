"""How the noise varies from unit to unit."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.learn.linear import FREE, ridge
from cfmatch.learn.training import Training, by_blocks

_COLUMNS = 30


@dataclass(frozen=True)
class Noise:
    """The noise SD relative to its usual size: log-linear in the mean, the arm and the columns."""

    columns: Ints
    center: float
    scale: float
    coefficients: Floats

    def _design(self, x: Floats, arm: Bools, mean: Floats) -> Floats:
        design = np.empty((3 + len(self.columns), len(x)))
        design[0], design[1], design[2] = 1.0, (mean - self.center) / self.scale, arm
        design[3:] = x.T[self.columns]
        return np.clip(design, -2.5, 2.5, out=design).T

    def __call__(self, x: Floats, arm: Bools, mean: Floats) -> Floats:
        def log_size(rows: slice) -> Floats:
            return self._design(x[rows], arm[rows], mean[rows]) @ self.coefficients

        logs = by_blocks(log_size, len(x), 2048)
        return np.exp(np.clip(logs, -1.1, 1.1, out=logs), out=logs)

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
