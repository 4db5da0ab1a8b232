"""Who has no counterpart in the other arm."""

from collections.abc import Callable

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import ESTIMANDS, Estimand
from cfmatch.cohort.wording import listed
from cfmatch.diagnostics.gaps import telling_apart
from cfmatch.errors import OverlapError

MOST_UNSUPPORTED = 0.25
FEWEST_TO_JUDGE = 30  # rows; fewer can be separated by chance


def lacks_support(treated: float, propensity: Floats, donor_arm: Bools) -> Bools:
    """Return where the donors' arm has a chance under 1%, and under a tenth of its usual share.

    `treated` is the treated arm's share of the whole cohort.
    """
    chance = np.where(donor_arm, propensity, 1 - propensity)
    return chance < np.minimum(0.01, np.where(donor_arm, treated, 1 - treated) / 10)


def _lonely(cohort: Cohort, propensity: Floats) -> Bools:
    other = np.where(cohort.arm, 1 - propensity, propensity)
    # A level can be in one arm by chance; it counts here when the propensity agrees.
    return lacks_support(cohort.treated_share, propensity, ~cohort.arm) | cohort.one_arm_level & (
        other < 0.05
    )


def unsupported_shares(
    cohort: Cohort, propensity: Floats, kept: Bools | bool = True
) -> dict[Estimand, float]:
    """Return the share of each estimand's `kept` population that has no counterpart."""
    lonely = _lonely(cohort, propensity)
    return {
        each: float(np.average(lonely, weights=kept * each.target(cohort, propensity)))
        for each in ESTIMANDS.values()
    }


def advice(shares: dict[Estimand, float], is_sound: Callable[[Estimand], bool]) -> str:
    """Return a sentence on the estimands that can be answered, given their unsupported `shares`."""
    supported = [each for each, share in shares.items() if share <= MOST_UNSUPPORTED]
    if possible := [f"estimand={each.name!r}" for each in supported if is_sound(each)]:
        return f"The data can answer {' or '.join(possible)}."
    if supported:
        return "No estimand has weights that can be trusted on these covariates."
    return "No estimand has support: the covariates all but decide the treatment."


def require_overlap(
    cohort: Cohort,
    propensity: Floats,
    estimand: Estimand,
    kept: Bools | bool = True,
    is_sound: Callable[[Estimand], bool] = lambda estimand: True,
) -> None:
    """Refuse an estimand when over a quarter of its `kept` population has no support.

    The error offers the estimands that have support, if `is_sound` finds no other fault in them.
    """
    shares = unsupported_shares(cohort, propensity, kept)
    if shares[estimand] <= MOST_UNSUPPORTED or len(propensity) < FEWEST_TO_JUDGE:
        return
    columns = telling_apart(cohort, cohort.weights * ~cohort.arm, cohort.weights * cohort.arm)
    raise OverlapError(
        f"The {estimand} has no support: {shares[estimand]:.0%} of its population has no "
        f"counterpart in the other arm, so the estimate would be an extrapolation. The arms "
        f"differ most in {listed(columns)}. {advice(shares, is_sound)}"
    )
