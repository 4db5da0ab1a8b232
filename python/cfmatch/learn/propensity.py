"""The default propensity model."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.boosting import Trees, boost
from cfmatch.learn.crossfit import Learner, Training
from cfmatch.learn.linear import expit, fit_logistic, with_constant
from cfmatch.learn.stacking import simplex_weights


@dataclass(frozen=True)
class Assignment:
    """A logistic regression, alone and with boosted trees on top."""

    linear: Floats
    trees: Trees

    def predict(self, x: Floats) -> Floats:
        score = with_constant(x) @ self.linear
        return np.column_stack([score, score + self.trees.predict(x)])[:, None]


def _fit(data: Training) -> Assignment:
    linear = fit_logistic(data.x, data.y, data.weights)
    start = with_constant(data.x) @ linear
    trees = boost(data.x, data.y, data.weights, 40, start, objective="binary", lambda_l2=5.0)
    return Assignment(linear, trees)


@dataclass(frozen=True)
class LogitMixture:
    weights: Floats

    def combine(self, x: Floats, members: Floats) -> Floats:
        return expit(members @ self.weights)


def _stack(data: Training, members: Floats) -> LogitMixture:
    """Minimise the log loss by reweighted least squares on the simplex."""
    scores = members[:, 0]
    mixture = np.full(scores.shape[1], 1 / scores.shape[1])
    for _ in range(4):
        score = scores @ mixture
        fitted = expit(score)
        curvature = np.maximum(fitted * (1 - fitted), 1e-4)
        working = score + (data.y - fitted) / curvature
        mixture = simplex_weights(scores - working[:, None], data.weights * curvature)
    return LogitMixture(mixture)


PROPENSITY_LEARNER = Learner(_fit, _stack)
