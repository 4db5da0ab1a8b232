"""The units that remain once the rules have dropped some, and AIPW among them."""

from dataclasses import dataclass, replace

from cfmatch._types import Bools, Floats, spread, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.inference import scores
from cfmatch.inference.aipw import aipw, many_strata, start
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

    def aipw(self, estimand: Estimand) -> scores.Scores:
        return self.in_cohort(aipw(self.cohort, self.nuisances, estimand))

    def start(self, estimand: Estimand) -> tuple[Floats, Floats]:
        """Return the target and the weights before balancing, for the whole cohort."""
        target, weights = start(self.cohort, self.nuisances, estimand)
        return spread(self.kept, target), spread(self.kept, weights)

    def in_cohort(self, found: scores.Scores) -> scores.Scores:
        """Return these units' scores for the whole cohort, whose other units weigh nothing."""
        return replace(found, sets=many_strata(self.cohort)).spread(self.kept)

    def confine(self, whole: scores.Scores) -> scores.Scores:
        """Scores that weigh only these units, without the others' rows."""
        sets = None if whole.sets is None else whole.sets[self.kept]
        return replace(
            whole, influence=whole.influence[self.kept], weights=whole.weights[self.kept], sets=sets
        )
