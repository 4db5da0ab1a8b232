"""Omitted-variable bounds (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis), and E-values."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.inference.aipw import weighting_propensity
from cfmatch.inference.scores import Scores
from cfmatch.inference.variance import Estimate, effect, log_ratio
from cfmatch.learn import Nuisances, in_arm
from cfmatch.learn.boosting import boost
from cfmatch.learn.linear import Linear, fit_logistic, logit

Pair = tuple[float, float]

_CANDIDATES = 10  # covariates measured when none is named
_CONDITIONED_ON = 200  # columns
_DONORS = 3


def strength(outcome_share: float, treatment_share: float, rho: float) -> float:
    """The largest bias of such a confounder, in units of `Exposure.scale`."""
    if rho * outcome_share == 0:
        return 0.0
    if treatment_share >= 1:
        return math.inf
    return abs(rho) * math.sqrt(outcome_share * treatment_share / (1 - treatment_share))


def equal_share(needed: float, rho: float) -> float:
    """The share that, as both of its shares, gives a confounder the `needed` strength."""
    return 0.0 if needed == 0 else 2 / (1 + math.hypot(1, 2 * rho / needed))


@dataclass(frozen=True)
class Exposure:
    """An estimate, and how far a confounder of strength 1 could move it."""

    cohort: Cohort
    scores: Scores
    scale: float
    influence: Floats  # on the scale
    unstable: bool  # a few extreme weights spoiled the debiased variance of the weights

    @property
    def edge(self) -> float:
        """No confounder takes a risk difference past ±1, unless the estimate is there already."""
        return max(1.0, abs(np.diff(self.scores.means).item())) if self.cohort.binary else math.inf

    def _moved(self, by: float) -> Estimate:
        means = self.scores.means + np.array([0, by * self.scale])
        influence = self.scores.influence + np.outer(self.influence, [0, by])
        found = effect(self.cohort, replace(self.scores, means=means, influence=influence))
        return replace(found, widest=math.inf)

    def bounds(self, strength: float) -> Pair:
        value = float(np.diff(self.scores.means)[0])
        bias = strength * self.scale if self.scale else 0.0
        return max(value - bias, -self.edge), min(value + bias, self.edge)

    def uncut_limits(self, strength: float, level: float) -> Pair:
        """Each misses on its own side as often as a limit of the usual interval does."""
        if math.isinf(strength):
            return -math.inf, math.inf
        return self._moved(-strength).interval(level)[0], self._moved(strength).interval(level)[1]

    def limits(self, strength: float, level: float) -> Pair:
        low, high = self.uncut_limits(strength, level)
        return max(low, -self.edge), min(high, self.edge)

    def strengths_to_zero(self, level: float) -> Pair:
        """The strengths at which a bound, and then its confidence limit, reach zero."""
        from scipy.optimize import brentq

        value = self.bounds(0)[0]
        whole = abs(value) / self.scale if self.scale else math.inf if value else 0.0

        def margin(part: float) -> float:
            low, high = self.limits(part * whole if part else 0.0, level)
            return low if value > 0 else -high

        if margin(0) <= 0:
            return whole, 0.0
        if math.isinf(whole) or margin(1) >= 0:
            return whole, whole
        return whole, whole * brentq(margin, 0, 1)


def _representer(cohort: Cohort, arm: Bools, propensity: Floats, estimand: Estimand) -> Floats:
    """The inverse weights that rows would have in `arm`, before sampling weights."""
    rows = replace(cohort, arm=arm, weights=np.ones(len(arm)))
    return estimand.inverse_weights(rows, np.clip(propensity, 1e-9, 1 - 1e-9))


def _representer_squares(
    cohort: Cohort, nuisances: Nuisances, estimand: Estimand
) -> tuple[Floats, bool]:
    """Each unit's term in the mean square of AIPW's weights, and whether debiasing failed."""
    arm, mass = cohort.arm, cohort.weights / cohort.weights.sum()
    sides = [np.full(len(arm), side) for side in (False, True)]
    chances = [weighting_propensity(cohort, nuisances, side) for side in sides]
    both = np.column_stack(
        [_representer(cohort, *each, estimand) for each in zip(sides, chances, strict=True)]
    )
    both /= totals(arm, mass * in_arm(both, arm))
    target = estimand.target(cohort, nuisances.own.propensity) / cohort.weights
    plain = in_arm(both, arm) ** 2
    debiased = 2 * target / (mass @ target) * both.sum(axis=1) - plain
    # Debiasing errs low, by the squared error of the weights, and can pass below what equal
    # weights would give, which is impossible. The plain mean square cannot.
    least = (1 - 1e-9) * np.sum(1 / totals(arm, mass))
    if mass @ debiased >= max(least, mass @ plain / 2):
        return debiased, False
    return plain, bool(mass @ plain > 2 * (mass @ debiased))


def exposure(cohort: Cohort, nuisances: Nuisances, scores: Scores, estimand: Estimand) -> Exposure:
    """Every estimator shares one scale: matching weights are AIPW's, plus the noise of a draw."""
    mass, errors = cohort.weights / cohort.weights.sum(), nuisances.residuals**2
    squares, unstable = _representer_squares(cohort, nuisances, estimand)
    noise, spread = float(mass @ errors), float(mass @ squares)
    scale = math.sqrt(noise * spread)
    influence = mass * (noise * (squares - spread) + spread * (errors - noise)) / (2 * scale or 1)
    return Exposure(cohort, scores, scale, influence, unstable)


def e_value(ratio: float) -> float:
    """VanderWeele and Ding's E-value of a risk ratio."""
    ratio = max(ratio, 1 / ratio)
    return ratio + math.sqrt(ratio * (ratio - 1))


