"""Finding neighbours, and choosing how many each unit keeps."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.learn import OutOfFold, in_arm
from cfmatch.neighbors.neighborhoods import Neighborhoods, Points, blocks_by_arm
from cfmatch.neighbors.rules import Limits, Rules


@dataclass(frozen=True)
class Queries:
    """Points that ask for donors of one arm each, with their predicted outcome in that arm."""

    z: Floats
    asking: Bools
    arm: Bools
    target: Floats
    within_arm: bool = False  # they are the cohort's own units, asking in their own arm

    @classmethod
    def of(cls, z: Floats, asking: Bools, arm: Bools, mu: Floats | None) -> "Queries":
        return cls(z, asking, arm, np.zeros(len(z)) if mu is None else in_arm(mu, arm))


def find_neighbors(
    points: Points,
    cohort: Cohort,
    nuisances: OutOfFold | None,
    queries: Queries,
    rules: Rules,
    limits: Limits | None = None,
) -> Neighborhoods:
    """A fixed k needs no `nuisances`. `limits` apply when the cohort's own units ask."""
    blocks, leave_out = blocks_by_arm(cohort, queries.asking, queries.arm, queries.within_arm)
    found = Neighborhoods.search(
        points,
        cohort.weights,
        queries.z,
        blocks,
        rules.max_k if isinstance(rules.k, str) else rules.k,
        leave_out=leave_out,
        limits=limits,
        threads=rules.threads,
    )
    if nuisances is not None and isinstance(rules.k, str):
        found = _shortened(found, points, nuisances, queries, rules)
    return found.lightened(points, queries.z)


def _shortened(
    found: Neighborhoods, points: Points, nuisances: OutOfFold, queries: Queries, rules: Rules
) -> Neighborhoods:
    # The bound looks at distances alone; "auto" looks at how far the predictions are apart.
    by_gap, weights, served = rules.k == "auto", found.weights, found.matched
    donors, asking = np.zeros((found.group.max() + 1, 3)), np.zeros((served.sum(), 3))
    donors[:, 0], donors[:, 1] = found.by_group(weights), found.by_group(weights**2)
    noise = nuisances.noise
    if by_gap:
        mass = donors[:, 0]
        donors[:, 2] = found.by_group(weights * nuisances.fitted) / np.where(mass > 0, mass, 1)
        asking[:, 0] = queries.target[served]
    else:  # Eq. 15, multiplied through by w²
        noise = noise * np.square(points.arm_weights)
    asking[:, 1] = np.where(queries.arm[served], noise[1], noise[0])
    if found.leave_out:
        asking[:, 2] = weights[served]
    lists = found.lists
    shorter, _ = replace(lists, start=lists.start[served], stop=lists.stop[served]).shorten(
        donors,
        asking,
        slope=0.0 if by_gap else 1.0,
        offset=0.0 if by_gap else 2 * (rules.epsilon or 0.0),
        tolerance=points.tolerance,
    )
    lists.stop[served] = shorter.stop  # in place: nothing else has seen these lists yet
    return found
