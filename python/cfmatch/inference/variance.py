"""The one routine that turns scores into errors, intervals and p-values."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.inference.scores import Scores

DIFFERENCE = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class Estimate:
    value: float
    std_error: float
    freedom: float

    def interval(self, level: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        half = float(stdtrit(self.freedom, (1 + level) / 2)) * self.std_error
        return self.value - half, self.value + half

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        if self.std_error == 0:
            return float(self.value == 0)
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.std_error))


def infer(
    value: float, influence: Floats, weights: Floats, cluster: Ints | None, extra: float = 0.0
) -> Estimate:
    """The variance is the sum of squared influences, totalled by cluster.

    The degrees of freedom are Satterthwaite's: few when a few weights carry the estimate.
    """
    leverage = weights**2
    if cluster is not None:
        influence, leverage = totals(cluster, influence), totals(cluster, leverage)
    freedom = max(leverage.sum() ** 2 / (leverage @ leverage) - 1, 1.0)
    own = float(influence @ influence)
    variance = own + extra if own + extra > 0 else own
    if cluster is not None:
        variance *= 1 + 1 / freedom
    return Estimate(float(value), float(np.sqrt(variance)), float(freedom))


def effect(scores: Scores, cluster: Ints | None) -> Estimate:
    value, influence = scores.means @ DIFFERENCE, scores.influence @ DIFFERENCE
    return infer(float(value), influence, scores.weights, cluster, scores.extra_variance)
