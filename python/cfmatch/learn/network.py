"""Smooth curves along a few learned directions: a very small Bayesian neural network."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.linear import with_constant
from cfmatch.learn.training import Training

_HEADS = np.array([[1.0, 1.0], [-0.5, 0.5]])  # from (mean, effect) to the arms
_SHAPES = 3
_LAST_STEPS = 3


@dataclass(frozen=True)
class Network:
    inner: Floats  # units x the constant and each input
    outer: Floats  # the constant and each shape of each unit x (mean, effect)

    @classmethod
    def of(cls, parameters: Floats, units: int) -> "Network":
        split = len(parameters) - 2 * (1 + _SHAPES * units)
        return cls(parameters[:split].reshape(units, -1), parameters[split:].reshape(-1, 2))

    def shapes(self, inputs: Floats) -> tuple[Floats, Floats]:
        """A line, a bend and a sigmoid of each unit, under a constant; and their slopes."""
        line = self.inner @ inputs
        root = np.sqrt(line**2 + 1)
        sigmoid = line / root
        values = np.concatenate([np.ones_like(line[:1]), line, root - 1, sigmoid])
        return values, np.stack([np.ones_like(line), sigmoid, 1 / (root * root * root)])

    def predict(self, x: Floats) -> Floats:
        return self.shapes(with_constant(x).T)[0].T @ (self.outer @ _HEADS)


def _weighted(data: Training) -> tuple[Floats, Floats, Floats]:
    """The inputs, what multiplies the mean and the effect, and the target: a column per row."""
    root = np.sqrt(data.information)
    inputs = np.ascontiguousarray(with_constant(data.x).T)
    return inputs, _HEADS[:, data.arm.astype(int)] * root, data.y * root


def fit_network(data: Training, units: int, steps: int, more: Training | None = None) -> Network:
    """Damped Gauss-Newton, with the evidence setting a penalty per input and per shape.

    The last steps run on `more` rows, if given: by then a few steps reach their optimum.
    """
    from scipy.linalg import lapack

    rng = np.random.default_rng([data.seed, units])
    width, (inputs, heads, y) = data.x.shape[1], _weighted(data)
    inner = 0.7 * rng.standard_normal((units, width + 1)) / np.sqrt(np.r_[1, np.full(width, width)])
    outer = np.r_[0, 0, 0.03 * rng.standard_normal(2 * _SHAPES * units)]
    if units == 1:  # a lone direction starts at the least-squares one
        line = np.linalg.solve(inputs @ inputs.T + 10 * np.eye(width + 1), inputs @ data.y)[1:]
        inner[0] = np.r_[0, line / ((data.x @ line).std() + 1e-9)]
    theta = np.r_[inner.ravel(), outer]
    shape_groups = width + 2 + (2 * np.repeat(np.arange(_SHAPES), units)[:, None] + [0, 1]).ravel()
    group = np.r_[np.tile(np.arange(width + 1), units), width + 1, width + 1, shape_groups]
    precision = np.r_[1.0, np.full(width, width / 2), 0.01, np.tile([2.0, 10.0], _SHAPES)]
    learned = ~np.isin(np.arange(len(precision)), [0, width + 1])
    noise, damping = 0.3, len(y) * data.efficiency / 50

    def state(theta: Floats) -> tuple[Floats, Floats, Floats]:
        network = Network.of(theta, units)
        values, slopes = network.shapes(inputs)
        return values, slopes, y - (network.outer.T @ values * heads).sum(axis=0)

    switch = steps if more is None else steps - _LAST_STEPS
    for step in range(steps):
        if more is not None and step == switch:
            inputs, heads, y = _weighted(more)
        if step in (0, switch):
            rows, size = len(y), len(y) * data.efficiency
            values, slopes, residual = state(theta)
            jacobian = np.empty((len(theta), rows), dtype=np.float32)
            by_inner, by_outer = np.split(jacobian, [inner.size])
            inputs32, heads32 = inputs.astype(np.float32), heads.astype(np.float32)
        pull = ((Network.of(theta, units).outer[1:] @ heads).reshape(slopes.shape) * slopes).sum(
            axis=0
        )
        np.multiply(
            pull.astype(np.float32)[:, None], inputs32, out=by_inner.reshape(units, -1, rows)
        )
        np.multiply(values.astype(np.float32)[:, None], heads32, out=by_outer.reshape(-1, 2, rows))
        gram = (jacobian @ jacobian.T).astype(float)
        gram[np.diag_indices_from(gram)] *= 1 + 1e-5
        if step >= 4 and step % 2 == 0:
            penalty = noise * precision[group]
            inverse = lapack.dtrtri(lapack.dpotrf(gram + np.diag(penalty), lower=1)[0], lower=1)[0]
            determined = np.clip(1 - penalty * (inverse**2).sum(axis=0), 0, 1)
            freedom = max(size - determined.sum(), size / 10)
            noise = max(float(residual @ residual / freedom), 1e-5)
            used, length = np.bincount(group, determined), np.bincount(group, theta**2)
            wanted = np.clip((used + 0.3) / (length + 3e-4), precision / 4, precision * 4)
            precision = np.where(learned, wanted, precision)
        penalty = noise * precision[group]
        gradient = jacobian @ residual.astype(np.float32) - penalty * theta
        loss = residual @ residual + penalty @ theta**2
        for _ in range(6):
            _, move, failed = lapack.dposv(gram + np.diag(penalty + damping), gradient, lower=1)
            trial = state(theta + move)
            if not failed and trial[2] @ trial[2] + penalty @ (theta + move) ** 2 < loss:
                theta, (values, slopes, residual), damping = theta + move, trial, damping / 3
                break
            damping *= 5
    return Network.of(theta, units)
