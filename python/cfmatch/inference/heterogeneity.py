"""Effects within groups, and whether out-of-fold predictions tell units' effects apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.diagnostics.overlap import MOST_UNSUPPORTED, lacks_support
from cfmatch.inference.aipw import balanced
from cfmatch.inference.scores import Scores, weighted_residuals
from cfmatch.inference.variance import DIFFERENCE, Estimate, effect, effective_sizes, infer
from cfmatch.learn import Nuisances

ANSWERED = "ok"
NO_ESTIMATE = Estimate(np.nan, np.nan, 1.0)
_FEWEST = 5  # effective units, or clusters, in each arm of a group
_LENT = 3  # rows that a whole arm lends to a group, which may have missed the tail
_PROBES = 1000  # rows on which the folds' models are compared
_CAUTION = 2  # a jackknife over few folds is rough, and runs low just when noise looks like signal


@dataclass(frozen=True)
class Groups:
    """The AIPW estimator, confined to any set of a cohort's units."""

    cohort: Cohort
    nuisances: Nuisances
    target: Floats
    weights: Floats
    start: Floats | None = None  # the weights from which each set is balanced anew, if it is
    arms: tuple[int, ...] = ()  # those that are then tilted

    @classmethod
    def of(
        cls, cohort: Cohort, nuisances: Nuisances, estimand: Estimand, target: Floats, aipw: Scores
    ) -> "Groups":
        if estimand.by_overlap and nuisances.assignment is not None:
            # AIPW counts an estimated overlap population by (arm − e)², about its weight squared.
            target = aipw.weights**2 / cohort.weights
        return cls(cohort, nuisances, target, aipw.weights)

    def status(self, inside: Bools) -> str:
        cohort, weights, target = self.cohort, self.weights * inside, self.target * inside
        if not inside.any():
            return "empty"
        with np.errstate(invalid="ignore", divide="ignore"):
            enough = effective_sizes(cohort, weights).round(6) >= _FEWEST
        if not enough.all():
            arms = [name for name, ok in zip(("control", "treated"), enough, strict=True) if not ok]
            kind = "units" if cohort.cluster is None else "clusters"
            return f"too few {' and '.join(arms)} {kind}"
        if not (cohort.binary or np.ptp(cohort.y[weights > 0])):
            return "constant outcome"
        lonely = lacks_support(cohort.treated_share, self.nuisances.own.propensity, ~cohort.arm)
        return "no support" if target @ lonely > MOST_UNSUPPORTED * target.sum() else ANSWERED

    def scores(self, inside: Bools) -> Scores:
        if self.start is not None:
            return self._rebalanced(inside & (self.start > 0), self.start)
        cohort, weights = self.cohort, self.weights * inside
        # The surfaces may miss a group's level. Moving them to it leaves the estimate as it is,
        # and keeps that miss out of the error.
        arm, residuals = cohort.arm.astype(int), self.nuisances.residuals
        shares = weights / totals(arm, weights)[arm]
        miss = totals(arm, shares * residuals)
        mu = self.nuisances.own.mu + miss
        scores = weighted_residuals(cohort, mu, self.target * inside, weights)
        if cohort.cluster is not None:  # `infer` allows for few clusters itself
            return scores
        # Each residual pulled that move towards itself, which shrank it (HC2).
        lost = (shares * (residuals - miss[arm])) ** 2 @ (shares / np.maximum(1 - shares, 1e-9))
        return replace(scores, extra_variance=float(lost))

    def _rebalanced(self, inside: Bools, start: Floats) -> Scores:
        """Weights that balance everyone need not balance a part of them."""
        cohort, nuisances = self.cohort.take(inside), self.nuisances.take(inside)
        # A stratum may lack an arm here, so it is balanced as a covariate and not imposed.
        cohort, target = replace(cohort, strata=None), self.target[inside]
        return balanced(cohort, nuisances, target, start[inside], self.arms).spread(inside)

    def compare(self, codes: Ints, count: int) -> tuple[list[tuple[str, Estimate]], float]:
        """Each group's status and effect, and the p-value of equal effects in those answered."""
        rows, tested, influence = [], [], np.zeros(len(codes))
        for code in range(count):
            status, estimate, unseen = self.status(codes == code), NO_ESTIMATE, 0.0
            if status == ANSWERED:
                scores = self.scores(codes == code)
                estimate, unseen = effect(self.cohort, scores), self._unseen_variance(scores)
                influence += scores.influence @ DIFFERENCE
            rows.append((status, estimate))
            tested.append(replace(estimate, std_error=np.sqrt(estimate.std_error**2 + unseen)))
        return rows, _equality(self.cohort, tested, codes, influence)

    def _unseen_variance(self, scores: Scores) -> float:
        """Return what a group's variance would gain if its heavy units were as noisy as the rest.

        Under skewed noise, heavy units that all miss the tail move the estimate and shrink its
        error at once, which would make groups seem to differ.
        """
        used, nuisances = scores.weights > 0, self.nuisances
        arm, squares = self.cohort.arm[used], nuisances.residuals[used] ** 2
        weights = (scores.weights[used] / (scores.weights.sum() / 2)) ** 2
        noise = (totals(arm, squares) + _LENT * nuisances.noise) / (np.bincount(arm) + _LENT)
        usual = totals(arm, weights) * noise
        return float(np.maximum(usual - totals(arm, weights * squares), 0).sum())


