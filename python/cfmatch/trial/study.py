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
from cfmatch.inference.variance import DIFFERENCE, Estimate, few_events_variance, infer
from cfmatch.store import NotStored
from cfmatch.trial.effects import Effects, Rows
from cfmatch.trial.index import LinearIndex
from cfmatch.trial.metalearners import fit_metalearner
from cfmatch.trial.pretraining import Placed, Pretrained, complete
from cfmatch.trial.selection import residualize

_FOLDS = 5


@dataclass(frozen=True)
class Responses:
    """Independent units, as the inference routine reads them."""

    arm: Bools
    y: Floats
    cluster: Ints | None = None


def mean_difference(
    arm: Bools, values: Floats, stratum: Ints, extra: float = 0.0, weights: Floats | None = None
) -> Estimate:
    """Treated less control within strata; without strata, Welch's estimate and error."""
    cell = 2 * stratum + arm
    counts = np.bincount(cell)
    if weights is None:
        weights = np.bincount(stratum)[stratum] / counts[cell]
    means = totals(cell, weights * values) / totals(cell, weights)
    # A cell of one shows no spread, so its stratum counts as one draw, as a matched pair does.
    small = (counts.reshape(-1, 2).min(axis=1) < 2)[stratum]
    cluster = np.where(small, stratum, len(counts) + np.arange(len(arm))) if small.any() else None
    units, everyone = Responses(arm, values, cluster), np.ones(len(arm))
    scores = weighted_residuals(units, means.reshape(-1, 2)[stratum], everyone, weights)
    shares = (scores.weights * (values - means[cell]) / len(arm))[~small]
    lost = float(shares**2 @ (1 / (counts[cell][~small] - 1)))
    value, influence = scores.means @ DIFFERENCE, scores.influence @ DIFFERENCE
    return infer(units, float(value), influence, weights, lost + extra).without_rounding(values)


@dataclass(frozen=True, eq=False)
class Remembered:
    """What a learner that could not be saved said of the trial's own rows."""

    model: NotStored
    values: Floats


