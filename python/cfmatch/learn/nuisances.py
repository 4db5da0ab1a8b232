"""The response surfaces and the propensity of a cohort."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.cohort import Cohort, deal_folds
from cfmatch.errors import InputError
from cfmatch.learn.crossfit import CrossFit, Learner, cross_fit
from cfmatch.learn.estimators import as_learner
from cfmatch.learn.linear import Linear, fit_logistic, leave_one_out
from cfmatch.learn.outcome import OUTCOME_LEARNER
from cfmatch.learn.propensity import PROPENSITY_LEARNER
from cfmatch.learn.training import Training, in_arm
from cfmatch.learn.workers import Workers


@dataclass(frozen=True)
class Learning:
    """What the user chose about fitting."""

    outcome_model: Any = None
    propensity_model: Any = None
    folds: int = 5
    repeats: int | None = None
    seed: int = 0
    workers: Workers = Workers()  # noqa: RUF009

    @property
    def smallest_arm(self) -> int:
        return max(10, self.folds)


@dataclass(frozen=True)
class Predicted:
    """What the models say of some rows. `mu` and `spread` have a column per arm."""

    x: Floats
    mu: Floats
    spread: Floats
    propensity: Floats
    coordinates: Floats | None = None  # the columns that a geometry takes as given


@dataclass(frozen=True)
class Nuisances:
    """Out-of-fold predictions for a cohort, and the models behind them."""

    own: Predicted
    fitted: Floats  # the surface of each unit's own arm
    residuals: Floats
    noise: Floats  # the residual variance in each arm
    surfaces: CrossFit
    assignment: CrossFit | None  # None when the propensity is known
    limits: tuple[float, float]  # of a mean outcome
    dealings: tuple[Ints, ...]
    learning: Learning

    @cached_property
    def cate(self) -> Floats:
        """From all rows for the default learner; a user's model might memorise them."""
        refitted = self.learning.outcome_model is None
        mu = self.surfaces.predict(self.own.x).mean if refitted else self.own.mu
        return np.diff(np.clip(mu, *self.limits))[:, 0]

    def predict(self, x: Floats, known_propensity: Floats | None = None) -> Predicted:
        """What the models say of new rows."""
        surfaces = self.surfaces.predict(x)
        if self.assignment is not None:
            propensity = _inside(self.assignment.predict(x).mean[:, 0])
        elif known_propensity is not None:
            propensity = known_propensity
        else:
            propensity = np.full(len(x), float(self.learning.propensity_model))
        return Predicted(x, np.clip(surfaces.mean, *self.limits), surfaces.spread, propensity)


def _inside(propensity: Floats) -> Floats:
    """Keep odds finite, whatever a user's model predicts."""
    return np.clip(propensity, 1e-9, 1 - 1e-9)


def _learners(cohort: Cohort, learning: Learning) -> tuple[Learner, Learner | None]:
    outcome, propensity = learning.outcome_model, learning.propensity_model
    surfaces = OUTCOME_LEARNER
    if outcome is not None:
        surfaces = as_learner(outcome, "outcome_model", per_arm=True, binary=cohort.binary)
    if propensity is None:
        return surfaces, PROPENSITY_LEARNER
    if cohort.propensity is not None:
        return surfaces, None
    if isinstance(propensity, Real):
        if not 0 < float(propensity) < 1:
            raise InputError(f"A known propensity must lie between 0 and 1, not {propensity}.")
        return surfaces, None
    return surfaces, as_learner(propensity, "propensity_model", per_arm=False, binary=True)


def _deal(cohort: Cohort, learning: Learning) -> tuple[Ints, ...]:
    repeats = learning.repeats or (2 if len(cohort.arm) <= 1200 else 1)
    seeds = np.random.SeedSequence(learning.seed).generate_state(repeats)
    return tuple(deal_folds(cohort, learning.folds, int(seed)) for seed in seeds)


def _assemble(
    cohort: Cohort,
    surfaces: CrossFit,
    assignment: CrossFit | None,
    dealings: tuple[Ints, ...],
    learning: Learning,
) -> Nuisances:
    arm, weights = cohort.arm, cohort.weights
    if assignment is not None:
        propensity = _inside(assignment.out_of_fold.mean[:, 0])
    elif cohort.propensity is not None:
        propensity = cohort.propensity
    else:
        propensity = np.full(len(arm), float(learning.propensity_model))
    limits = (0.0, 1.0) if cohort.binary else (-np.inf, np.inf)
    mu = np.clip(surfaces.out_of_fold.mean, *limits)
    fitted = in_arm(mu, arm)
    residuals = cohort.y - fitted
    noise = np.bincount(arm, weights * residuals**2) / np.bincount(arm, weights)
    own = Predicted(cohort.x, mu, surfaces.out_of_fold.spread, propensity, cohort.coordinates)
    return Nuisances(
        own, fitted, residuals, noise, surfaces, assignment, limits, dealings, learning
    )


def fit_nuisances(cohort: Cohort, learning: Learning) -> Nuisances:
    x, arm, y, weights = cohort.x, cohort.arm, cohort.y, cohort.weights
    outcome_learner, propensity_learner = _learners(cohort, learning)
    dealings = _deal(cohort, learning)

    def fit(learner: Learner, target: Floats, label: str) -> CrossFit:
        data = Training(x, arm, target, weights, learning.seed, 1 / np.mean(weights**2))
        return cross_fit(learner, data, dealings, learning.workers, label)

    assignment = None
    if propensity_learner is not None:
        assignment = fit(propensity_learner, arm.astype(float), "Fitting the propensity")
    surfaces = fit(outcome_learner, y, "Fitting the outcomes")
    return _assemble(cohort, surfaces, assignment, dealings, learning)


def fit_small_sample(cohort: Cohort, learning: Learning) -> Nuisances:
    """Linear stand-ins, each row left out of its own fit, for arms too small to cross-fit."""
    x, arm, y, weights = cohort.x, cohort.arm, cohort.y, cohort.weights
    lines = [leave_one_out(x[arm == a], y[arm == a], weights[arm == a]) for a in (0, 1)]
    surfaces = CrossFit.of(Linear(np.column_stack([line for line, _ in lines])), x)
    for a, (_, predicted) in enumerate(lines):
        surfaces.out_of_fold.mean[arm == a, a] = predicted
    assignment = None
    if _learners(cohort, learning)[1] is not None:
        line = fit_logistic(x, arm.astype(float), weights)
        assignment = CrossFit.of(Linear(line[:, None], probability=True), x)
    return _assemble(cohort, surfaces, assignment, (), learning)