@dataclass(frozen=True, kw_only=True)
class MatchedGroups(Groups):
    """A matching estimator, confined to groups that hold whole matched sets."""

    confined: Callable[[Bools], Scores]

    def scores(self, inside: Bools) -> Scores:
        return self.confined(inside)


def _equality(
    cohort: Cohort, estimates: Sequence[Estimate], codes: Ints, influence: Floats
) -> float:
    """Welch's test. Clusters can span groups, and then Hotelling's must agree with it."""
    from scipy.sparse import csr_matrix
    from scipy.special import fdtrc

    used = [code for code, estimate in enumerate(estimates) if estimate.std_error > 0]
    if (gaps := len(used) - 1) < 1:
        return np.nan
    value, error, freedom = np.array(
        [(e.value, e.std_error, e.freedom) for e in (estimates[code] for code in used)]
    ).T
    correlation = np.eye(len(used))
    if cohort.cluster is not None:
        parts = csr_matrix((influence, (cohort.cluster, codes)))[:, used]
        products = (parts.T @ parts).toarray()
        correlation = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    contrast = np.diff(np.eye(len(used)), axis=0)
    covariance = contrast @ (correlation * np.outer(error, error)) @ contrast.T
    wald = contrast @ value @ np.linalg.pinv(covariance, hermitian=True) @ contrast @ value
    doubt = np.sum((1 - error**-2 / np.sum(error**-2)) ** 2 / freedom) / (gaps * (gaps + 2))
    p_value = fdtrc(gaps, 1 / (3 * doubt), wald / gaps / (1 + 2 * (gaps - 1) * doubt))
    if cohort.cluster is not None:
        clusters = len(np.unique(cohort.cluster[np.isin(codes, used)]))
        if (left := clusters - gaps) < 1:
            return np.nan
        p_value = max(p_value, fdtrc(gaps, left, wald / gaps * left / (clusters - 1)))
    return float(p_value)


def mid_ranks(values: Floats, weights: Floats) -> Floats:
    """The share of the weight below each value, plus half of that tied with it."""
    _, level = np.unique(values, return_inverse=True)
    mass = totals(level, weights)
    return ((np.cumsum(mass) - mass / 2) / mass.sum())[level].round(9)


def quantile_codes(ranks: Floats, count: int) -> Ints:
    return np.minimum(ranks * count, count - 1).astype(np.intp)


