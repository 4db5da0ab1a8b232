"""The plain maps from rows to points that geometries share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.learn import Predicted


@dataclass(frozen=True)
class Scaled:
    """Some covariates, each times its weight."""

    columns: Ints
    weights: Floats

    @classmethod
    def of(cls, weights: Floats) -> "Scaled":
        columns = np.flatnonzero(weights)
        return cls(columns, weights[columns])

    def apply(self, x: Floats) -> Floats:
        return x.take(self.columns, axis=1) * self.weights

    def __call__(self, rows: Predicted) -> Floats:
        return self.apply(rows.x)


@dataclass(frozen=True)
class Projected:
    """A linear map of the covariates."""

    axes: Floats

    def apply(self, x: Floats) -> Floats:
        return x @ self.axes

    def __call__(self, rows: Predicted) -> Floats:
        return self.apply(rows.x)


@dataclass(frozen=True)
class Responses:
    """A linear map of both surfaces and the propensity."""

    axes: Floats  # 3 x dimensions

    def __call__(self, rows: Predicted) -> Floats:
        return np.column_stack([rows.mu, rows.propensity]) @ self.axes


@dataclass(frozen=True)
class Joined:
    """Several maps side by side, each times its scale."""

    parts: tuple[Callable[[Predicted], Floats], ...]
    scales: tuple[float, ...]

    def __call__(self, rows: Predicted) -> Floats:
        return np.hstack([s * part(rows) for part, s in zip(self.parts, self.scales, strict=True)])
