"""The steps from a trial to its average effect, each unit's effect, and the value of targeting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort.folds import deal_in_turn
from cfmatch.cohort.trial import Trial
from cfmatch.inference.heterogeneity import mid_ranks
from cfmatch.inference.scores import weighted_residuals
from cfmatch.inference.variance import DIFFERENCE, Estimate, infer
from cfmatch.trial.effects import Effects, Rows
from cfmatch.trial.index import LinearIndex
from cfmatch.trial.metalearners import fit_metalearner
from cfmatch.trial.pretraining import Placed, Pretrained, complete

_FOLDS = 5


@dataclass(frozen=True)
class Responses:
    """Independent units, as the inference routine reads them."""

    arm: Bools
    y: Floats
    cluster: Ints | None = None


def mean_difference(arm: Bools, values: Floats, stratum: Ints, extra: float = 0.0) -> Estimate:
    """Treated less control within strata; without strata, Welch's estimate and error."""
    cell = 2 * stratum + arm
    counts = np.bincount(cell, minlength=2 * stratum.max() + 2)
    weights = np.bincount(stratum)[stratum] / counts[cell]
    if counts[counts > 0].min() < 2:  # a cell of one shows no spread, so the arms' own stands in
        stratum, cell, counts = 0 * stratum, arm.astype(int), np.bincount(arm)
    means = totals(cell, weights * values, len(counts)) / np.maximum(
        totals(cell, weights, len(counts)), 1e-300
    )
    units = Responses(arm, values)
    scores = weighted_residuals(units, means.reshape(-1, 2)[stratum], np.ones(len(arm)), weights)
    lost = (weights * (values - means[cell]) / len(arm)) ** 2 @ (1 / (counts[cell] - 1))
    value, influence = scores.means @ DIFFERENCE, scores.influence @ DIFFERENCE
    return infer(units, float(value), influence, weights, float(lost) + extra)


@dataclass(frozen=True, eq=False)
class Study:
    """Effects are in the history's standard units of the outcome."""

    history: Pretrained
    trial: Trial
    on_index: bool
    learner: Any
    seed: int

    def rows_of(self, x: Floats, stratum: Ints) -> Rows:
        placed, count = self.history.place(x), len(self.trial.strata.keys)
        indicators = stratum[:, None] == np.arange(count if count > 1 else 0)
        return Rows(x, placed.phi, placed.baseline, indicators.astype(float))

    @cached_property
    def rows(self) -> Rows:
        return self.rows_of(self.trial.x, self.trial.stratum)

    @cached_property
    def surrogates(self) -> tuple[Floats, Floats]:
        assert self.trial.s is not None
        return complete(self.trial.s, Placed(self.rows.phi, self.rows.baseline), self.trial.arm)

    @cached_property
    def index(self) -> Floats:
        return self.history.index_of(self.surrogates[0], Placed(self.rows.phi, self.rows.baseline))

    @property
    def target(self) -> Floats:
        return self.index if self.on_index or self.trial.y is None else self.trial.y

    @cached_property
    def residual(self) -> Floats:
        """The target less its untreated prediction, which is fixed before the trial."""
        predicted = self.rows.baseline[:, -1]
        # Another outcome, or another scale, can make the prediction worse than none.
        centered = [
            v - (totals(self.trial.arm, v) / np.bincount(self.trial.arm))[self.trial.arm * 1]
            for v in (self.target, predicted)
        ]
        useless = np.var(centered[0] - centered[1]) > 2 * np.var(centered[0])
        return self.target - (0 if useless else predicted)

    @cached_property
    def index_variance(self) -> float:
        model = self.history.index
        if not (self.on_index and isinstance(model, LinearIndex)):
            return 0.0
        s, filled = self.surrogates
        return model.effect_variance(s, self.rows.baseline, self.index, self.trial.arm, filled)

    def average(self, among: Bools | None = None) -> Estimate:
        trial, rows = self.trial, slice(None) if among is None else among
        arm, stratum = trial.arm[rows], trial.stratum[rows]
        # Within a share, a stratum that has lost an arm has nothing to compare.
        both = np.isin(stratum, np.intersect1d(stratum[arm], stratum[~arm]))
        if np.bincount(arm[both], minlength=2).min() < 2:
            return Estimate(np.nan, np.nan, 1.0)
        return mean_difference(
            arm[both], self.residual[rows][both], stratum[both], self.index_variance
        )

    def _parts(self) -> list[tuple[Floats, Floats | None]]:
        """The outcome is the index, which is quiet and has clues to it, plus the rest."""
        if self.trial.s is None or not isinstance(self.history.index, LinearIndex):
            return [(self.residual, None)]
        clues = self.surrogates[0] - self.rows.baseline[:, :-1]
        foretold = self.index - self.rows.baseline[:, -1]
        if self.on_index:
            return [(foretold, clues)]
        rest = self.target - self.index
        if np.var(rest) > np.var(self.residual):  # the index does not describe this outcome
            return [(self.residual, clues)]
        return [(foretold, clues), (rest, None)]

    def fit(self, among: Bools) -> Any:
        rows, arm = self.rows.take(among), self.trial.arm[among]
        if isinstance(self.learner, str) and self.learner == "auto":
            parts = [(r[among], None if c is None else c[among]) for r, c in self._parts()]
            return Effects.fit(rows, arm, parts)
        stratum = self.trial.stratum
        chance = (totals(stratum, self.trial.arm.astype(float)) / np.bincount(stratum))[
            stratum[among]
        ]
        features = np.hstack([rows.phi, rows.strata])
        return fit_metalearner(self.learner, features, arm, self.target[among], chance, self.seed)

    def predict(self, model: Any, rows: Rows, level: float) -> Floats:
        """The effect and its limits, as three columns."""
        if not isinstance(model, Effects):
            features = np.hstack([rows.phi, rows.strata])
            return np.column_stack([model.effect(features), *model.interval(features, level)])
        mean, variance = model.predict(rows)
        unit = Estimate(0.0, 1.0, np.bincount(self.trial.arm).min() - 1.0).interval(level)[1]
        half = unit * np.sqrt(variance + self.index_variance)
        return np.column_stack([mean, mean - half, mean + half])

    @cached_property
    def ranks(self) -> Floats:
        """Each unit's rank by a fit that never saw it, from 0 for the largest effect to 1."""
        arm, rng = self.trial.arm, np.random.default_rng(self.seed)
        folds, ranks = deal_in_turn(arm, _FOLDS, rng), np.empty(len(arm))
        for fold in range(_FOLDS):
            held = folds == fold
            effects = self.predict(self.fit(~held), self.rows.take(held), 0.95)[:, 0]
            ranks[held] = mid_ranks(-effects.round(9), np.ones(held.sum()))
        return ranks
