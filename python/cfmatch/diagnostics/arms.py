"""Who has no counterpart in one of several arms."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.arms import Arms
from cfmatch.diagnostics.overlap import FEWEST_TO_JUDGE, MOST_UNSUPPORTED, lacks_support
from cfmatch.errors import OverlapError


def _lonely(cohort: Cohort, chance: Floats) -> Bools:
    """The units with no counterpart in the cohort's treated arm."""
    arm, weights = cohort.arm, cohort.weights
    unlikely = lacks_support(cohort.treated_share, chance, np.ones_like(arm))
    # Among many small arms some fit is overconfident, and the arm's own units then refute it.
    if np.average(unlikely, weights=weights * arm) > np.average(unlikely, weights=weights) / 2:
        unlikely = np.zeros_like(arm)
    return ~arm & (unlikely | cohort.one_arm_level & (chance < 0.05))


def require_common_support(arms: Arms, propensities: Sequence[Floats]) -> None:
    """Refuse when, for some contrast, over a quarter of the units lack one of its two arms."""
    weights = arms.cohorts[0].weights
    lonely = [_lonely(*each) for each in zip(arms.cohorts, propensities, strict=True)]
    shares = [np.average(each, weights=weights) for each in lonely]
    culprits = {arm for arm in arms.shown if shares[arm] > MOST_UNSUPPORTED} or {
        arm
        for pair in combinations(arms.shown, 2)
        if np.average(lonely[pair[0]] | lonely[pair[1]], weights=weights) > MOST_UNSUPPORTED
        for arm in pair
    }
    if culprits and len(weights) >= FEWEST_TO_JUDGE:
        which = [f"{shares[a]:.0%} in arm {arms.labels[a]!r}" for a in arms.shown if a in culprits]
        raise OverlapError(
            f"The arms have no common population: of all units, those with no counterpart are "
            f"{' and '.join(which)}, so the estimates would be an extrapolation. Keep only units "
            "that could have had any arm, leave an arm out, or compare two arms with match, "
            "whose estimand can be 'ATT' or 'ATO'."
        )
