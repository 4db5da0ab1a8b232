"""The steps from a cohort to its estimates."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.overlap import target_weights
from cfmatch.errors import InputError
from cfmatch.geometry import NAMED, Embedding
from cfmatch.inference import scores
from cfmatch.inference.conformal import weighted_quantiles
from cfmatch.inference.trust import Trust, assess
from cfmatch.learn import Nuisances, Predicted, fit_nuisances, fit_small_sample, in_arm
from cfmatch.neighbors import Neighborhoods, Queries, Rules, find_neighbors
from cfmatch.results.settings import Settings

_CALIBRATION_ROWS = 20_000


def learn(cohort: Cohort, settings: Settings) -> Nuisances:
    learning = settings.learning
    controls, treated = np.bincount(cohort.arm)
    sizes = f"There are {treated:,} treated and {controls:,} control units"
    if min(controls, treated) >= learning.smallest_arm:
        return fit_nuisances(cohort, learning)
    if min(controls, treated) < 2:
        raise InputError(f"{sizes}. A standard error needs at least 2 in each arm.")
    needs_models = settings.geometry.uses_outcomes or settings.estimator == "aipw"
    if needs_models or learning.outcome_model is not None:
        plain = ", ".join(repr(name) for name, known in NAMED.items() if not known.uses_outcomes)
        raise InputError(
            f"{sizes}, and cross-fitting needs at least {learning.smallest_arm} in each arm. "
            f"These geometries need no outcome model, under their default estimator: {plain}."
        )
    return fit_small_sample(cohort, learning)


@dataclass(frozen=True)
class Analysis:
    """An embedded cohort. Each later step runs when it is first needed."""

    cohort: Cohort
    settings: Settings
    nuisances: Nuisances
    embedding: Embedding

    @cached_property
    def target(self) -> Floats:
        return target_weights(self.cohort, self.nuisances.own.propensity, self.settings.estimand)

    def find(
        self, z: Floats, rows: Predicted, asking: Bools, arm: Bools, rules: Rules | None = None
    ) -> Neighborhoods:
        """Donors in `arm`. The cohort's own units, asking in their own arm, are left out."""
        queries = Queries(z, asking, arm, in_arm(rows.mu, arm), within_arm=arm is self.cohort.arm)
        rules = rules or self.settings.rules
        return find_neighbors(self.embedding.points, self.cohort, self.nuisances, queries, rules)

    def assess(self, rows: Predicted, arm: Bools, found: Neighborhoods, flagged: Bools) -> Trust:
        return assess(self.cohort, self.nuisances, rows, arm, found, flagged, self.settings.abstain)

    @cached_property
    def found(self) -> Neighborhoods:
        z, own = self.embedding.points.z, self.nuisances.own
        return self.find(z, own, self.target > 0, ~self.cohort.arm)

    @cached_property
    def trust(self) -> Trust:
        cohort = self.cohort
        return self.assess(self.nuisances.own, ~cohort.arm, self.found, cohort.one_arm_level)

    @cached_property
    def matching_weights(self) -> Floats:
        return self.target + self.found.use(self.target)

    @cached_property
    def headline(self) -> scores.Scores:
        return self.scores(self.settings.estimator)

    def scores(self, estimator: str) -> scores.Scores:
        cohort, own = self.cohort, self.nuisances.own
        if estimator == "unadjusted":
            return scores.unadjusted(cohort)
        if estimator == "aipw":
            return scores.aipw(cohort, self.nuisances, self.settings.estimand)
        mu, correct = own.mu, estimator == "corrected"
        if correct and self.settings.geometry.uses_outcomes:
            return scores.corrected(cohort, self.found, self.target, mu)
        if correct:
            mu = scores.regression_on_donors(cohort, self.matching_weights)
        used, nearest = self.matching_weights > self.target, replace(self.settings.rules, k=1)
        twins = self.find(self.embedding.points.z, own, used, cohort.arm, nearest)
        return scores.abadie_imbens(cohort, self.found, twins, self.target, mu, correct)

    def conformal_margin(self) -> Floats:
        """Half the width of each unit's limits, calibrated by matching units within their arm."""
        cohort, own, noise = self.cohort, self.nuisances.own, self.nuisances.noise
        arm, y = cohort.arm, cohort.y
        asking = np.zeros(len(arm), dtype=bool)
        for side in np.unique(~arm[self.found.matched]):
            rows = np.flatnonzero(arm == side)
            asking[rows[:: len(rows) // _CALIBRATION_ROWS + 1]] = True
        placebo = self.find(self.embedding.points.z, own, asking, arm)
        rmse = self.assess(own, arm, placebo, cohort.one_arm_level).rmse
        errors = np.abs(y - placebo.mean(y)) / np.sqrt(noise[arm.astype(int)] + rmse**2)
        propensity = own.propensity
        margin = np.full(len(arm), np.nan)
        for side in np.unique(arm[asking]):
            odds = cohort.weights * (propensity / (1 - propensity)) ** (-1 if side else 1)
            checks, queries = asking & (arm == side), self.found.matched & (arm != side)
            margin[queries] = weighted_quantiles(
                errors[checks], odds[checks], odds[queries], self.settings.level
            ) * np.sqrt(noise[int(side)] + self.trust.rmse[queries] ** 2)
        return margin
