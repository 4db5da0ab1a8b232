"""The default learner of a trial's effects: Bayesian regression on what the history learned."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.learn.linear import FREE, shrink, with_constant
from cfmatch.trial.selection import select

_LANDMARKS = 300
_COMPONENTS = 60
_BLOCK = 512  # rows whose kernel is held at once
# Log odds against variation in the effect: along φ; of any other kind; by a path that bypasses
# the surrogates.
_LINE_COST, _RARER, _BYPASS = 0.5, 3.0, 3.5


@dataclass(frozen=True)
class Rows:
    """What the learner knows of some units before treatment."""

    x: Floats
    phi: Floats
    baseline: Floats
    strata: Floats  # indicators; no column without strata

    def take(self, rows: Bools) -> "Rows":
        return Rows(self.x[rows], self.phi[rows], self.baseline[rows], self.strata[rows])


@dataclass(frozen=True)
class Basis:
    """Blocks of features that share a prior variance: lines, curves, baselines and strata."""

    center: Floats
    axes: Floats
    landmarks: Floats
    components: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Basis":
        center = rows.phi.mean(axis=0)
        _, sizes, axes = np.linalg.svd(rows.phi - center, full_matrices=False)
        kept = min(_COMPONENTS, max(np.count_nonzero(sizes > 1e-8 * sizes[0]), 1))
        axes = axes[:kept].T / (np.sqrt(np.mean(sizes[:kept] ** 2) / len(rows.phi)) or 1.0)
        landmarks = ((rows.phi - center) @ axes)[:: len(rows.phi) // _LANDMARKS + 1]
        sizes, components = np.linalg.eigh(_kernel(landmarks, landmarks))
        top = np.flatnonzero(sizes > 1e-6 * sizes[-1])[-_COMPONENTS:]
        return cls(center, axes, landmarks, components[:, top] / np.sqrt(sizes[top]))

    def lines(self, rows: Rows) -> Floats:
        return (rows.phi - self.center) @ self.axes

    def blocks(self, rows: Rows, recovered: Ints) -> list[Floats]:
        lines = self.lines(rows)
        pieces = np.array_split(lines, len(lines) // _BLOCK + 1)
        curves = np.vstack([_kernel(piece, self.landmarks) @ self.components for piece in pieces])
        responses = [rows.baseline[:, :-1], rows.baseline[:, -1:]]
        return [lines, curves, *responses, rows.x[:, recovered], rows.strata]


def _kernel(a: Floats, b: Floats) -> Floats:
    squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return np.exp(-squares / (2.0 * a.shape[1] + 1))


@dataclass(frozen=True)
class Part:
    """The posterior of the effect on one part of the target."""

    basis: Basis
    recovered: Ints
    center: Floats
    mean: Floats
    covariance: Floats
    unexplained: float  # variance of the effect that no feature carries

    def predict(self, rows: Rows) -> tuple[Floats, Floats]:
        design = with_constant(np.hstack(self.basis.blocks(rows, self.recovered)) - self.center)
        variance = np.einsum("ij,ij->i", design @ self.covariance, design)
        return design @ self.mean, np.maximum(variance, 0) + self.unexplained


def _log_evidence(gram: Floats, moment: Floats, penalties: Floats) -> tuple[float, Floats, Floats]:
    """For unit noise; with the posterior's mean and covariance."""
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(gram + np.diag(penalties), check_finite=False)
    covariance = cho_solve(factor, np.eye(len(gram)), check_finite=False)
    mean = covariance @ moment
    volume = np.log(np.diag(factor[0])).sum() - np.log(penalties).sum() / 2
    return float(moment @ mean / 2 - volume), mean, covariance


