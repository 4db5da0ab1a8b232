"""Fitting the sample, in which a rare arm has more than its share."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Floats
from cfmatch.distributed.sample import Sample
from cfmatch.learn import Nuisances
from cfmatch.learn.crossfit import Blend, CrossFit
from cfmatch.learn.nuisances import finite_odds
from cfmatch.results.analysis import learn
from cfmatch.results.settings import Settings


@dataclass(frozen=True)
class _Shifted:
    """A blend whose odds are multiplied by `ratio`."""

    blend: Blend | None
    ratio: float

    @property
    def weights(self) -> Floats:
        return np.ones(1) if self.blend is None else self.blend.weights

    def combine(self, members: Floats) -> Floats:
        return self.shift(members[..., 0] if self.blend is None else self.blend.combine(members))

    def shift(self, chance: Floats) -> Floats:
        chance = finite_odds(chance)
        return finite_odds(self.ratio * chance / (self.ratio * chance + 1 - chance))


def fit_sample(sample: Sample, settings: Settings) -> Nuisances:
    """Fit the arms as they were drawn, and give the propensity the table's odds afterwards.

    Restoring the shares by weights would make a rare arm's rows count as fractions of a row,
    and a user's model may take no weights.
    """
    cohort, (controls, treated) = sample.cohort, sample.stands_for
    if controls == treated:
        return learn(cohort, settings)
    weights = cohort.weights / sample.stands_for[cohort.arm.astype(int)]
    nuisances = learn(replace(cohort, weights=weights / weights.mean()), settings)
    if (fit := nuisances.assignment) is None:
        return nuisances
    blend = _Shifted(fit.final.blend, float(treated / controls))
    own = fit.out_of_fold._replace(mean=blend.shift(fit.out_of_fold.mean))
    return replace(
        nuisances,
        own=replace(nuisances.own, propensity=own.mean[:, 0]),
        assignment=CrossFit(own, replace(fit.final, blend=blend)),
    )