@dataclass(frozen=True, eq=False)
class Study:
    """Effects are in the history's standard units of the outcome."""

    history: Pretrained
    trial: Trial
    on_index: bool
    learner: Any
    seed: int
    foretold: Floats | None = None  # the index, from a forest that a save left behind
    pads_forest: bool = False  # a forest's few foretold events count as an outcome's few do

    @property
    def has_index(self) -> bool:
        lost = isinstance(getattr(self.history.index, "forest", None), NotStored)
        return self.trial.s is not None and (self.foretold is not None or not lost)

    def rows_of(self, x: Floats, stratum: Ints) -> Rows:
        placed, count = self.history.place(x), len(self.trial.strata.keys)
        indicators = (stratum[:, None] == np.arange(count if count > 1 else 0)).astype(float)
        if count > 1:  # a row from no known stratum gets the mean over them
            indicators[stratum < 0] = np.bincount(self.trial.stratum) / len(self.trial.stratum)
        return Rows(x, placed.phi, placed.baseline, indicators)

    @cached_property
    def rows(self) -> Rows:
        return self.rows_of(self.trial.x, self.trial.stratum)

    @cached_property
    def surrogates(self) -> tuple[Floats, Floats]:
        assert self.trial.s is not None
        return complete(self.trial.s, Placed(self.rows.phi, self.rows.baseline), self.trial.arm)

    @cached_property
    def index(self) -> Floats:
        if self.foretold is not None:
            return self.foretold
        return self.history.index_of(self.surrogates[0], Placed(self.rows.phi, self.rows.baseline))

    @property
    def target(self) -> Floats:
        return self.index if self.on_index or self.trial.y is None else self.trial.y

    @cached_property
    def residual(self) -> Floats:
        """The target less its untreated prediction, which is fixed before the trial."""
        return self.target - self.slope * self.rows.baseline[:, -1]

    @cached_property
    def slope(self) -> float:
        """1, unless another outcome or another unit makes a fitted slope far better."""
        arms = np.column_stack([~self.trial.arm, self.trial.arm]) * 1.0
        y, line = residualize(np.column_stack([self.target, self.rows.baseline[:, -1]]), arms).T
        fitted = float(line @ y / (line @ line or 1.0))
        gain = np.log((np.var(y - line) + 1e-300) / (np.var(y - fitted * line) + 1e-300))
        return fitted if gain > max(0.4, 12 / len(y)) else 1.0

    @cached_property
    def chance(self) -> Floats:
        stratum = self.trial.stratum
        return (totals(stratum, self.trial.arm.astype(float)) / np.bincount(stratum))[stratum]

    def added_variance(self, rows: Bools | slice = slice(None)) -> float:
        """What the spread of the residuals cannot show of the average effect's variance."""
        schema, arm = self.history.schema, self.trial.arm[rows]
        forest = self.pads_forest and not isinstance(self.history.index, LinearIndex)
        if self.on_index and not (forest and schema.binary[-1]):
            return self.index_variance
        y = (self.target[rows] * schema.scale[-1] + schema.center[-1]).round(9)
        if not (self.on_index or np.isin(y, (0, 1)).all()):
            return 0.0
        return few_events_variance(Responses(arm, y), np.ones(len(y))) / schema.scale[-1] ** 2

    @cached_property
    def index_variance(self) -> float:
        model = self.history.index
        if not (self.on_index and isinstance(model, LinearIndex)):
            return 0.0
        s, filled = self.surrogates
        return model.effect_variance(s, self.rows.baseline, self.index, self.trial.arm, filled)

    def average(self, among: Bools | None = None) -> Estimate:
        arm = self.trial.arm
        if among is None or among.all():
            return mean_difference(arm, self.residual, self.trial.stratum, self.added_variance())
        if np.bincount(arm[among], minlength=2).min() < 2:
            return Estimate(np.nan, np.nan, 1.0)
        # A share may split its strata, so the known chances stand in for them.
        weights = 1 / np.where(arm, self.chance, 1 - self.chance)[among]
        pooled, added = np.zeros(among.sum(), dtype=int), self.added_variance(among)
        return mean_difference(arm[among], self.residual[among], pooled, added, weights)

    def _parts(self) -> list[tuple[Floats, Floats | None]]:
        """The outcome is the index, which is quiet and has clues to it, plus the rest."""
        if self.trial.s is None or not isinstance(self.history.index, LinearIndex):
            return [(self.residual, None)]
        clues = self.surrogates[0] - self.rows.baseline[:, :-1]
        foretold = self.index - self.rows.baseline[:, -1]
        if self.on_index:
            return [(foretold, clues)]
        rest = self.target - self.index
        # The index may not describe this outcome.
        if self.slope != 1 or np.var(rest) > 1.2 * np.var(self.residual):
            return [(self.residual, clues)]
        return [(foretold, clues), (rest, None)]

    def fit(self, among: Bools) -> Any:
        rows, arm = self.rows.take(among), self.trial.arm[among]
        if isinstance(self.learner, str) and self.learner == "auto":
            parts = [(r[among], None if c is None else c[among]) for r, c in self._parts()]
            return Effects.fit(rows, arm, parts)
        chance = self.chance[among]
        features = np.hstack([rows.phi, rows.strata])
        return fit_metalearner(self.learner, features, arm, self.target[among], chance, self.seed)

    def predict(self, model: Any, rows: Rows, level: float) -> Floats:
        """The effect and its limits, as three columns."""
        if isinstance(model, Remembered):
            return model.values if rows is self.rows else model.model.predict()
        if not isinstance(model, Effects):
            features = np.hstack([rows.phi, rows.strata])
            return np.column_stack([model.effect(features), *model.interval(features, level)])
        mean, variance = model.predict(rows)
        unit = Estimate(0.0, 1.0, np.bincount(self.trial.arm).min() - 1.0).interval(level)[1]
        half = unit * np.sqrt(variance + self.added_variance())
        half[half < 1e-13] = np.inf
        return np.column_stack([mean, mean - half, mean + half])

    @cached_property
    def ranks(self) -> Ints:
        """Each unit's rank by a fit that never saw it, from 0 for the largest effect."""
        arm, rng = self.trial.arm, np.random.default_rng(self.seed)
        folds, ranks = deal_in_turn(arm, _FOLDS, rng), np.empty(len(arm))
        for fold in range(_FOLDS):
            held = folds == fold
            effects = self.predict(self.fit(~held), self.rows.take(held), 0.95)[:, 0]
            ranks[held] = mid_ranks(-effects.round(9), np.ones(held.sum()))
        return np.argsort(np.lexsort([rng.random(len(arm)), ranks]))
