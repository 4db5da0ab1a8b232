"""How far to trust each unit's counterfactual, and when to give none."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, totals
from cfmatch.cohort import Cohort
from cfmatch.inference.variance import design_effects, effective_sizes
from cfmatch.learn import OutOfFold, Predicted, in_arm
from cfmatch.neighbors import Neighborhoods

_DOUBTS = 2.5  # errors of the surface that the bias bound allows for


@dataclass(frozen=True)
class Errors:
    """Of each query's counterfactual, as an estimate of its mean outcome in the donors' arm."""

    bias_bound: Floats
    rmse: Floats


@dataclass(frozen=True)
class Trust:
    bias_bound: Floats
    rmse: Floats
    unsupported: Bools
    abstains: Bools


def _identical_share(cohort: Cohort, donor_arm: Bools, found: Neighborhoods) -> Floats:
    """The weight on donors with the unit's own covariates: any surface errs alike for them."""
    cells = 2 * cohort.twin_group
    own, wanted, size = cells + cohort.arm, cells + donor_arm, cells[-1] + 2
    # Only when they all share the group that heads the unit's list is each of them a donor.
    lowest, highest = np.full(size, np.iinfo(np.intp).max), np.zeros(size, dtype=np.intp)
    np.minimum.at(lowest, own, found.group)
    np.maximum.at(highest, own, found.group)
    nearest = found.lists.groups.take(found.lists.start, mode="clip")
    used = (lowest[wanted] == nearest) & (highest[wanted] == nearest)
    mass = totals(own, cohort.weights, size)[wanted] - found.leave_out * cohort.weights
    return np.minimum(used * mass / found.mass, 1)


def estimated_errors(
    cohort: Cohort,
    nuisances: OutOfFold,
    own_noise: Floats,
    donor_arm: Bools,
    found: Neighborhoods,
    new: Predicted | None = None,
    whole: tuple[Floats, Floats] | None = None,
) -> Errors:
    """The bias is the gap that the surfaces predict, give or take their own error.

    The queries are the cohort's own units, unless they are `new` rows. Where `cohort` is only a
    part, `whole` has each arm's effective size and mean squared spread.
    """
    rows = nuisances.own if new is None else new
    spread = nuisances.own.spread
    if whole is None:
        sizes = effective_sizes(replace(cohort, cluster=None), cohort.weights)
        whole = sizes, (spread**2).mean(axis=0)
    level = nuisances.noise / whole[0]
    # Fits can agree by chance, so part of the doubt is the usual one; and they share the rows,
    # so they cannot show the error of the level, which the arm's size sets.
    usual = 0.3 * whole[1] + 2 * level
    doubt = found.variance_of_mean(in_arm(spread, cohort.arm) ** 2)
    doubt += 0.7 * in_arm(rows.spread, donor_arm) ** 2 + np.where(donor_arm, usual[1], usual[0])
    if new is None and cohort.twin_group[-1] + 1 < len(doubt):
        doubt *= (1 - _identical_share(cohort, donor_arm, found)) ** 2
    noise = found.variance_of_mean(own_noise)
    # What donors share with their cluster-mates does not average out.
    noise += (level * (design_effects(cohort, nuisances.residuals) - 1))[donor_arm.astype(int)]
    gap = np.abs(found.mean(nuisances.fitted) - in_arm(rows.mu, donor_arm))
    noise += gap**2 + doubt
    gap += _DOUBTS * np.sqrt(doubt, out=doubt)
    return Errors(gap, np.sqrt(noise, out=noise))


def guaranteed_errors(
    own_noise: Floats, found: Neighborhoods, epsilon: float, arm_weight: Floats
) -> Errors:
    """Eq. 14 and 15, for a distance known to be within `epsilon` of the true one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        bound = (
            np.where(arm_weight > 0, found.distance + 2 * epsilon, 1 + found.distance) / arm_weight
        )
    return Errors(bound, np.sqrt(bound**2 + found.variance_of_mean(own_noise)))


def decide(
    outcome_sd: float, errors: Errors, unsupported: Bools, abstain: float | str | None
) -> Trust:
    """Return the errors, with the queries that get no answer under the rule `abstain`."""
    if abstain is None:
        abstains = np.zeros_like(unsupported)
    elif isinstance(abstain, str):
        abstains = unsupported | (errors.bias_bound > outcome_sd)
    else:
        abstains = unsupported | (errors.rmse > abstain)
    return Trust(errors.bias_bound, errors.rmse, unsupported, abstains)
