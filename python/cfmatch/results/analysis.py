"""The steps from a cohort to its estimates."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.overlap import lacks_support, target_weights
from cfmatch.errors import InputError
from cfmatch.geometry import NAMED, Embedding
from cfmatch.inference import conformal, matching, scores
from cfmatch.inference.heterogeneity import Validation
from cfmatch.inference.population import Population, many_strata
from cfmatch.inference.scores import Scores
from cfmatch.inference.sensitivity import Exposure, exposure
from cfmatch.inference.trust import Errors, Trust, decide, estimated_errors, guaranteed_errors
from cfmatch.learn import (
    Nuisances,
    Predicted,
    fit_nuisances,
    fit_small_sample,
    in_arm,
    pool_identical,
    second_opinion,
)
from cfmatch.neighbors import Limits, Neighborhoods, Queries, find_neighbors
from cfmatch.results.matches import Matches
from cfmatch.results.settings import Settings


def learn(cohort: Cohort, settings: Settings) -> Nuisances:
    learning = settings.learning
    controls, treated = np.bincount(cohort.arm, minlength=2)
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
class Foreseen:
    """What later steps ask of the user's models, worked out before a save leaves those behind."""

    validation: Validation | None
    shares: dict[Hashable, tuple[float, float]]  # every covariate's, for benchmarks
    leading: tuple[Hashable, ...]  # the benchmarks that are tried by default


