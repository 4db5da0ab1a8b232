"""Who has no counterpart in the other arm."""

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort

ESTIMANDS = ("ATT", "ATE", "ATC", "ATO")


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
