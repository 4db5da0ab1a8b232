"""The one routine that turns scores into errors, intervals and p-values."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.inference.scores import Scores, Units

DIFFERENCE = np.array([-1.0, 1.0])
FEW_EVENTS = (
    "An arm has under five events or non-events, too few to show its variance, so the error is "
    "worked out with two more of each."
)
_FEW_EVENTS = 5
_LEAST_RISK = 1e-9


@dataclass(frozen=True)
class Estimate:
    value: float
    std_error: float
    freedom: float
    widest: float = np.inf  # no true value lies further from 0

    def interval(self, level: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        # Residuals that do not vary say nothing of the error, not that there is none.
        half = float(stdtrit(self.freedom, (1 + level) / 2)) * (self.std_error or np.inf)
        edge = max(self.widest, abs(self.value))
        return max(self.value - half, -edge), min(self.value + half, edge)

    def without_rounding(self, y: Floats) -> "Estimate":
        """Return the estimate with no error at all, if its error is only the rounding of `y`."""
        return replace(self, std_error=0.0) if self.std_error < 1e-13 * np.ptp(y) else self

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        if self.std_error == 0:
            return 1.0
        return float(2 * stdtr(self.freedom, -abs(self.value) / self.std_error))


@dataclass(frozen=True)
class Reduced:
    """Units too many to hold, as one per arm: its weighted mean outcome and its effective size."""

    arm: Bools
    y: Floats
    sizes: Floats
    binary: bool
    cluster: None = None


def effective_sizes(cohort: Units, weights: Floats) -> Floats:
    """Kish's effective number of units, or of clusters, in each arm."""
    if isinstance(cohort, Reduced):
        return cohort.sizes
    parts = [weights * (cohort.arm == arm) for arm in (0, 1)]
    if cohort.cluster is not None:
        parts = [totals(cohort.cluster, part) for part in parts]
    return np.array([part.sum() ** 2 / (part @ part) for part in parts])


def infer(
    cohort: Units, value: float, influence: Floats, weights: Floats, extra: float = 0.0
) -> Estimate:
    """The variance is the sum of squared influences, totalled by cluster.

    The degrees of freedom follow the arm with the smaller effective size.
    """
    freedom = max(effective_sizes(cohort, weights).min() - 1, 1.0)
    if cohort.cluster is not None:
        influence = totals(cohort.cluster, influence)
    own = float(influence @ influence)
    variance = own + extra if own + extra > 0 else own
    if cohort.cluster is not None:
        variance *= 1 + 1 / freedom
    return Estimate(float(value), float(np.sqrt(variance)), float(freedom))


def design_effects(cohort: Cohort, values: Floats) -> Floats:
    """By how much clusters multiply the variance of each arm's mean of `values`; NaN is absent."""
    effects = np.ones(2)
    for arm in (0, 1):
        rows = (cohort.arm == arm) & ~np.isnan(values)
        if cohort.cluster is not None and rows.any():
            weights = cohort.weights[rows]
            parts = weights * (values[rows] - np.average(values[rows], weights=weights))
            sums = totals(cohort.cluster[rows], parts)
            effects[arm] = np.maximum(sums @ sums / (parts @ parts or 1.0), 1.0)
    return effects


def few_events_variance(units: Units, weights: Floats) -> float:
    """An arm with hardly any events shows too little variance: give it two of each kind."""
    mass = totals(units.arm, weights)
    sizes = units.sizes if isinstance(units, Reduced) else mass**2 / totals(units.arm, weights**2)
    risks = totals(units.arm, weights * units.y) / mass
    padded = (risks * sizes + 2) / (sizes + 4)
    few = np.minimum(risks, 1 - risks) * sizes < _FEW_EVENTS
    return float(few @ ((padded * (1 - padded) - risks * (1 - risks)) / sizes))


def _shared_variance(cohort: Units, influence: Floats, sets: Ints) -> float:
    """What totalling by set adds. Sets may cut across clusters (Cameron, Gelbach and Miller)."""
    within = influence
    if cohort.cluster is not None:
        cells = np.unique(sets * (cohort.cluster.max() + 1) + cohort.cluster, return_inverse=True)
        within = totals(cells[1], influence)
    return float(np.sum(totals(sets, influence) ** 2) - within @ within)


def effect(cohort: Cohort, scores: Scores) -> Estimate:
    value, influence = scores.means @ DIFFERENCE, scores.influence @ DIFFERENCE
    extra = scores.extra_variance + (
        few_events_variance(cohort, scores.weights) if cohort.binary else 0
    )
    if scores.sets is not None:
        extra += _shared_variance(cohort, influence, scores.sets)
    found = infer(cohort, float(value), influence, scores.weights, extra).without_rounding(cohort.y)
    found = replace(found, freedom=min(found.freedom, scores.freedom))
    found = replace(found, widest=1.0) if cohort.binary else found
    if scores.sets is None:
        return found
    mass = totals(scores.sets, scores.weights)
    return replace(found, freedom=min(found.freedom, max(mass.sum() ** 2 / (mass @ mass) - 1, 1)))


def log_ratio(cohort: Cohort, scores: Scores, odds: bool) -> Estimate:
    """The log of the risk ratio or of the odds ratio, by the delta method."""
    risks = scores.means
    rest = 1 - risks if odds else np.ones(2)
    if min(*risks, *rest) < _LEAST_RISK or not totals(cohort.arm, cohort.y).all():
        return Estimate(np.nan, np.nan, 1.0)
    value, slopes = np.log(risks / rest) @ DIFFERENCE, DIFFERENCE / (risks * rest)
    ratio = infer(cohort, float(value), scores.influence @ slopes, scores.weights)
    # Whatever widens the difference's error beyond its influences widens this one alike.
    bare = infer(cohort, 0.0, scores.influence @ DIFFERENCE, scores.weights).std_error
    widened = ratio.std_error * effect(cohort, scores).std_error / (bare or 1)
    return Estimate(ratio.value, widened, min(ratio.freedom, scores.freedom))