@dataclass(frozen=True)
class Analysis:
    """An embedded cohort. Each later step runs when it is first needed."""

    cohort: Cohort
    settings: Settings
    nuisances: Nuisances
    embedding: Embedding
    frozen: Matches | None = None  # a design's matches
    fingerprint: str | None = None
    foreseen: Foreseen | None = None

    @cached_property
    def wanted(self) -> Floats:
        """Each unit's weight in the estimand, before any rule."""
        return target_weights(self.cohort, self.nuisances.own.propensity, self.settings.estimand)

    @cached_property
    def matches(self) -> Matches:
        return self.frozen or Matches.find(
            self.cohort, self.settings, self.embedding, self.wanted, self.pooled
        )

    @property
    def found(self) -> Neighborhoods:
        return self.matches.found

    @cached_property
    def dropped(self) -> Bools:
        """Units of the estimand that have no donor. Without rules, that takes no search."""
        rules, roles = self.settings.rules, self.cohort.roles
        ruled = roles.exact or roles.caliper or rules.propensity_caliper or not rules.replace
        return self.matches.dropped if ruled or self.frozen else np.zeros_like(self.cohort.arm)

    @cached_property
    def target(self) -> Floats:
        return self.wanted * ~self.dropped if self.dropped.any() else self.wanted

    @cached_property
    def population(self) -> Population:
        return Population.of(self.cohort, self.nuisances, self.dropped)

    @cached_property
    def pooled(self) -> Nuisances:
        return pool_identical(self.cohort, self.nuisances)

    def find(self, z: Floats, rows: Predicted, asking: Bools, arm: Bools) -> Neighborhoods:
        """Donors in `arm`. The cohort's own units, asking in their own arm, are left out."""
        rows = self.pooled.own if rows is self.nuisances.own else rows
        queries = Queries(z, asking, arm, in_arm(rows.mu, arm), within_arm=arm is self.cohort.arm)
        rules = self.settings.rules
        return find_neighbors(self.embedding.points, self.cohort, self.pooled, queries, rules)

    @cached_property
    def judge(self) -> Nuisances:
        return pool_identical(self.cohort, second_opinion(self.cohort, self.nuisances))

    def errors(self, rows: Predicted, arm: Bools, found: Neighborhoods) -> Errors:
        """Of the counterfactuals that `found` gives `rows` in `arm`."""
        if (epsilon := self.settings.rules.epsilon) is not None:
            weight = np.take(self.embedding.points.arm_weights, arm)
            return guaranteed_errors(self.nuisances, found, epsilon, weight)
        if rows is self.nuisances.own:
            rows = self.judge.own
        elif self.settings.learning.outcome_model is not None:
            rows = self.judge.predict(rows.x, rows.propensity)
        return estimated_errors(self.cohort, self.judge, rows, arm, found)

    def assess(self, rows: Predicted, arm: Bools, found: Neighborhoods, flagged: Bools) -> Trust:
        """`flagged` rows hold a value that the donors' arm lacks."""
        unsupported = found.matched & (flagged | lacks_support(self.cohort, rows.propensity, arm))
        errors = self.errors(rows, arm, found)
        return decide(self.cohort, errors, unsupported, self.settings.abstain)

    @cached_property
    def trust(self) -> Trust:
        cohort = self.cohort
        return self.assess(self.nuisances.own, ~cohort.arm, self.found, cohort.one_arm_level)

    @property
    def matching_weights(self) -> Floats:
        return self.matches.weights

    @cached_property
    def headline(self) -> Scores:
        return self.scores(self.settings.estimator)

    @cached_property
    def exposure(self) -> Exposure:
        kept = self.population
        confined = kept.confine(self.headline)
        return exposure(kept.cohort, kept.nuisances, confined, self.settings.estimand)

    @cached_property
    def _aipw(self) -> Scores:
        return self.population.aipw(self.settings.estimand)

    def scores(self, estimator: str, among: Bools | None = None) -> Scores:
        """The matching estimators can be confined to the target's units `among`."""
        cohort, own = self.cohort, self.nuisances.own
        if estimator == "unadjusted":
            return scores.unadjusted(cohort)
        if estimator == "aipw":
            return self._aipw
        target = self.target if among is None else self.target * among
        if estimator == "matching":
            return self._matched(target, own.mu, correct=False)
        if self.settings.geometry.uses_outcomes:
            sets = many_strata(cohort) if self.matches.replace else self.matches.sets
            return replace(scores.corrected(cohort, self.found, target, own.mu), sets=sets)
        line = matching.Correction.fit(cohort, target, self.found.use(target))
        return line.allowed_for(cohort, self._matched(target, line.mu, correct=True))

    def _matched(self, target: Floats, mu: Floats, correct: bool) -> Scores:
        cohort, found = self.cohort, self.found
        if self.matches.replace:
            return matching.abadie_imbens(cohort, found, self.twins, target, mu, correct)
        mu = mu if correct else scores.arm_means(cohort, target + found.use(target))
        return replace(scores.corrected(cohort, found, target, mu), sets=self.matches.sets)

    @cached_property
    def twins(self) -> Neighborhoods:
        """Each donor's nearest unit in its own arm, stratum and covariate calipers."""
        cohort, points, rules = self.cohort, self.embedding.points, self.settings.rules
        used, limits = self.matching_weights > self.target, Limits.of(cohort, rules, None)
        queries = replace(Queries.of(points.z, used, cohort.arm, None), within_arm=True)
        return find_neighbors(points, cohort, None, queries, replace(rules, k=1), limits)

    def conformal_margin(self) -> Floats:
        """Half the width of each unit's limits, calibrated by matching units within their arm."""
        cohort, own, arm = self.cohort, self.nuisances.own, self.cohort.arm

        def scale(side: Bools, rmse: Floats) -> Floats:
            # An arm may have no noise at all, and Eq. 15 may be infinite.
            root = np.sqrt(self.judge.noise_at(self.judge.own, side) + rmse**2)
            return np.clip(root, 1e-9 * cohort.y.std(), 1e9 * cohort.y.std())

        checks = conformal.calibration_rows(cohort, self.found.matched)
        placebo = self.find(self.embedding.points.z, own, checks, arm)
        rmse = self.errors(own, arm, placebo).rmse
        errors = np.abs(cohort.y - placebo.mean(cohort.y))
        del placebo  # its arrays are as long as the cohort
        errors /= scale(arm, rmse)
        multipliers = conformal.multipliers(cohort, own.propensity, errors, self.settings.level)
        return multipliers * scale(~arm, self.trust.rmse)
