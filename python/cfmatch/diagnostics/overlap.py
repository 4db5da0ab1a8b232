"""Who has no counterpart in the other arm."""

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import OverlapError

ESTIMANDS = ("ATT", "ATE", "ATC", "ATO")
MOST_UNSUPPORTED = 0.25
FEWEST_TO_JUDGE = 30  # rows; fewer can be separated by chance


def target_weights(cohort: Cohort, propensity: Floats, estimand: str) -> Floats:
    """How much each unit counts in the population whose effect is asked for."""
    if estimand == "ATO":
        return cohort.weights * propensity * (1 - propensity)
    if estimand == "ATE":
        return cohort.weights
    return cohort.weights * (cohort.arm == (estimand == "ATT"))


def lacks_support(cohort: Cohort, propensity: Floats, donor_arm: Bools) -> Bools:
    """The donors' arm has a chance under 1% here, and under a tenth of its usual share."""
    treated = np.average(cohort.arm, weights=cohort.weights)
    chance = np.where(donor_arm, propensity, 1 - propensity)
    return chance < np.minimum(0.01, np.where(donor_arm, treated, 1 - treated) / 10)


def require_overlap(
    cohort: Cohort, propensity: Floats, estimand: str, kept: Bools | bool = True
) -> None:
    """Refuse an estimand when over a quarter of its `kept` population has no support."""
    other = np.where(cohort.arm, 1 - propensity, propensity)
    # A level can be in one arm by chance; it counts here when the propensity agrees.
    lonely = lacks_support(cohort, propensity, ~cohort.arm) | cohort.one_arm_level & (other < 0.05)
    shares = {
        name: np.average(lonely, weights=kept * target_weights(cohort, propensity, name))
        for name in ESTIMANDS
    }
    if shares[estimand] > MOST_UNSUPPORTED and len(other) >= FEWEST_TO_JUDGE:
        possible = [f"estimand={n!r}" for n, share in shares.items() if share <= MOST_UNSUPPORTED]
        advice = "No estimand has support: the covariates all but decide the treatment."
        if possible:
            advice = f"The data can answer {' or '.join(possible)}."
        raise OverlapError(
            f"The {estimand} has no support: {shares[estimand]:.0%} of its population has no "
            f"counterpart in the other arm, so the estimate would be an extrapolation. {advice}"
        )
