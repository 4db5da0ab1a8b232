"""A regression on many columns whose signal may lie along any axis, however weak."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.linear import least_squares, principal_axes, with_constant

# An axis's prior variance, in units of the noise: a size times a power of the axis's share...
_SIZES = np.geomspace(1e-2, 1e8, 31)
_POWERS = (0.5, 1.0, 1.5, 2.0)  # 1 is ridge regression
# ...and, for the few axes that stand out, one of these on top.
_STANDING_OUT = np.array([0.0, 10.0, 100.0, 1000.0, 10_000.0])
_NO_VARIANCE = 1e-11  # as a share of the largest: the rounding of 32-bit vectors
_MOST_LEVERAGE = 0.98


@dataclass(frozen=True)
class Slopes:
    """Coefficients of a block, and how leaving each row out would move them."""

    coefficients: Floats
    reach: Floats  # rows x axes: the move along each axis
    axes: Floats
    residuals: Floats  # each row's, when it is left out

    def left_out(self, block: Floats) -> Floats:
        """Each row's score from the other rows' targets."""
        return block @ self.coefficients - np.einsum("ij,ij->i", block @ self.axes, self.reach)


@dataclass(frozen=True)
class Spectrum:
    """A block's principal axes, once the `free` columns have explained what they can."""

    design: Floats
    solver: Floats
    leverage: Floats
    root: Floats  # of the weights
    squares: Floats
    axes: Floats  # scaled so that `scores` is orthonormal
    scores: Floats

    @classmethod
    def of(cls, block: Floats, free: Floats, weights: Floats) -> "Spectrum":
        weights = weights / weights.mean()
        design, (solver, leverage) = with_constant(free), least_squares(free, weights)
        rest = block - design @ (solver @ block)
        squares, axes = principal_axes(rest, weights)
        real = squares > _NO_VARIANCE * np.einsum("i,ij,ij->", weights, block, block)
        squares, axes = squares[real], axes[:, real] / np.sqrt(squares[real])
        root = np.sqrt(weights)
        return cls(design, solver, leverage, root, squares, axes, rest @ axes * root[:, None])

    def unshrunk(self, target: Floats) -> Floats:
        """Return coefficients for `target` that are least squares on all but the weakest axes."""
        kept = self.squares / (self.squares + self.squares.mean() * len(self.squares) / len(target))
        return self.axes @ (kept * (target * self.root @ self.scores))

    def fit(self, target: Floats) -> Slopes:
        rest = (target - self.design @ (self.solver @ target)) * self.root
        moments, total = rest @ self.scores, float(rest @ rest)
        nothing = Slopes(np.zeros(len(self.axes)), 0 * self.scores, self.axes, rest / self.root)
        if not (len(moments) and total > 1e-12 * len(target) * target.var() > 0):
            return nothing
        freedom = max(len(target) - self.leverage.sum(), len(moments))
        kept, slope = _shrinkage(moments, self.squares / self.squares[0], total, freedom)
        # The slope, not the share kept: a row also sways which axes stand out.
        leverage = np.minimum(self.leverage + self.scores**2 @ slope, _MOST_LEVERAGE)
        left = (rest - self.scores @ (kept * moments)) / (1 - leverage)
        reach = self.scores * slope * left[:, None]
        # With no signal, leaving a row out tilts its score against its target, and gives it away.
        if kept @ moments**2 <= rest @ np.einsum("ij,ij->i", self.scores, reach):
            return nothing
        return Slopes(self.axes @ (kept * moments), reach, self.axes, left / self.root)


def _shrinkage(
    moments: Floats, shares: Floats, total: float, freedom: float
) -> tuple[Floats, Floats]:
    """The posterior's share of each moment, and the slope of its mean in that moment."""
    squares = moments**2
    outside = max(total - squares.sum(), 1e-10 * total)
    smooth = 1 + np.concatenate([np.outer(_SIZES, shares**power) for power in _POWERS])
    noises = (outside + (squares / smooth).sum(axis=1)) / freedom
    noise = noises[np.argmin(freedom * np.log(noises) + np.log(smooth).sum(axis=1))]
    odds = np.ones((len(_STANDING_OUT), len(moments)))
    odds[1:] = 1 / np.arange(1, len(moments) + 1) / (len(odds) - 1)
    variances = smooth[:, None] + _STANDING_OUT[:, None]  # priors x components x axes
    chances = np.log(odds) - np.log(variances) / 2
    for _ in range(3):
        logs = chances - squares / (2 * noise * variances)
        top = logs.max(axis=1)
        relative = np.exp(logs - top[:, None])
        best = np.argmax((top + np.log(relative.sum(axis=1))).sum(axis=1))
        posterior = relative[best] / relative[best].sum(axis=0)
        lost = (posterior / variances[best]).sum(axis=0)
        doubt = (posterior * (1 / variances[best] - lost) ** 2).sum(axis=0) * squares / noise
        noise = (outside + squares @ lost) / freedom
    return 1 - lost, 1 - lost + doubt
