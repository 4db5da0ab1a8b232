"""A diagonal metric under which each unit's neighbours predict its outcome."""

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.training import Training

_STEPS = 40


def smoothing_loss(stretch: Floats, data: Training) -> tuple[float, Floats]:
    """The squared error of a leave-one-out Gaussian smoother, and its gradient in `stretch`."""
    z = data.x * stretch
    # A row's own length cancels when its shares are normalised.
    closeness = 2 * z @ z.T + (np.log(data.weights) - (z**2).sum(axis=1))
    np.fill_diagonal(closeness, -np.inf)
    # The floor keeps subnormal numbers, which are slow, out of the products.
    shares = np.exp(np.maximum(closeness - closeness.max(axis=1, keepdims=True), -60))
    shares /= shares.sum(axis=1, keepdims=True)
    predicted = shares @ data.y
    errors = predicted - data.y
    pull = shares * (data.y - predicted[:, None]) * (2 * data.weights * errors)[:, None]
    slope = 2 * (data.x * (pull @ data.x)).sum(axis=0) - pull.sum(axis=0) @ data.x**2
    return float(data.weights @ errors**2), 2 * stretch * slope


def learn_diagonal(data: Training) -> Floats:
    """Minimise the log of the error within both arms, with a penalty that zeroes idle columns."""
    from scipy.optimize import minimize

    arms = [data.take(data.arm == arm) for arm in (0, 1)]
    rows, columns = data.x.shape
    penalty = 1 / np.sqrt(rows)

    def objective(stretch: Floats) -> tuple[float, Floats]:
        losses, gradients = zip(*(smoothing_loss(stretch, arm) for arm in arms), strict=True)
        loss = sum(losses) + 1e-6 * rows
        return np.log(loss) + penalty * stretch.sum(), sum(gradients) / loss + penalty

    start = np.full(columns, columns**-0.5)
    options = {"maxiter": _STEPS, "ftol": 1e-4}
    return minimize(objective, start, jac=True, bounds=[(0, None)] * columns, options=options).x
