"""The surrogate index: the outcome that a unit's surrogates and covariates foretell."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.encoders import Network
from cfmatch.learn.linear import FREE, expit, logistic, with_constant
from cfmatch.trial.recipe import Effort, improve, linear_network

INDEXES = ("linear", "forest", "covariates")


@dataclass(frozen=True)
class LinearIndex:
    """Least squares, or logistic regression for a 0/1 outcome, so that it extrapolates."""

    network: Network
    binary: bool
    covariance: Floats  # of the surrogates' coefficients

    @staticmethod
    def features(s: Floats, phi: Floats, baseline: Floats) -> Floats:
        """With the baseline beside them, the surrogates' slopes owe nothing to curves in φ."""
        return np.hstack([s - baseline[:, :-1], phi, baseline])

    @classmethod
    def fit(
        cls, s: Floats, phi: Floats, baseline: Floats, y: Floats, binary: bool, how: Effort | None
    ) -> "LinearIndex":
        design = with_constant(cls.features(s, phi, baseline))
        count, width = s.shape[1], design.shape[1]
        if binary:
            blocks = np.r_[FREE, np.zeros(count, dtype=int), np.ones(width - count - 1, dtype=int)]
            slopes = logistic(design, y, np.ones(len(y)), blocks)
            fitted = expit(design @ slopes)
            bread = np.linalg.pinv(
                (design.T * (fitted * (1 - fitted))) @ design, 1e-9, hermitian=True
            )
        else:
            bread = np.linalg.pinv(design.T @ design, 1e-9, hermitian=True)
            slopes = bread @ (design.T @ y)
            fitted = design @ slopes
        parts = design @ bread[:, 1 : count + 1] * (y - fitted)[:, None]
        network = linear_network(slopes[1:, None], slopes[:1], (), 0)
        if how is not None:
            start = linear_network(slopes[1:, None], slopes[:1], (32, 32), how.seed)
            (network,) = improve([start], design[:, 1:], y[:, None], binary, how) or [network]
        return cls(network, binary, parts.T @ parts * len(y) / max(len(y) - width, 1))

    def predict(self, s: Floats, phi: Floats, baseline: Floats) -> Floats:
        score = self.network.encode(self.features(s, phi, baseline))[:, 0]
        return expit(score) if self.binary else score

    def effect_variance(
        self, s: Floats, baseline: Floats, index: Floats, arm: Bools, filled: Floats
    ) -> float:
        """What the history's error, and filled gaps, add to the variance of the mean effect."""
        slope = index * (1 - index) if self.binary else np.ones(len(index))
        moved = (s - baseline[:, :-1]) * slope[:, None]
        shift = moved[arm].mean(axis=0) - moved[~arm].mean(axis=0)
        weights = slope.mean() * self.network.skip[: len(shift), 0]
        return float(shift @ self.covariance @ shift + weights**2 @ filled)


@dataclass(frozen=True)
class ForestIndex:
    """The paper's forest, with or without the surrogates. It cannot extrapolate."""

    forest: Any
    uses_surrogates: bool

    def predict(self, s: Floats, phi: Floats, baseline: Floats) -> Floats:
        return self.forest.predict(np.hstack([phi, s]) if self.uses_surrogates else phi)