def _average_over_blocks(
    gram: Floats, moment: Floats, penalties: Floats, blocks: Ints, effect: Bools, cost: float
) -> tuple[Floats, Floats]:
    """The effect's posterior, averaged over which of its blocks are there at all."""
    # The drift is integrated out once, and blocks that the evidence has emptied are skipped.
    solved = np.linalg.solve(
        gram[np.ix_(~effect, ~effect)] + np.diag(penalties[~effect]),
        np.column_stack([gram[np.ix_(~effect, effect)], moment[~effect]]),
    )
    link = gram[np.ix_(effect, ~effect)] @ solved
    gram, moment = gram[np.ix_(effect, effect)] - link[:, :-1], moment[effect] - link[:, -1]
    penalties, blocks = penalties[effect], blocks[effect]
    # Having found no variation along φ is not knowing that there is none.
    lines = blocks == blocks[1]
    penalties[lines] = np.minimum(penalties[lines], np.diag(gram)[lines].mean() + 1e-12)
    strength = np.diag(gram) / penalties
    live = [b for b in np.unique(blocks[blocks != FREE]) if strength[blocks == b].sum() > 0.05]
    costs = [cost + _RARER * (block != blocks[1]) for block in live]
    merits, means, moments = [], [], []
    for present in product((False, True), repeat=len(live)):
        used = np.isin(blocks, [FREE, *np.compress(present, live)])
        merit, mean, covariance = _log_evidence(
            gram[np.ix_(used, used)], moment[used], penalties[used]
        )
        merits.append(merit - np.dot(present, costs))
        means.append(np.zeros(len(gram)))
        moments.append(np.zeros_like(gram))
        means[-1][used], moments[-1][np.ix_(used, used)] = mean, covariance + np.outer(mean, mean)
    shares = np.exp(np.array(merits) - max(merits))
    mean = np.average(means, axis=0, weights=shares)
    return mean, np.average(moments, axis=0, weights=shares) - np.outer(mean, mean)


def fit_part(
    rows: Rows, basis: Basis, arm: Bools, residual: Floats, clues: Floats | None, cost: float
) -> Part:
    """Fit residual = drift + arm × effect. `clues` are other responses that the effect moves."""
    treated = rows.take(arm)
    base = with_constant(np.hstack([basis.lines(treated), treated.baseline]))
    # The history cannot show columns that matter only under treatment.
    searches = [residual[arm, None]] + ([] if clues is None else [clues[arm]])
    recovered = np.unique(np.concatenate([select(treated.x, each, base) for each in searches]))
    parts = basis.blocks(rows, recovered)
    features = np.hstack(parts)
    center = features.mean(axis=0)
    half = with_constant(features - center)
    labels = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    design = np.hstack([half, half * arm[:, None]])
    blocks = np.r_[FREE, labels, FREE, labels + len(parts)]
    effect = np.repeat([False, True], half.shape[1])

    least, side = 1e-6 * residual.var() + 1e-12, arm.astype(int)
    grams = [design[side == a].T @ design[side == a] for a in (0, 1)]
    noise, penalties = np.array([residual[side == a].var() + least for a in (0, 1)]), None
    for _ in range(4):
        gram, moment = (
            grams[0] / noise[0] + grams[1] / noise[1],
            design.T @ (residual / noise[side]),
        )
        fit = shrink(gram, moment, blocks, penalties=penalties, steps=4)
        used = np.array([np.sum(fit.covariance * grams[a]) / noise[a] for a in (0, 1)])
        freedom = np.maximum(np.bincount(side) - used, 2)
        noise = np.bincount(side, (residual - design @ fit.coefficients) ** 2) / freedom + least
        penalties = fit.penalties
    mean, covariance = _average_over_blocks(gram, moment, fit.penalties, blocks, effect, cost)
    # Effects that vary along columns which nothing found make the treated arm the noisier.
    excess, error = noise[1] - noise[0], np.sqrt(2 * noise**2 @ (1 / freedom))
    if len(recovered):  # where some such columns were found, weaker ones are likely to remain
        excess += error
    elif excess < 1.3 * error:
        excess = 0.0
    return Part(basis, recovered, center, mean, covariance, float(max(excess, 0)))


@dataclass(frozen=True)
class Effects:
    """A sum of parts, each shrunk as far as its own noise calls for."""

    parts: tuple[Part, ...]

    @classmethod
    def fit(cls, rows: Rows, arm: Bools, parts: list[tuple[Floats, Floats | None]]) -> "Effects":
        basis = Basis.of(rows)
        costs = _LINE_COST, _LINE_COST + _BYPASS
        fits = (fit_part(rows, basis, arm, *p, cost) for p, cost in zip(parts, costs, strict=False))
        return cls(tuple(fits))

    def predict(self, rows: Rows) -> tuple[Floats, Floats]:
        """The effect, and its variance."""
        mean, variance = np.sum([part.predict(rows) for part in self.parts], axis=0)
        return mean, variance
