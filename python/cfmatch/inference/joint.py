"""Intervals and p-values that hold for a whole family of contrasts at once (max-t)."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from cfmatch._types import Floats

_DIRECTIONS = 2**17
_NODES = 2**10


@dataclass(frozen=True, eq=False)
class LargestOf:
    """The largest of several correlated |z|: a chi radius, times a reach that the direction sets.

    The radius is integrated exactly and the directions are fixed, so the answer never varies
    and small p-values keep their precision. It works on the scale of p-values, which lets each
    contrast keep its own degrees of freedom.
    """

    reach: Floats
    dimensions: int
    count: int

    @classmethod
    def contrasts(cls, rows: Floats, covariance: Floats) -> "LargestOf":
        """Each of `rows` combines estimates that have this `covariance`."""
        scale = np.sqrt(np.diag(covariance))
        scale = np.where(scale > 0, scale, 1.0)
        values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
        # The symmetric root is continuous in the covariance, which the vectors' signs are not.
        loadings = rows * scale @ (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
        loadings /= np.where(lengths > 0, lengths, 1.0)
        directions = np.random.default_rng(0).standard_normal((len(scale), _DIRECTIONS))
        directions /= np.linalg.norm(directions, axis=0)
        reach = reduce(np.maximum, (np.abs(loading @ directions) for loading in loadings))
        nodes = np.sort(reach).reshape(_NODES, -1).mean(axis=1)
        return cls(np.maximum(nodes, 1e-12), len(scale), len(rows))

    def adjusted(self, p_value: float) -> float:
        """The chance that the family's smallest p-value is this small, when nothing differs."""
        from scipy.special import chdtrc, ndtri

        chance = chdtrc(self.dimensions, (ndtri(p_value / 2) / self.reach) ** 2).mean()
        return float(np.clip(chance, p_value, min(self.count * p_value, 1.0)))

    def level_of_each(self, level: float) -> float:
        """The level at which every interval must be taken, for all to hold together at `level`."""
        from scipy.optimize import brentq

        def excess(share: float) -> float:
            return self.adjusted(share * (1 - level)) - (1 - level)

        return 1 - float(brentq(excess, 0.5 / self.count, 1.0)) * (1 - level)
