"""How far to trust each unit's counterfactual, and when to give none."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.overlap import lacks_support
from cfmatch.learn import Nuisances, Predicted, in_arm
from cfmatch.neighbors import Neighborhoods


@dataclass(frozen=True)
class Trust:
    bias_bound: Floats
    rmse: Floats
    unsupported: Bools
    abstains: Bools


def assess(
    cohort: Cohort,
    nuisances: Nuisances,
    rows: Predicted,
    donor_arm: Bools,
    found: Neighborhoods,
    flagged: Bools,
    abstain: float | str | None,
) -> Trust:
    """Judge `found`, the donors of `rows`. `flagged` rows hold a level that the donors lack."""
    gap = np.abs(in_arm(rows.mu, donor_arm) - found.mean(nuisances.fitted))
    doubt = in_arm(rows.spread, donor_arm)
    bias_bound = gap + 2 * doubt
    noise = found.variance_of_mean(nuisances.noise[cohort.arm.astype(int)])
    rmse = np.sqrt(gap**2 + doubt**2 + noise)
    unsupported = found.matched & (flagged | lacks_support(cohort, rows.propensity, donor_arm))
    if abstain is None:
        abstains = np.zeros_like(unsupported)
    elif isinstance(abstain, str):
        spread = np.sqrt(np.cov(cohort.y, aweights=cohort.weights))
        abstains = unsupported | (bias_bound > spread)
    else:
        abstains = unsupported | (rmse > abstain)
    return Trust(bias_bound, rmse, unsupported, abstains)
