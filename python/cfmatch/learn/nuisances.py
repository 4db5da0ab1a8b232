"""The response surfaces and the propensity of a cohort."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort, deal_folds
from cfmatch.errors import InputError
from cfmatch.learn.background import leans_of
from cfmatch.learn.crossfit import (
    CrossFit,
    Learner,
    Plan,
    Prediction,
    cross_fit,
    cross_fit_together,
)
from cfmatch.learn.estimators import as_learner
from cfmatch.learn.linear import Linear, fit_logistic, leave_one_out
from cfmatch.learn.noise import Noise
from cfmatch.learn.outcome import OUTCOME_LEARNER
from cfmatch.learn.propensity import PROPENSITY_LEARNER
from cfmatch.learn.roughness import roughness
from cfmatch.learn.training import Training, in_arm, row_blocks
from cfmatch.learn.workers import Workers

_NOISE_ROWS = 50_000
_STEADY_ROWS = 50_000  # with more, the folds hardly matter
_PROPENSITY = "Fitting the propensity"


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
class OutOfFold:
    """What the models say of some units, none of whose outcomes they have seen."""

    own: Predicted
    fitted: Floats  # the surface of each unit's own arm
    residuals: Floats
    noise: Floats  # the residual variance in each arm


@dataclass(frozen=True)
class Nuisances(OutOfFold):
    """Out-of-fold predictions for a cohort, and the models behind them."""

    training: Training
    surfaces: CrossFit
    assignment: CrossFit | None  # None when the propensity is known
    limits: tuple[float, float]  # of a mean outcome
    dealings: tuple[Ints, ...]
    learning: Learning
    roughness: Floats | None = None  # of the surfaces, by column

    @property
    def cate(self) -> Floats:
        """From all rows for the default learner; a user's model might memorise them."""
        refitted, effects = self.learning.outcome_model is None, np.empty(len(self.fitted))

        def fill(rows: slice) -> None:
            mu = self.surfaces.predict(self.own.x[rows]).mean if refitted else self.own.mu[rows]
            effects[rows] = np.diff(np.clip(mu, *self.limits))[:, 0]

        self.learning.workers.map(fill, row_blocks(len(effects)), "Predicting the effects")
        return effects

    @cached_property
    def steady_propensity(self) -> Floats:
        """The mean of all the default learner's fits, which moves far less with the folds.

        A user's model or an embedding's head might memorise the arms, and stays out of fold.
        """
        foreign = self.learning.propensity_model is not None or self.training.blocks
        if self.assignment is None or foreign or len(self.fitted) > _STEADY_ROWS:
            return self.own.propensity
        return finite_odds(self.assignment.predict(self.own.x).mean[:, 0])

    @cached_property
    def _noise_shape(self) -> tuple[Noise, Floats]:
        """How the noise varies, and the variance in each arm that it multiplies."""
        data = self.training
        rows = slice(None, None, len(data.y) // _NOISE_ROWS + 1)
        shape = Noise.fit(data.take(rows), self.fitted[rows])
        scaled = (self.residuals / shape(data.x, data.arm, self.fitted)) ** 2
        return shape, totals(data.arm, scaled) / np.bincount(data.arm)

    def noise_at(self, rows: Predicted, arm: Bools) -> Floats:
        """The variance of an outcome in `arm` about its mean."""
        mean = in_arm(rows.mu, arm)
        if np.isfinite(self.limits[1]):
            risk = np.clip(mean, 0.02, 0.98)
            return risk * (1 - risk)
        shape, variances = self._noise_shape
        return variances[arm.astype(int)] * shape(rows.x, arm, mean) ** 2

    def take(self, rows: Bools) -> "Nuisances":
        """The same models, and what they say of some rows."""
        own = {name: v[rows] for name, v in vars(self.own).items() if v is not None}
        return replace(
            self,
            training=self.training.take(rows),
            own=Predicted(**own),
            fitted=self.fitted[rows],
            residuals=self.residuals[rows],
            dealings=tuple(np.unique(d[rows], return_inverse=True)[1] for d in self.dealings),
        )

    def predict(self, x: Floats, known_propensity: Floats | None = None) -> Predicted:
        """What the models say of new rows."""
        surfaces = self.surfaces.predict(x)
        if self.assignment is not None:
            propensity = finite_odds(self.assignment.predict(x).mean[:, 0])
        elif known_propensity is not None:
            propensity = known_propensity
        else:
            propensity = np.full(len(x), float(self.learning.propensity_model))
        return Predicted(x, np.clip(surfaces.mean, *self.limits), surfaces.spread, propensity)


def finite_odds(propensity: Floats) -> Floats:
    """Keep odds finite, whatever a user's model predicts."""
    inside = ((propensity >= 1e-9) & (propensity <= 1 - 1e-9)).all()
    return propensity if inside else np.clip(propensity, 1e-9, 1 - 1e-9)


def learners_for(cohort: Cohort, learning: Learning) -> tuple[Learner, Learner | None]:
    outcome, propensity = learning.outcome_model, learning.propensity_model
    # A user's model may pick out or constrain columns by position.
    surfaces, checked = OUTCOME_LEARNER, partial(as_learner, layout=cohort.encoder.as_listed)
    if outcome is not None:
        surfaces = checked(outcome, "outcome_model", per_arm=True, binary=cohort.binary)
    if propensity is None:
        return surfaces, PROPENSITY_LEARNER
    if cohort.propensity is not None:
        return surfaces, None
    if isinstance(propensity, Real):
        if not 0 < float(propensity) < 1:
            raise InputError(f"A known propensity must lie between 0 and 1, not {propensity}.")
        return surfaces, None
    return surfaces, checked(propensity, "propensity_model", per_arm=False, binary=True)


def deal(cohort: Cohort, learning: Learning) -> tuple[Ints, ...]:
    repeats = learning.repeats or (2 if len(cohort.arm) <= 1200 else 1)
    seeds = np.random.SeedSequence(learning.seed).generate_state(repeats)
    return tuple(deal_folds(cohort, learning.folds, int(seed)).astype(np.int8) for seed in seeds)


def training_of(cohort: Cohort, learning: Learning) -> Training:
    efficiency = float(1 / np.mean(cohort.weights**2))
    data = Training(cohort.x, cohort.arm, cohort.y, cohort.weights, learning.seed, efficiency)
    data = replace(data, factors=cohort.factors)
    data = replace(data, leans=leans_of(data))
    return replace(data, blocks=cohort.blocks, outcome=cohort.y) if cohort.blocks else data


def assemble(
    cohort: Cohort,
    surfaces: CrossFit,
    assignment: CrossFit | None,
    dealings: tuple[Ints, ...],
    learning: Learning,
) -> Nuisances:
    arm, weights = cohort.arm, cohort.weights
    if assignment is not None:
        chance = assignment.out_of_fold.mean
        propensity = finite_odds(chance[:, 0])
        # No step reads the spread of a propensity, and untouched zeros take no memory.
        assignment = replace(assignment, out_of_fold=Prediction(chance, np.zeros(chance.shape)))
    elif cohort.propensity is not None:
        propensity = cohort.propensity
    else:
        propensity = np.full(len(arm), float(learning.propensity_model))
    limits = (0.0, 1.0) if cohort.binary else (-np.inf, np.inf)
    mu = np.clip(surfaces.out_of_fold.mean, *limits) if cohort.binary else surfaces.out_of_fold.mean
    fitted = in_arm(mu, arm)
    residuals = cohort.y - fitted
    noise = np.bincount(arm, weights * residuals**2) / np.bincount(arm, weights)
    mean_square = float(np.average(residuals**2, weights=weights))
    own = Predicted(cohort.x, mu, surfaces.out_of_fold.spread, propensity, cohort.coordinates)
    return Nuisances(
        own,
        fitted,
        residuals,
        noise,
        training_of(cohort, learning),
        surfaces,
        assignment,
        limits,
        dealings,
        learning,
        roughness(surfaces, cohort.x, mean_square, learning.folds),
    )


def fit_nuisances(cohort: Cohort, learning: Learning) -> Nuisances:
    outcome_learner, propensity_learner = learners_for(cohort, learning)
    dealings = deal(cohort, learning)
    data = training_of(cohort, learning)
    plans = [Plan(outcome_learner, data, dealings)]
    if propensity_learner is not None:
        plans.append(Plan(propensity_learner, replace(data, y=cohort.arm.astype(float)), dealings))
    label = "Fitting the outcomes" + " and the propensity" * (len(plans) - 1)
    surfaces, *assignment = cross_fit_together(plans, learning.workers, label)
    return assemble(cohort, surfaces, assignment[0] if assignment else None, dealings, learning)


def fit_propensity(cohort: Cohort, learning: Learning, dealings: tuple[Ints, ...]) -> CrossFit:
    """Cross-fit the propensity alone: by the user's estimator, or else by the default learner."""
    learner = learners_for(cohort, learning)[1] or PROPENSITY_LEARNER
    data = replace(training_of(cohort, learning), y=cohort.arm.astype(float))
    return cross_fit(learner, data, dealings, learning.workers, _PROPENSITY)


def refit_propensity(cohort: Cohort, nuisances: Nuisances) -> Nuisances:
    """For part of a cohort, where even a known propensity no longer holds."""
    learning = nuisances.learning
    learner = learners_for(cohort, learning)[1] or PROPENSITY_LEARNER
    cells = [np.bincount(2 * d + cohort.arm, minlength=2 * d.max() + 2) for d in nuisances.dealings]
    if cells and min(min(counts) for counts in cells) >= 2 and min(map(len, cells)) >= 6:
        data = replace(nuisances.training, y=cohort.arm.astype(float))
        assignment = cross_fit(learner, data, nuisances.dealings, learning.workers, _PROPENSITY)
    else:
        assignment = _logistic_assignment(cohort)
    own = replace(nuisances.own, propensity=finite_odds(assignment.out_of_fold.mean[:, 0]))
    return replace(nuisances, own=own, assignment=assignment)


def _logistic_assignment(cohort: Cohort) -> CrossFit:
    line = fit_logistic(cohort.x, cohort.arm.astype(float), cohort.weights)
    return CrossFit.of(Linear(line[:, None], probability=True), cohort.x)


def pooled(cohort: Cohort, values: Floats) -> Floats:
    """Return the mean of `values` over the units with each unit's covariates."""
    group = cohort.twin_group
    return (totals(group, values) / np.bincount(group))[group]


def pool_identical(cohort: Cohort, nuisances: Nuisances) -> Nuisances:
    """Give identical rows one prediction, so that their folds do not part them in a search."""
    group, own = cohort.twin_group, nuisances.own
    if group[-1] + 1 == len(group):
        return nuisances
    *mu, propensity = [pooled(cohort, values) for values in (*own.mu.T, own.propensity)]
    own = replace(own, mu=np.column_stack(mu), propensity=propensity)
    return replace(nuisances, own=own, fitted=in_arm(own.mu, cohort.arm))


def second_opinion(cohort: Cohort, nuisances: Nuisances) -> Nuisances:
    """The default surfaces, to judge matches by: a user's model cannot show its own error."""
    learning, dealings = nuisances.learning, nuisances.dealings[:1]
    if learning.outcome_model is None:
        return nuisances
    label = "Checking the outcome model"
    surfaces = cross_fit(OUTCOME_LEARNER, nuisances.training, dealings, learning.workers, label)
    return assemble(cohort, surfaces, nuisances.assignment, dealings, learning)


def fit_small_sample(cohort: Cohort, learning: Learning) -> Nuisances:
    """Linear stand-ins, each row left out of its own fit, for arms too small to cross-fit."""
    x, arm, y, weights = cohort.x, cohort.arm, cohort.y, cohort.weights
    lines = [leave_one_out(x[arm == a], y[arm == a], weights[arm == a]) for a in (0, 1)]
    surfaces = CrossFit.of(Linear(np.column_stack([line for line, _ in lines])), x)
    for a, (_, predicted) in enumerate(lines):
        surfaces.out_of_fold.mean[arm == a, a] = predicted
        # One line has no other to disagree with; it may be the wrong shape, however many its rows.
        share = np.clip((x.shape[1] + 1) / len(predicted), 0.1, 1)
        error = np.mean((y[arm == a] - predicted) ** 2)
        surfaces.out_of_fold.spread[:, a] = np.sqrt(share * error)
    assignment = None
    if learners_for(cohort, learning)[1] is not None:
        assignment = _logistic_assignment(cohort)
    return assemble(cohort, surfaces, assignment, (), learning)
