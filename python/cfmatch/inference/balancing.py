"""The one balancing routine: tilt the weights to the target, then regress out what is left.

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


def tilt(total: Total, basis: Basis, tilts: Tilts, tolerance: float = 1e-10) -> Tilts:
    """Return the coefficients for which start · exp(tilt · basis) has the target's means.

    This is Newton's method on the penalised dual of entropy balancing, from the given `tilts`.
    The curvature is the costly part, so it is kept for as long as it gives quick progress.
    """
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


def untilted(basis: Basis, arms: Sequence[int]) -> Tilts:
    return {arm: np.zeros(sum(basis.sizes)) for arm in arms}


def _ridge_sums(block: Block, tilts: Tilts) -> Sums:
    features, weights = block.features, block.weights(tilts)
    sums: Sums = {arm: features.sums(weights * (block.arm == arm)) for arm in (0, 1)}
    sums |= {"rows": len(weights), "target": features.sums(block.target)}
    sums["residuals"] = features.sums(block.sampling * block.residuals)
    sums["misses"] = np.bincount(block.arm, weights * block.residuals, 2)
    return sums | features.products(block.sampling)


@dataclass(frozen=True)
class Balance:
    """The tilts, and a ridge regression of both arms' residuals on the basis.

    The regression joins the surfaces, which corrects for the imbalance that the penalty leaves.
    """

    tilts: Tilts
    scales: Floats  # take each arm's weights to the target's total
    slopes: Floats
    leans: Floats  # functions x arms: how the correction of each arm's mean weighs a residual
    whitening: Floats  # of the dense functions, for their leverage
    sizes: Floats  # of the levels, for theirs
    misses: Floats | None  # each arm's mean residual, if the error must do without the regression

    @classmethod
    def of(cls, total: Total, basis: Basis, tilts: Tilts, independent: bool) -> "Balance":
        """The regression can absorb what rows share, so its residuals serve `independent` ones."""
        from scipy.linalg import lapack

        sums = total(_ridge_sums, tilts)
        mean = np.trace(sums["dense"][:2, :2]) / sums["rows"]
        gram = Gram.of(sums, mean * basis.penalties(sums["rows"]))
        masses = np.array([sums[arm][arm] for arm in (0, 1)])
        scales = sums["target"][:2].sum() / masses
        left = [_aim(sums["target"], arm) - scales[arm] * sums[arm] for arm in (0, 1)]
        return cls(
            tilts,
            scales,
            gram.solve(sums["residuals"]),
            np.column_stack([gram.solve(each) for each in left]),
            lapack.dtrtri(gram.root.T)[0],
            gram.sizes,
            None if independent else sums["misses"] / masses,
        )

    def _unexplained(self, block: Block) -> Floats:
        """Return one less each unit's leverage."""
        scores, levels = block.features.dense @ self.whitening, block.features.levels
        left = 1 - block.sampling * np.einsum("ij,ij->i", scores, scores)
        left *= 1 - block.sampling * (levels @ (1 / self.sizes))
        return np.maximum(left, 1 - _MOST_LEVERAGE)

    def apply(self, block: Block) -> tuple[Floats, Floats, Floats]:
        """Return the weights and, by arm, what is added to the surfaces and to the influences."""
        arm, features = block.arm.astype(int), block.features
        weights = block.weights(self.tilts) * self.scales[arm]
        fitted = features @ self.slopes
        shifts = (fitted - self.slopes[arm])[:, None] + self.slopes[:2]
        own = np.eye(2)[arm] * weights[:, None]
        reach = own + block.sampling[:, None] * (features @ self.leans)
        net = block.residuals - fitted
        if self.misses is None:
            parts = reach * (net / np.sqrt(self._unexplained(block)))[:, None]
        else:
            parts = reach * (block.residuals - self.misses[arm])[:, None]
            parts += block.target[:, None] * (self.misses - shifts)
        return weights, shifts, parts - own * net[:, None]
