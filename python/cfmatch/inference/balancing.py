"""The one balancing routine: weights tilted to the target, and the error that they cancel.

It reads the units only through sums over blocks, which may be rows in memory or partitions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.inference.basis import Basis, Features, Gram

Sums = dict[Any, Any]
Total = Callable[..., Sums]  # total(work, *args) adds up work(block, *args) over the blocks
Tilts = dict[int, Floats]  # for each arm whose weights move, a coefficient on each function

_STEPS = 60
_HALVINGS = 30
_MOST_LEVERAGE = 0.9
_AMPLE_ROWS = 1000  # for each dense function; their leverage then adds 0.05% to the error


@dataclass(frozen=True)
class Block:
    """Some of the units."""

    features: Features
    arm: Bools
    sampling: Floats  # their sampling weights
    target: Floats  # their weights in the estimand's population
    start: Floats  # the weights of their outcomes, before balancing
    residuals: Floats

    @cached_property
    def _arms(self) -> dict[int, Features]:
        return {}

    def of_arm(self, arm: int) -> Features:
        if arm not in self._arms:
            self._arms[arm] = self.features.take(self.arm == arm)
        return self._arms[arm]

    def weights(self, tilts: Tilts) -> Floats:
        weights = self.start.copy()
        for arm, tilt in tilts.items():
            weights[self.arm == arm] *= np.exp(np.clip(self.of_arm(arm) @ tilt, -50, 50))
        return weights


def _aim(target: Floats, arm: int) -> Floats:
    """Return the sums that an arm must meet: the target's, all under that arm's constant."""
    return np.r_[target[:2].sum() * np.eye(2)[arm], target[2:]]


def _moments(block: Block, tilts: Tilts, curvature: bool) -> Sums:
    weights, sums = block.weights(tilts), Sums()
    for arm in tilts:
        features, own = block.of_arm(arm), weights[block.arm == arm]
        sums[arm] = features.sums(own)
        if curvature:
            sums |= {(arm, name): part for name, part in features.products(own).items()}
    return sums


def _opening(block: Block, tilts: Tilts) -> Sums:
    powers = [[np.sum(block.start[block.arm == arm] ** k) for k in range(3)] for arm in (0, 1)]
    sums = {"target": block.features.sums(block.target), "powers": np.array(powers)}
    return sums | _moments(block, tilts, curvature=True)


def tilt(total: Total, basis: Basis, arms: Sequence[int], tolerance: float = 1e-10) -> Tilts:
    """Return the coefficients for which start · exp(tilt · basis) has the target's means.

    This is Newton's method on the penalised dual of entropy balancing, for each of `arms`.
    The curvature is the costly part, so it is kept for as long as it gives quick progress.
    """
    tilts = {arm: np.zeros(sum(basis.sizes)) for arm in arms}
    sums = total(_opening, tilts)
    aims, penalties = {arm: _aim(sums["target"], arm) for arm in tilts}, {}
    for arm in tilts:
        rows, mass, squares = sums["powers"][arm]
        mean = aims[arm][arm] / rows
        penalties[arm] = mean * basis.penalties(rows, rows * squares / mass**2)
    enough = tolerance * sums["target"][:2].sum()

    def loss(tilts: Tilts, sums: Sums) -> float:
        return sum(sums[a][a] - aims[a] @ t + penalties[a] @ t**2 / 2 for a, t in tilts.items())

    grams, last = {}, np.inf
    for _ in range(_STEPS):
        for arm in tilts:
            if (arm, "dense") in sums:
                parts = {name: sums[arm, name] for name in ("dense", "cross", "levels")}
                grams[arm] = Gram.of(parts, penalties[arm])
        slopes = {arm: aims[arm] - sums[arm] - penalties[arm] * tilts[arm] for arm in tilts}
        steps = {arm: grams[arm].solve(slopes[arm]) for arm in tilts}
        gain = sum(slopes[arm] @ steps[arm] for arm in tilts)
        if gain < enough:
            break
        before, stale = loss(tilts, sums), gain > last / 20
        for size in 0.5 ** np.arange(_HALVINGS):
            moved = {arm: tilts[arm] + size * steps[arm] for arm in tilts}
            sums = total(_moments, moved, stale and size == 1)
            if loss(moved, sums) <= before - size * gain / 10:
                break
        else:
            break
        if size < 1:
            sums = total(_moments, moved, True)
        tilts, last = moved, gain
    return tilts


def ridge_sums(block: Block) -> Sums:
    features, sampling = block.features, block.sampling
    sums = {"rows": len(sampling), "residuals": features.sums(sampling * block.residuals)}
    return sums | {"target": features.sums(block.target)} | features.products(sampling)


@dataclass(frozen=True)
class Cancelled:
    """The part of the residuals that balancing cancels: their ridge regression on the basis.

    It is fitted to both arms under the sampling weights. Within an arm and under the balanced
    weights, it would pass through the heavy units and hide their noise.
    """

    slopes: Floats
    mean: float  # of the covariates' part, over the target
    taking: Floats  # the squares of a unit's dense functions times this are what its residual lost
    level_taking: Floats  # and this is what it lost to each of its levels

    @classmethod
    def of(cls, sums: Sums, basis: Basis) -> "Cancelled":
        """Solve the regression from the total of `ridge_sums`."""
        from scipy.linalg import lapack

        weight, target = np.trace(sums["dense"][:2, :2]) / sums["rows"], sums["target"]
        penalties = weight * basis.penalties(sums["rows"])
        gram = Gram.of(sums, penalties)
        slopes = gram.solve(sums["residuals"])
        mean = float(target[2:] @ slopes[2:] / target[:2].sum())
        # A residual keeps 1 − 2h + h² of its noise, which is 1 − h less the penalty's part. The
        # kernel's part is left out, since the kernel is there only where it has signal to leave.
        whitening, lines = lapack.dtrtri(gram.root.T)[0], sum(basis.sizes[:2])
        shrinking = whitening @ whitening[:lines].T * np.sqrt(penalties[:lines])
        level_taking = (1 + penalties[len(whitening) :] / gram.sizes) / gram.sizes
        taking = np.hstack([whitening, shrinking])
        ample = sums["rows"] > _AMPLE_ROWS * len(taking)
        return cls(slopes, mean, taking[:, :0] if ample else taking, level_taking)

    def _unexplained(self, block: Block) -> Floats:
        """Return the share of its noise that each unit's residual keeps."""
        scores, levels = block.features.dense @ self.taking, block.features.levels
        lost = np.einsum("ij,ij->i", scores, scores), levels @ self.level_taking
        return np.prod([1 - np.minimum(block.sampling * each, _MOST_LEVERAGE) for each in lost], 0)

    def columns(self, block: Block) -> Floats:
        """Return each unit's part of the regression about its mean, and its net residual (HC2)."""
        fitted = block.features @ self.slopes
        net = (block.residuals - fitted) / np.sqrt(self._unexplained(block))
        return np.column_stack([fitted - self.slopes[block.arm * 1] - self.mean, net])
