"""Matching without replacement."""

from typing import Any

import numpy as np

from cfmatch import kernels
from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.neighbors.neighborhoods import Neighborhoods, Points
from cfmatch.neighbors.optimal import optimal
from cfmatch.neighbors.rules import Limits, Rules


def assign(
    points: Points,
    cohort: Cohort,
    asking: Bools,
    rules: Rules,
    limits: Limits | None,
    score: Floats | None,
    seed: int,
) -> Neighborhoods:
    """Give each unit in `asking`, which is one arm, up to k donors of its own.

    Greedy matching serves first the units whose score makes donors scarcest or, without a score,
    the closest pair.
    """
    # Identical rows lie in order of outcome, which must not decide who is chosen.
    deck = np.random.default_rng(seed).permutation(cohort.blind_order)
    queries, donors = deck[asking[deck]], deck[~asking[deck]]
    if score is not None:
        scarcity = score[queries] if cohort.arm[queries[0]] else -score[queries]
        queries = queries[np.argsort(-scarcity, kind="stable")]
    sides = points.z[queries], points.z[donors], int(rules.k)
    eligible = None if limits is None else limits.between(queries, donors)
    options: dict[str, Any] = {
        "metric": points.metric,
        "eligible": eligible,
        "threads": rules.threads,
    }
    if rules.method == "optimal":
        pairs = optimal(*sides, **options)
    else:
        pairs = kernels.greedy(*sides, closest_first=score is None, **options)
    counts = np.bincount(pairs.query, minlength=len(queries))
    start, stop = np.zeros((2, len(asking)), dtype=np.int64)
    stop[queries] = np.cumsum(counts)
    start[queries] = stop[queries] - counts
    groups = np.arange(1, len(pairs.donor) + 1, dtype=np.uint32)
    group = np.zeros(len(asking), dtype=np.intp)
    group[donors[pairs.donor]] = groups
    lists = kernels.Stretches(start, stop, groups, pairs.distance, rules.threads)
    return Neighborhoods(lists, group, cohort.weights)