def has_risk_ratio(cohort: Cohort, scores: Scores) -> bool:
    return cohort.binary and math.isfinite(log_ratio(cohort, scores, odds=False).value)


def e_values(cohort: Cohort, scores: Scores, level: float) -> Pair:
    """For the estimate, and for the confidence limit nearer to no effect."""
    if has_risk_ratio(cohort, scores):
        found, per_unit = log_ratio(cohort, scores, odds=False), 1.0
    else:
        found = effect(cohort, scores)
        per_unit = 0.91 / (cohort.outcome_sd or math.inf)
    low, high = found.interval(level)
    logs = per_unit * np.array([abs(found.value), max(low, -high, 0.0)])
    point, nearer = np.exp(np.minimum(logs, 300)).tolist()
    return e_value(point), e_value(nearer)


def _sample(cohort: Cohort, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A bounded number of rows from each arm, and the share of the cohort that each stands for."""
    size = min(1000 + len(cohort.arm) // 50, 10_000)
    arms = [np.flatnonzero(cohort.arm == arm) for arm in (0, 1)]
    rows = np.concatenate([rng.permutation(members)[:size] for members in arms])
    arm, weights = cohort.arm[rows].astype(int), cohort.weights[rows]
    mass = weights * (totals(cohort.arm, cohort.weights) / totals(arm, weights))[arm]
    return rows, mass / mass.sum()


def _promise(x: Floats, targets: Sequence[Floats], mass: Floats, owner: Ints) -> Floats:
    """A rough rank of each covariate: high when small trees use it for both `targets`."""
    promise = np.ones(owner.max() + 1)
    for target in targets:
        target = (target - target.mean()) / (target.std() or 1)
        gains = totals(owner, boost(x, target, mass / mass.mean(), 30).gains())
        promise *= 1e-3 + gains / (gains.sum() or 1)
    return promise


def _donors(predicted: Floats, arm: Bools, rng: np.random.Generator) -> Ints:
    """For each row, a few others of its arm with the nearest `predicted` values."""
    from scipy.spatial import KDTree

    count = min(_DONORS, np.bincount(arm).min())
    points = predicted + 1e-6 * rng.standard_normal(predicted.shape)  # ties fall at random
    donors = np.empty((count, len(arm)), dtype=np.intp)
    for members in (np.flatnonzero(arm), np.flatnonzero(~arm)):
        near = KDTree(points[members]).query(points[members], min(count + 1, len(members)))[1]
        donors[:, members] = members[near[:, -count:].T]
    return donors


def _assignment(
    nuisances: Nuisances, rows: Ints, columns: Ints, mass: Floats
) -> Callable[[Floats], Floats]:
    """The propensity at any covariates; a known one is smoothed by a logistic regression."""
    model, own = nuisances.assignment, nuisances.own
    if model is not None:
        return lambda x: model.predict(x).mean[:, 0]
    fitted = fit_logistic(own.x[np.ix_(rows, columns)], own.propensity[rows], mass / mass.mean())
    line = Linear(fitted[:, None], probability=True)
    return lambda x: line.predict(x[:, columns])[:, 0, 0]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if part < whole else float(part > 0)


def covariate_shares(
    cohort: Cohort, nuisances: Nuisances, estimand: Estimand, names: Sequence[Hashable] | None
) -> dict[Hashable, Pair]:
    """The outcome and treatment shares of `names`, or else of the most promising covariates.

    What a covariate adds to a model is the model's variance when that covariate alone is redrawn,
    given the arm and the other covariates. Nothing is refitted, so no refit's noise counts.
    """
    own, kept, seed = nuisances.own, cohort.encoder.kept, nuisances.learning.seed
    owner = np.repeat(np.arange(len(kept)), [len(c.names) for c in kept])[cohort.encoder.columns]
    rows, mass = _sample(cohort, np.random.default_rng(seed))
    x, arm = cohort.x[rows], cohort.arm[rows]
    promise = _promise(x, [nuisances.fitted[rows], logit(own.propensity[rows])], mass, owner)
    places = {coding.name: place for place, coding in enumerate(kept)}
    if names is None:
        names = [kept[place].name for place in np.argsort(-promise, kind="stable")[:_CANDIDATES]]
    leading = np.argsort(-promise[owner], kind="stable")[:_CONDITIONED_ON]
    assignment = _assignment(nuisances, rows, leading, mass)
    centred = x - np.array([x[~arm].mean(axis=0), x[arm].mean(axis=0)])[arm.astype(int)]
    noise = np.average(nuisances.residuals**2, weights=cohort.weights)

    def predict(x: Floats) -> tuple[Floats, Floats]:
        mu = np.clip(nuisances.surfaces.predict(x).mean, *nuisances.limits)
        # A redrawn row must not outweigh every real one.
        propensity = np.clip(assignment(x), own.propensity.min(), own.propensity.max())
        return in_arm(mu, arm), _representer(cohort, arm, propensity, estimand)

    def shares(block: Bools) -> Pair:
        others = centred[:, leading[~block[leading]]]
        gram = others.T @ others + others.shape[1] * np.eye(others.shape[1])
        predicted = others @ np.linalg.solve(gram, others.T @ centred[:, block])
        donors = _donors(predicted, arm, np.random.default_rng(seed))
        mu, weights = np.stack([predict(np.where(block, x[donor], x)) for donor in donors], axis=1)
        explained, added = mass @ mu.var(axis=0, ddof=1), mass @ weights.var(axis=0, ddof=1)
        return _ratio(explained, noise), _ratio(added, mass @ np.mean(weights**2, axis=0) - added)

    return {name: shares(owner == places[name]) for name in names}
