"""Who has no counterpart in one of several arms."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort.arms import Arms
from cfmatch.diagnostics.overlap import _FEWEST_TO_JUDGE, MOST_UNSUPPORTED, lacks_support
from cfmatch.errors import OverlapError


def require_common_support(arms: Arms, propensities: Sequence[Floats]) -> None:
    """Refuse when, for some contrast, over a quarter of the units lack one of its two arms."""
    weights = arms.cohorts[0].weights
    lonely = [
        ~cohort.arm
        & (lacks_support(cohort, chance, ~cohort.arm) | cohort.one_arm_level & (chance < 0.05))
        for cohort, chance in zip(arms.cohorts, propensities, strict=True)
    ]
    shares = [np.average(each, weights=weights) for each in lonely]
    culprits = {arm for arm in arms.shown if shares[arm] > MOST_UNSUPPORTED} or {
        arm
        for pair in combinations(arms.shown, 2)
        if np.average(lonely[pair[0]] | lonely[pair[1]], weights=weights) > MOST_UNSUPPORTED
        for arm in pair
    }
    if culprits and len(weights) >= _FEWEST_TO_JUDGE:
        which = [f"{shares[a]:.0%} in arm {arms.labels[a]!r}" for a in arms.shown if a in culprits]
        raise OverlapError(
            f"The arms have no common population: of all units, those with no counterpart are "
            f"{' and '.join(which)}, so the estimates would be an extrapolation. Keep only units "
            "that could have had any arm, leave an arm out, or compare two arms with match, "
            "whose estimand can be 'ATT' or 'ATO'."
        )
