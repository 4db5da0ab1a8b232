"""Finding neighbours, and choosing how many each unit keeps."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.learn import Nuisances, in_arm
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
    nuisances: Nuisances | None,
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
    if nuisances is None or not isinstance(rules.k, str):
        return found
    # The bound looks at distances alone; "auto" looks at how far the predictions are apart.
    by_gap = rules.k == "auto"
    mass = found.by_group(cohort.weights)
    predicted = found.by_group(cohort.weights * nuisances.fitted) / np.where(mass > 0, mass, 1)
    own_weight = cohort.weights if leave_out else np.zeros(len(queries.z))
    noise = nuisances.noise[queries.arm.astype(int)]
    if not by_gap:  # Eq. 15, multiplied through by w²
        noise = noise * np.take(points.arm_weights, queries.arm) ** 2
    lists, _ = found.lists.shorten(
        np.column_stack([mass, found.by_group(cohort.weights**2), by_gap * predicted]),
        np.column_stack([by_gap * queries.target, noise, own_weight]),
        slope=0.0 if by_gap else 1.0,
        offset=0.0 if by_gap else 2 * (rules.epsilon or 0.0),
        tolerance=points.tolerance,
    )
    return replace(found, lists=lists)
