"""The units that remain once the rules have dropped some, and AIPW among them."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.strata import MODELLED_LEVELS
from cfmatch.inference import scores
from cfmatch.learn import Nuisances, refit_propensity


@dataclass(frozen=True)
class Population:
    kept: Bools  # of the whole cohort
    cohort: Cohort
    nuisances: Nuisances

    @classmethod
    def of(cls, cohort: Cohort, nuisances: Nuisances, dropped: Bools) -> "Population":
        """Dropping units changes the odds of treatment among the rest, so they are refitted."""
        kept = ~dropped
        if cohort.strata is not None:
            sides = [totals(cohort.strata, kept & (cohort.arm == arm)) > 0 for arm in (0, 1)]
            kept &= (sides[0] & sides[1])[cohort.strata]
        if kept.all():
            return cls(kept, cohort, nuisances)
        part = cohort.take(kept)
        return cls(kept, part, refit_propensity(part, nuisances.take(kept)))

    def aipw(self, estimand: str) -> scores.Scores:
        """For the whole cohort; the other units weigh nothing."""
        found = scores.aipw(self.cohort, self.nuisances, estimand)
        sets = many_strata(self.cohort)
        if self.kept.all():
            return replace(found, sets=sets)
        return replace(
            found,
            influence=self._spread(found.influence),
            weights=self._spread(found.weights),
            sets=None if sets is None else self._spread(sets),
        )

    def confine(self, whole: scores.Scores) -> scores.Scores:
        """Scores that weigh only these units, without the others' rows."""
        sets = None if whole.sets is None else whole.sets[self.kept]
        return replace(
            whole, influence=whole.influence[self.kept], weights=whole.weights[self.kept], sets=sets
        )

    def _spread(self, values: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(self.kept), *values.shape[1:]), dtype=values.dtype)
        spread[self.kept] = values
        return spread


def many_strata(cohort: Cohort) -> Ints | None:
    """Strata too many to model. Their levels cancel only in each stratum's total."""
    if cohort.strata is None:
        return None
    shared = np.intersect1d(cohort.strata[cohort.arm], cohort.strata[~cohort.arm])
    return cohort.strata if len(shared) > MODELLED_LEVELS else None
