"""Placebo matching: scoring a geometry on outcomes that were observed."""

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.neighbors.neighborhoods import Neighborhoods, Points, blocks_by_arm


def placebo_errors(
    points: Points,
    cohort: Cohort,
    k: int = 5,
    threads: int | None = None,
    *,
    among: Bools | None = None,
) -> Floats:
    """Each unit's squared error when matched within its own arm, itself or its cluster left out.

    Only the units in `among` ask or give; the others get NaN.
    """
    among = np.ones(len(cohort.arm), dtype=bool) if among is None else among
    blocks, leave_out = blocks_by_arm(cohort, among, cohort.arm, within_arm=True, giving=among)
    found = Neighborhoods.search(
        points, cohort.weights, points.z, blocks, k, leave_out=leave_out, threads=threads
    )
    return (cohort.y - found.mean(cohort.y)) ** 2
