"""The default estimator: the surfaces' mean over the target, plus balanced residuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints, add, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.strata import MODELLED_LEVELS
from cfmatch.cohort.threads import in_threads
from cfmatch.inference.balancing import Block, Cancelled, Sums, ridge_sums, tilt
from cfmatch.inference.basis import Basis
from cfmatch.inference.scores import Scores, weighted_residuals
from cfmatch.learn import Nuisances
from cfmatch.learn.training import row_blocks

_HELD_CELLS = 1e7  # a larger basis is worked out again on each pass


def propensity_bounds(cohort: Cohort, sizes: Floats | Ints) -> tuple[float, float]:
    """Return the bounds at which a unit outweighs its arm's mean by the root of the arm's size.

    A fit's most extreme odds are its least certain, and the tilt restores what the bounds cut.
    """
    controls, treated = totals(cohort.arm, cohort.weights)
    odds = treated / controls * np.sqrt([1 / sizes[1], sizes[0]])
    low, high = odds / (1 + odds)
    return float(low), float(high)


def bounded(propensity: Floats, arm: Bools, bounds: tuple[float, float]) -> Floats:
    return np.where(arm, np.maximum(propensity, bounds[0]), np.minimum(propensity, bounds[1]))


def weighting_propensity(cohort: Cohort, nuisances: Nuisances, arm: Bools) -> Floats:
    """Return the propensity behind the units' weights in `arm`: bounded, unless it is known."""
    propensity = nuisances.steady_propensity
    if nuisances.assignment is None:
        return propensity
    return bounded(propensity, arm, propensity_bounds(cohort, np.bincount(cohort.arm)))


def many_strata(cohort: Cohort) -> Ints | None:
    """Strata too many to model. Their levels cancel only in each stratum's total."""
    if cohort.strata is None:
        return None
    shared = np.intersect1d(cohort.strata[cohort.arm], cohort.strata[~cohort.arm])
    return cohort.strata if len(shared) > MODELLED_LEVELS else None


def by_stratum(cohort: Cohort, target: Floats, weights: Floats) -> Floats:
    """Give each arm of each stratum the stratum's share of the target, as matching does."""
    if cohort.strata is None:
        return weights
    cells = 2 * cohort.strata + cohort.arm
    return weights / totals(cells, weights)[cells] * totals(cohort.strata, target)[cohort.strata]


def start(cohort: Cohort, nuisances: Nuisances, estimand: Estimand) -> tuple[Floats, Floats]:
    """Return each unit's weight in the target, and that of its outcome before balancing."""
    weigh = estimand.target if nuisances.assignment is None else estimand.efficient_target
    target = weigh(cohort, nuisances.own.propensity)
    weights = estimand.inverse_weights(cohort, weighting_propensity(cohort, nuisances, cohort.arm))
    return target, by_stratum(cohort, target, weights)


@dataclass(frozen=True)
class Blocks:
    """A cohort in memory, as the balancing routine reads it."""

    block: Callable[[int], Block]
    count: int
    threads: int | None

    @classmethod
    def of(
        cls, cohort: Cohort, nuisances: Nuisances, basis: Basis, target: Floats, start: Floats
    ) -> "Blocks":
        dense, levels = sum(basis.sizes[:3]), sum(basis.sizes[3:])
        # Each block's cross-products must stay small beside the block.
        spans = row_blocks(len(target), max(16_384, 8 * dense, 4 * levels))

        def block(at: int) -> Block:
            rows = spans[at]
            arm, strata = cohort.arm[rows], None if cohort.strata is None else cohort.strata[rows]
            given = cohort.weights, target, start, nuisances.residuals
            return Block(basis(cohort.x[rows], arm, strata), arm, *(each[rows] for each in given))

        held = len(target) * dense <= _HELD_CELLS or len(spans) == 1
        threads = nuisances.learning.workers.threads if len(spans) > 1 else 1
        return cls(cache(block) if held else block, len(spans), threads)

    def each(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        return in_threads(lambda at: work(self.block(at), *args), range(self.count), self.threads)

    def total(self, work: Callable[..., Sums], *args: Any) -> Sums:
        return add(self.each(work, *args))


def welch_freedom(squares: float, fourths: float) -> float:
    """Return the degrees of freedom of a sum of squared residuals, from its weights' powers."""
    return float(squares**2 / fourths)


def balanced(
    cohort: Cohort, nuisances: Nuisances, target: Floats, start: Floats, arms: Sequence[int]
) -> Scores:
    """Balance `arms` to the target from the weights `start`, and score the units."""
    basis = Basis.of(cohort, nuisances, len(target))
    blocks = Blocks.of(cohort, nuisances, basis, target, start)
    tilts = tilt(blocks.total, basis, arms)
    weights = by_stratum(cohort, target, np.concatenate(blocks.each(Block.weights, tilts)))
    arm, residuals = cohort.arm, nuisances.residuals
    scores = weighted_residuals(cohort, nuisances.own.mu, target, weights)
    weights = scores.weights
    # A regression can absorb what the rows of a cluster share, and so it serves only lone rows.
    if cohort.cluster is None and many_strata(cohort) is None:
        cancelled = Cancelled.of(blocks.total(ridge_sums), basis)
        shift, net = np.concatenate(blocks.each(cancelled.columns)).T
    else:
        misses = totals(arm, weights * residuals) / totals(arm, weights)
        shift, net = np.zeros(1), residuals - misses[arm * 1]
    surfaces = nuisances.own.mu - target @ nuisances.own.mu / target.sum() + shift[:, None]
    influence = target[:, None] * surfaces + np.column_stack([~arm, arm]) * (weights * net)[:, None]
    freedom = welch_freedom(np.sum(weights**2), np.sum(weights**4))
    return replace(scores, influence=influence / target.sum(), freedom=freedom)


def aipw(
    cohort: Cohort, nuisances: Nuisances, estimand: Estimand, arms: Sequence[int] | None = None
) -> Scores:
    """Eq. 18. A known propensity needs no balancing; `arms` are those whose means are wanted."""
    target, weights = start(cohort, nuisances, estimand)
    if nuisances.assignment is None:
        return weighted_residuals(cohort, nuisances.own.mu, target, weights)
    return balanced(cohort, nuisances, target, weights, arms or estimand.donor_arms)
