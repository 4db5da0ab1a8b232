"""Exact nearest-neighbour search."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cfmatch import _core
from cfmatch._types import Floats
from cfmatch.kernels.arguments import (
    read_arm,
    read_count,
    read_floats,
    read_margin,
    read_rules,
    read_threads,
)
from cfmatch.kernels.cost import require_affordable
from cfmatch.kernels.eligibility import Eligibility


@dataclass(frozen=True)
class Neighbors:
    """Each query's nearest donors, with identical donors held as one group.

    Donor `j` belongs to the group `donor_group[j]`; groups are numbered in order of first
    appearance. Query `i` has the groups `groups[start[i]:stop[i]]`, nearest first, at
    `distances[start[i]:stop[i]]`. Identical queries share one stretch, and the stretches
    are in no particular order.
    """

    donor_group: NDArray[np.uint32]
    start: NDArray[np.int64]
    stop: NDArray[np.int64]
    groups: NDArray[np.uint32]
    distances: Floats


def opposite_arm_knn(
    z: ArrayLike,
    arm: ArrayLike,
    k: int,
    metric: str = "l1",
    weights: ArrayLike | None = None,
    slack: float = 0.0,
    threads: int | None = None,
) -> tuple[NDArray[np.int64], Floats]:
    """Find each row's `k` nearest rows in the other arm.

    Args:
        z: Coordinates, one row per unit.
        arm: 0 or 1 (or a boolean) for each row.
        k: How many neighbours; at most the size of the smaller arm.
        metric: `"l1"` for `sum(w * |dx|)`, or `"l2"` for `sqrt(sum(w * dx**2))`.
        weights: The non-negative `w` of each column; 1 by default.
        slack: Each distance may exceed the true one of its rank by at most this much.
        threads: The most threads to use; all cores by default. It never changes the answer.

    Returns:
        Row numbers and distances, both n × k, nearest first. Among equally distant rows
        the earlier one comes first.
    """
    k = read_count("k", k)
    indices, distances = _core.opposite_arm_knn(
        read_floats("z", z, ndim=2),
        read_arm(arm),
        k,
        str(metric),
        None if weights is None else read_floats("weights", weights, ndim=1).tolist(),
        read_margin("slack", slack),
        read_threads(threads),
    )
    return indices.reshape(-1, k), distances.reshape(-1, k)


def search(
    queries: ArrayLike,
    donors: ArrayLike,
    k: int,
    *,
    metric: str = "l1",
    tolerance: float = 0.0,
    slack: float = 0.0,
    threads: int | None = None,
    eligible: Eligibility | None = None,
) -> Neighbors:
    """Find each query's `k` nearest donors, and every donor that ties with the last.

    A list holds groups of identical donors until they cover `k` donors (or all of them, if
    there are fewer), then every further group within `tolerance` of that distance.
    `metric`, `slack` and `threads` are as in `opposite_arm_knn`.

    With `eligible`, only the donors that a query may have count, so its list may be short or
    empty. Identical then means alike in coordinates, stratum and caliper values.
    """
    options = (
        read_count("k", k),
        str(metric),
        read_margin("tolerance", tolerance),
        read_margin("slack", slack),
        read_threads(threads),
    )
    if eligible is not None:
        rules = read_rules(queries, donors, eligible)
        (q, q_strata, q_values), (d, d_strata, d_values), widths = rules
        checked = Eligibility(q_strata, d_strata, q_values, d_values, np.array(widths))
        require_affordable(q, d, checked)
        return Neighbors(*_core.search_eligible(rules, *options))
    q, d = read_floats("queries", queries, ndim=2), read_floats("donors", donors, ndim=2)
    require_affordable(q, d, None)
    return Neighbors(*_core.search(q, d, *options))
