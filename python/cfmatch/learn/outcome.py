"""The default model of both response surfaces."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.boosting import Trees, boost
from cfmatch.learn.crossfit import Learner, Training
from cfmatch.learn.linear import FREE, ridge, with_constant
from cfmatch.learn.stacking import simplex_weights


@dataclass(frozen=True)
class Surfaces:
    center: float
    scale: float
    linear: Floats
    trees: Trees

    def predict(self, x: Floats) -> Floats:
        base, effect = (with_constant(x) @ self.linear.reshape(2, -1).T).T
        arms = [
            [
                base + (a - 0.5) * effect,
                self.trees.predict(np.column_stack([x, np.full(len(x), a)])),
            ]
            for a in (0, 1)
        ]
        return self.center + self.scale * np.moveaxis(np.array(arms), 2, 0)


def _fit(data: Training) -> Surfaces:
    center, scale = data.y.mean(), data.y.std() or 1.0
    y = (data.y - center) / scale
    base = with_constant(data.x)
    blocks = np.concatenate([np.r_[FREE, np.full(data.x.shape[1], block)] for block in (0, 1)])
    linear = ridge(np.hstack([base, base * (data.arm - 0.5)[:, None]]), y, data.weights, blocks)
    trees = boost(np.column_stack([data.x, data.arm]), y, data.weights, 60)
    return Surfaces(center, scale, linear.coefficients, trees)


@dataclass(frozen=True)
class Mixture:
    weights: Floats

    def combine(self, x: Floats, members: Floats) -> Floats:
        return members @ self.weights


def _stack(data: Training, members: Floats) -> Mixture:
    own = members[np.arange(len(members)), data.arm.astype(int)]
    return Mixture(simplex_weights(own - data.y[:, None], data.weights))


OUTCOME_LEARNER = Learner(_fit, _stack)
