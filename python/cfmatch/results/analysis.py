"""The steps from a cohort to its estimates."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.overlap import lacks_support
from cfmatch.errors import InputError
from cfmatch.geometry import NAMED, Embedding
from cfmatch.inference import conformal, matching, scores
from cfmatch.inference.aipw import many_strata
from cfmatch.inference.heterogeneity import Validation
from cfmatch.inference.population import Population
from cfmatch.inference.scores import Scores
from cfmatch.inference.sensitivity import Exposure, exposure
from cfmatch.inference.trust import Errors, Trust, decide, estimated_errors, guaranteed_errors
from cfmatch.inference.variance import FEW_EVENTS, few_events_variance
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
from cfmatch.report.population import Whose
from cfmatch.results.matches import Matches, population_of
from cfmatch.results.settings import Settings

_MARGIN = 1.0  # SDs beyond an arm's range; the two values of a 0/1 column lie further apart


def learn(cohort: Cohort, settings: Settings) -> Nuisances:
    learning = settings.learning
    controls, treated = np.bincount(cohort.arm, minlength=2)
    sizes = f"There are {treated:,} treated and {controls:,} control units"
    if min(controls, treated) >= learning.smallest_arm:
        return fit_nuisances(cohort, learning)
    if min(controls, treated) < 2:
        raise InputError(f"{sizes}. A standard error needs at least 2 in each arm.")
    needs_models = settings.geometry.uses_outcomes or settings.estimator == "aipw"
    for argument in ("outcome_model", "propensity_model"):
        if hasattr(getattr(learning, argument), "fit") and not needs_models:
            raise InputError(
                f"{sizes}, and cross-fitting {argument} needs at least {learning.smallest_arm} "
                "in each arm. Leave it out."
            )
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
    calibrated: bool = False  # loaded from a file that was saved with calibrated weights

    @cached_property
    def wanted(self) -> Floats:
        """Each unit's weight in the estimand, before any rule."""
        return self.settings.estimand.target(self.cohort, self.nuisances.own.propensity)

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

    @property
    def estimand(self) -> str:
        """The estimand's name or, once some of its units have left, whose effect this is."""
        return self.whose.name

    @property
    def whose(self) -> Whose:
        return population_of(self.cohort, self.settings.estimand, self.dropped)

    @property
    def notes(self) -> tuple[str, ...]:
        """Who was left out, and wherever the method is not the one that the arguments name."""
        nuisances, kept = self.nuisances, self.population
        found = [*self.cohort.notes, self.headline.note]
        if not nuisances.dealings:
            found.append(
                f"An arm has under {self.settings.learning.smallest_arm} units, too few to "
                "cross-fit, so the outcome and propensity models are linear."
            )
        elif (refit := kept.nuisances.assignment) is not nuisances.assignment and refit:
            if not refit.blind:
                found.append(
                    "Too few units remain to cross-fit the propensity again, so AIPW and the "
                    "sensitivity use a logistic regression."
                )
            elif nuisances.assignment is None:
                found.append(
                    "The given propensity does not hold among the units that remain, so AIPW and "
                    "the sensitivity estimate it."
                )
        if self.cohort.binary and few_events_variance(self.cohort, self.headline.weights):
            found.append(FEW_EVENTS)
        return tuple(filter(None, found))

    @cached_property
    def target(self) -> Floats:
        return self.wanted * ~self.dropped if self.dropped.any() else self.wanted

    @cached_property
    def population(self) -> Population:
        return Population.of(self.cohort, self.nuisances, self.dropped)

    @cached_property
    def pooled(self) -> Nuisances:
        return pool_identical(self.cohort, self.nuisances)

    def _find(self, queries: Queries) -> Neighborhoods:
        points, rules = self.embedding.points, self.settings.rules
        return find_neighbors(points, self.cohort, self.pooled, queries, rules)

    @cached_property
    def judge(self) -> Nuisances:
        return pool_identical(self.cohort, second_opinion(self.cohort, self.nuisances))

    def _errors(self, arm: Bools, found: Neighborhoods, new: Predicted | None = None) -> Errors:
        """Of the counterfactuals in `arm` that `found` gives the cohort's units, or `new` rows."""
        cohort, epsilon = self.cohort, self.settings.rules.epsilon
        models = self.judge if epsilon is None else self.nuisances
        noise = models.noise_at(models.own, cohort.arm)  # not kept: it is as long as the cohort
        if epsilon is not None:
            weight = np.take(self.embedding.points.arm_weights, arm)
            return guaranteed_errors(noise, found, epsilon, weight)
        if new is not None and self.settings.learning.outcome_model is not None:
            new = models.predict(new.x, new.propensity)
        return estimated_errors(cohort, models, noise, arm, found, new)

    def _assess(
        self, arm: Bools, found: Neighborhoods, flagged: Bools, new: Predicted | None = None
    ) -> Trust:
        """`flagged` rows hold a value that the donors' arm lacks."""
        propensity = (self.nuisances.own if new is None else new).propensity
        unsupported = found.matched & (
            flagged | lacks_support(self.cohort.treated_share, propensity, arm)
        )
        errors = self._errors(arm, found, new)
        return decide(self.cohort.outcome_sd, errors, unsupported, self.settings.abstain)

    @cached_property
    def trust(self) -> Trust:
        return self._assess(~self.cohort.arm, self.found, self.cohort.one_arm_level)

    def abstains(self, z: Floats, new: Predicted, arm: bool) -> Bools:
        """The `new` rows, placed at `z`, for which `arm` has no stand-ins to trust."""
        x, donors = self.cohort.x, (self.cohort.arm == arm)[:, None]
        low = x.min(axis=0, where=donors, initial=np.inf) - _MARGIN
        high = x.max(axis=0, where=donors, initial=-np.inf) + _MARGIN
        side, outside = np.full(len(z), arm), ((new.x < low) | (new.x > high)).any(axis=1)
        for factor in self.cohort.factors:
            outside |= ~np.isin(factor.codes(new.x), factor.codes(x)[donors[:, 0]])
        found = self._find(Queries.of(z, np.ones_like(side), side, new.mu))
        return self._assess(side, found, outside, new).abstains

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
        z, mu = self.embedding.points.z, self.pooled.own.mu
        placebo = self._find(Queries(z, checks, arm, in_arm(mu, arm), within_arm=True))
        rmse = self._errors(arm, placebo).rmse
        errors = np.abs(cohort.y - placebo.mean(cohort.y))
        del placebo  # its arrays are as long as the cohort
        errors /= scale(arm, rmse)
        multipliers = conformal.multipliers(cohort, own.propensity, errors, self.settings.level)
        return multipliers * scale(~arm, self.trust.rmse)
