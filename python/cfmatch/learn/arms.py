"""A response surface and a propensity for each of several arms."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.cohort.arms import Arms
from cfmatch.errors import InputError
from cfmatch.learn.crossfit import CrossFit, Model, Prediction, cross_fit, importance_in
from cfmatch.learn.nuisances import (
    Learning,
    Nuisances,
    assemble,
    deal,
    finite_odds,
    learners_for,
    training_of,
)
from cfmatch.learn.outcome import OUTCOME_LEARNER
from cfmatch.learn.training import Training


@dataclass(frozen=True)
class AmongOthers:
    """Surfaces fitted with further columns, which tell the other arms apart.

    Without them the rest would be one noisy arm, from which little could be borrowed.
    """

    model: Model
    width: int  # of the covariates
    blank: Floats  # the further columns in this arm

    def predict(self, x: Floats) -> Floats:
        """The second output, this arm's surface, depends on the covariates alone."""
        members = self.model.predict(self._in_this_arm(x))
        if x.shape[1] > self.width:  # the stack scores each row in its own arm
            members[:, 0] = self.model.predict(x)[:, 0]
        return members

    def importance(self, x: Floats) -> Floats:
        return importance_in(self.model, self._in_this_arm(x))[: self.width]

    def _in_this_arm(self, x: Floats) -> Floats:
        return np.hstack([x[:, : self.width], np.tile(self.blank, (len(x), 1))])


def _fit_among_others(width: int, blank: Floats, data: Training) -> AmongOthers:
    return AmongOthers(OUTCOME_LEARNER.fit(data), width, blank)


def _fit_surface(arms: Arms, arm: int, dealings: tuple[Ints, ...], learning: Learning) -> CrossFit:
    cohort = arms.cohorts[arm]
    learner, data = learners_for(cohort, learning)[0], training_of(cohort, learning)
    if learning.outcome_model is None:
        # The largest of the other arms needs no column.
        flags = arms.received[:, None] == np.delete(np.arange(len(arms.labels)), arm)[1:]
        share, scale = flags.mean(axis=0), flags.std(axis=0)
        learner = replace(learner, fit=partial(_fit_among_others, data.x.shape[1], -share / scale))
        data = replace(data, x=np.hstack([data.x, (flags - share) / scale]))
    label = f"Fitting the outcomes of {arms.labels[arm]}"
    return cross_fit(learner, data, dealings, learning.workers, label)


def _fit_assignment(
    arms: Arms, arm: int, dealings: tuple[Ints, ...], learning: Learning
) -> CrossFit | None:
    cohort = arms.cohorts[arm]
    if (learner := learners_for(cohort, learning)[1]) is None:
        return None
    data = replace(training_of(cohort, learning), y=cohort.arm.astype(float))
    label = f"Fitting the propensity of {arms.labels[arm]}"
    return cross_fit(learner, data, dealings, learning.workers, label)


def _deal_arm(arms: Arms, arm: int, learning: Learning) -> tuple[Ints, ...]:
    try:
        return deal(arms.cohorts[arm], learning)
    except InputError as error:
        raise InputError(f"Taking arm {arms.labels[arm]!r} as the treated: {error}") from None


def summing_to_one(chances: list[Floats]) -> list[Floats]:
    """Each arm's chance is fitted against the rest, so together they only come close to 1."""
    total = sum(map(finite_odds, chances))
    return [finite_odds(finite_odds(chance) / total) for chance in chances]


def fit_arms(arms: Arms, learning: Learning) -> list[Nuisances]:
    """For each arm's cohort, `mu` holds each unit's surface in its own arm, then in that arm."""
    dealings = [_deal_arm(arms, arm, learning) for arm in range(len(arms.labels))]
    assignments = [_fit_assignment(arms, a, dealt, learning) for a, dealt in enumerate(dealings)]
    if fitted := [each for each in assignments if each is not None]:
        chances = summing_to_one([each.out_of_fold.mean for each in fitted])
        assignments = [
            replace(each, out_of_fold=each.out_of_fold._replace(mean=chance))
            for each, chance in zip(fitted, chances, strict=True)
        ]
    surfaces = [_fit_surface(arms, a, dealt, learning) for a, dealt in enumerate(dealings)]
    # Arms x (mean, spread) x units.
    predicted = np.array([[part[:, 1] for part in each.out_of_fold] for each in surfaces])
    own = np.take_along_axis(predicted, arms.received[None, None], axis=0)[0]
    return [
        assemble(
            cohort,
            replace(surfaces[a], out_of_fold=Prediction(*np.stack([own, predicted[a]], axis=2))),
            assignments[a],
            dealings[a],
            learning,
        )
        for a, cohort in enumerate(arms.cohorts)
    ]