@dataclass(frozen=True)
class Validation:
    """Predicted effects, each from fits that never saw its fold, to be set against the scores.

    A fold's mean prediction is high when its own scores are low, since the other folds made it.
    So predictions are compared within folds only.
    """

    groups: Groups
    predicted: Floats
    centred: Floats
    ranks: Floats
    reuse: float  # the variance that comes of each fold training the others, over the plain one
    overall: Scores

    @classmethod
    def of(cls, groups: Groups) -> "Validation":
        cohort, nuisances = groups.cohort, groups.nuisances
        # The floor keeps a fold without any target unit defined.
        weights = groups.target + 1e-12 * groups.target.mean()
        grain = 1e-9 * (float(cohort.y.std()) or 1.0)  # finer differences are rounding
        probes = np.flatnonzero(groups.target > 0)
        probes = probes[:: len(probes) // _PROBES + 1]
        dealings, models = nuisances.dealings, iter(nuisances.surfaces.blind)
        predicted, centred, ranks = np.zeros((3, len(weights)))
        shares = []
        for folds in dealings:
            probed = []
            for fold in range(int(folds.max()) + 1):
                rows = np.flatnonzero(folds == fold)
                mu = next(models).predict(cohort.x[np.r_[rows, probes]]).mean
                effects = np.clip(mu, *nuisances.limits) @ DIFFERENCE
                steps = np.round((effects - effects[0]) / grain)
                own = steps[: len(rows)]
                predicted[rows] += effects[: len(rows)]
                centred[rows] += grain * (own - np.average(own, weights=weights[rows]))
                ranks[rows] += mid_ranks(own, weights[rows])
                probed.append(steps[len(rows) :])
            shares.append(_noise_share(np.array(probed), weights[probes]))
        return cls(
            groups,
            predicted / len(dealings),
            centred / len(dealings),
            mid_ranks(ranks.round(9), weights),
            float(np.mean(shares)),
            groups.scores(np.ones(len(weights), dtype=bool)),
        )

    def slope(self) -> Estimate:
        """Weighted least squares of the AIPW scores on the centred predictions."""
        centred, target = self.centred, self.groups.target
        leverage = target * centred**2 / target.sum()
        weights = self.overall.weights * np.abs(centred)
        # A slope needs predictions that vary in both arms.
        if not (leverage.any() and totals(self.groups.cohort.arm, weights).all()):
            return NO_ESTIMATE
        products = centred * (self.overall.influence @ DIFFERENCE)
        value = products.sum() / leverage.sum()
        influence = (products - value * leverage) / leverage.sum()
        plain = infer(self.groups.cohort, value, influence, weights)
        return self._widen(plain, plain)

    def within(self, inside: Bools) -> tuple[str, Estimate, Estimate]:
        """The status of units chosen by their ranks, their effect, and its gain over everyone's."""
        if (status := self.groups.status(inside)) != ANSWERED:
            return status, NO_ESTIMATE, NO_ESTIMATE
        scores = self.groups.scores(inside)
        value = float((scores.means - self.overall.means) @ DIFFERENCE)
        influence = (scores.influence - self.overall.influence) @ DIFFERENCE
        gain = infer(self.groups.cohort, value, influence, scores.weights)
        plain = effect(self.groups.cohort, scores)
        return status, self._widen(plain, gain), self._widen(gain, gain)

    def _widen(self, plain: Estimate, learned: Estimate) -> Estimate:
        """`learned` is the part of `plain` that depends on the other folds' predictions."""
        variance = plain.std_error**2 + self.reuse * learned.std_error**2
        return replace(plain, std_error=float(np.sqrt(variance)))


def _noise_share(predictions: Floats, weights: Floats) -> float:
    """How much of the predictions' variance is fitted noise, by a jackknife over folds (rows).

    Through that part, unit i predicts unit j just as j predicts i. Each such product is counted
    twice in the slope, which doubles its variance.
    """
    centred = predictions - np.average(predictions, axis=1, weights=weights)[:, None]
    noise = _CAUTION * (len(centred) - 1) * centred.var(axis=0, ddof=1) @ weights
    total = (centred**2).mean(axis=0) @ weights
    return float(noise / total) if noise < total else 1.0
