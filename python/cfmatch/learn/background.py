"""Effects too many to search: those of a factor's levels, and thin ones over many columns.

Each is shrunk by as much as the evidence asks, and added to a model of the other columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.cohort.factors import Factor, outside
from cfmatch.learn.crossfit import Model, importance_in
from cfmatch.learn.linear import expit, least_squares, with_constant
from cfmatch.learn.spectral import Spectrum
from cfmatch.learn.terms import DENSE_COLUMNS
from cfmatch.learn.training import Training, by_blocks, in_arm

_SWEEPS = 4
_MOST_STRONG = 50
_STRONG = 5.0  # standard errors from zero, at which a column is left to the other model
_VARIANCES = np.r_[0, np.geomspace(1e-4, 1e4, 33)]  # of a level's effect, in units of the noise
_STANDING_OUT = 10.0  # the further variance of a level that is unlike the others
_THIN_ROWS, _THIN_WORK = 2000, 1e10  # the ridge sees more rows while rows x columns² allows


def _other_columns(x: Floats, factors: tuple[Factor, ...]) -> Floats:
    if not factors:
        return x
    columns = outside(factors, x.shape[1])
    return x[:, columns] if len(columns) else np.zeros((len(x), 1))


@dataclass(frozen=True)
class WithBackground:
    model: Model  # of the columns outside the factors
    factors: tuple[Factor, ...]
    effects: tuple[Floats, ...]  # for each factor, its levels and an unseen one x outputs
    slopes: Floats

    def predict(self, x: Floats) -> Floats:
        others = _other_columns(x, self.factors)
        added = (others @ self.slopes)[:, None]
        for factor, effects in zip(self.factors, self.effects, strict=True):
            added = added + effects[factor.codes(x)]
        return self.model.predict(others) + added[..., None]

    def importance(self, x: Floats) -> Floats:
        sizes, columns = np.zeros(x.shape[1]), outside(self.factors, x.shape[1])
        sizes[columns] = importance_in(self.model, _other_columns(x, self.factors))[: len(columns)]
        return sizes


def _shrunken(codes: Ints, count: int, side: Floats, rest: Floats, weights: Floats) -> Floats:
    """Return each level's posterior mean slope on `side`, under the likeliest prior variance.

    About one level is expected to stand out from the others, and is shrunk far less.
    """
    sums = totals(codes, weights * side * rest, count)
    sizes, total = totals(codes, weights * side**2, count), weights @ rest**2
    spreads = 1 + np.outer(_VARIANCES, sizes)
    left = np.maximum(total - _VARIANCES * (sums**2 / spreads).sum(axis=1), 1e-12 * total + 1e-300)
    best = np.argmin(len(rest) * np.log(left) + np.log(spreads).sum(axis=1))
    usual, wide, noise = _VARIANCES[best], _VARIANCES[best] + _STANDING_OUT, left[best] / len(rest)
    plain, loose = usual * sums / spreads[best], wide * sums / (1 + wide * sizes)
    evidence = (loose - plain) * sums / noise - np.log((1 + wide * sizes) / spreads[best])
    return plain + (loose - plain) * expit(evidence / 2 - np.log(count))


def leans_of(data: Training) -> tuple[Floats, ...]:
    """Return how far each factor's levels lean to treatment, given all the rows (Mundlak).

    Shrinking a level's effect towards one mean leaves a part that follows its share treated, and
    that would pass for an effect of the treatment. So it is shrunk towards what its lean predicts.
    """
    rest, leans = data.arm - np.average(data.arm, weights=data.weights), []
    for factor in data.factors:
        codes, ones = factor.codes(data.x), np.ones(len(rest))
        lean = _shrunken(codes, factor.levels + 1, ones, rest, data.information)
        leans.append(lean / (lean[codes].std() or 1.0))
    return tuple(leans)


def _standard_scores(x: Floats, target: Floats, weights: Floats) -> Floats:
    """Return each column's covariance with `target`, in standard errors."""
    centred = weights * (target - np.average(target, weights=weights))
    spread = np.einsum("i,ij,ij->j", centred**2, x, x)
    return centred @ x / np.sqrt(spread + 1e-9 * (centred @ centred) + 1e-300)


class _Backfit:
    """The background of one training set, refitted in turn to what the other parts leave."""

    def __init__(self, data: Training, by_arm: bool) -> None:
        self.factors, self.x = data.factors, _other_columns(data.x, data.factors)
        self.data, self.weights = data, data.information
        self.codes = [factor.codes(data.x) for factor in data.factors]
        self.shares = [self._level_means(codes, data.arm.astype(float)) for codes in self.codes]
        self.effects = [np.zeros((f.levels + 1, 1 + by_arm)) for f in self.factors]
        self.slopes, self.by_arm = np.zeros(self.x.shape[1]), by_arm
        self.strong = np.ones(self.x.shape[1], dtype=bool)
        if self.x.shape[1] > DENSE_COLUMNS:
            sizes = np.abs(_standard_scores(self.x, data.y, self.weights))
            self.strong = sizes > max(_STRONG, np.sort(sizes)[-_MOST_STRONG - 1])
        # The columns whose slopes are fitted beside the background, so that it cannot take them.
        leans = [lean[codes] for lean, codes in zip(data.leans, self.codes, strict=True)]
        own = self.x[:, self.strong]
        self.free = np.column_stack([*leans, own, data.arm]) if by_arm else own
        self.solver = least_squares(self.free, self.weights)[0]

    def _level_means(self, codes: Ints, values: Floats) -> Floats:
        mass = totals(codes, self.weights)
        return totals(codes, self.weights * values) / np.maximum(mass, 1e-300)

    def line(self, target: Floats) -> Floats:
        return with_constant(self.free) @ (self.solver @ target)

    def _effect(self, at: int) -> Floats:
        return self.effects[at][self.codes[at], self.data.arm * self.by_arm * 1]

    def fitted(self) -> Floats:
        return self.x @ self.slopes + sum(map(self._effect, range(len(self.codes))))

    def has_thin_signal(self, rest: Floats) -> bool:
        """Return whether the weak columns together explain more of `rest` than chance would."""
        if self.strong.all():
            return False
        scores = _standard_scores(self.x, rest, self.weights)[~self.strong]
        return bool(np.mean(scores**2) > 1 + 3 * np.sqrt(2 / len(scores)))

    @cached_property
    def _spectrum(self) -> tuple[Ints, Spectrum]:
        most = max(_THIN_ROWS, int(_THIN_WORK / self.x.shape[1] ** 2))
        rows = self.data.sampled_rows(min(most, len(self.x)))
        weak = self.x[np.ix_(rows, ~self.strong)]
        return rows, Spectrum.of(weak, self.free[rows], self.weights[rows])

    def refit_slopes(self, rest: Floats) -> None:
        """`rest` is what the whole fit leaves, as in `refit_levels`."""
        rows, spectrum = self._spectrum
        self.slopes[~self.strong] = spectrum.fit((rest + self.x @ self.slopes)[rows]).coefficients

    def refit_levels(self, rest: Floats, weights: Floats) -> None:
        for at, codes in enumerate(self.codes):
            rest, count = rest + self._effect(at), len(self.effects[at])
            effects = _shrunken(codes, count, np.ones(len(rest)), rest, weights)[:, None]
            if self.by_arm:
                sides = np.arange(2) - np.resize(self.shares[at], count)[:, None]
                side = in_arm(sides[codes], self.data.arm)
                effects = effects + sides * _shrunken(codes, count, side, rest, weights)[:, None]
            self.effects[at] = effects
            rest = rest - self._effect(at)

    def expected_effects(self, rest: Floats) -> list[Floats]:
        """Return what each level's lean to treatment predicts of its effect."""
        slopes = (self.solver @ rest)[1:]
        return [slope * lean for slope, lean in zip(slopes, self.data.leans, strict=False)]

    def thin_confounding(self, rest: Floats) -> Floats:
        """Return what shrinking the slopes left in `rest` that would pass for an effect."""
        if not self.slopes.any():
            return np.zeros(len(rest))
        rows, spectrum = self._spectrum
        lean = self.x[:, ~self.strong] @ spectrum.unshrunk(self.data.arm[rows].astype(float))
        lean = (lean - lean.mean()) / (lean.std() + 1e-9)
        return lean * (least_squares(np.column_stack([lean, self.free]), self.weights)[0][1] @ rest)

    def predicted_by(self, model: Model) -> Floats:
        return by_blocks(lambda rows: model.predict(self.x[rows]).mean(axis=2), len(self.x))


def _is_narrow(data: Training) -> bool:
    return not data.factors and data.x.shape[1] <= DENSE_COLUMNS


def surfaces_with_background(fit: Callable[[Training], Model], data: Training) -> Model:
    """Fit the background beside a line, and then let `fit` model what it leaves."""
    if _is_narrow(data):
        return fit(data)
    background = _Backfit(data, by_arm=True)

    def rest() -> Floats:
        left = data.y - background.fitted()
        return left - background.line(left)

    for _ in range(_SWEEPS):
        background.refit_levels(rest(), background.weights)
    if background.has_thin_signal(rest()):
        for _ in range(_SWEEPS if data.factors else 1):
            background.refit_slopes(rest())
            background.refit_levels(rest(), background.weights)
    if not (data.factors or background.slopes.any()):
        return fit(data)
    left = data.y - background.fitted()
    expected = background.expected_effects(left)
    confounding = background.thin_confounding(left)
    left -= sum(each[codes] for each, codes in zip(expected, background.codes, strict=True))
    model = fit(replace(data, x=background.x, y=left - confounding, factors=(), leans=()))
    surfaces = in_arm(background.predicted_by(model), data.arm)
    background.refit_levels(left - surfaces, background.weights)
    effects = (own + each[:, None] for own, each in zip(background.effects, expected, strict=True))
    return WithBackground(model, data.factors, tuple(effects), background.slopes)


def logit_with_background(fit: Callable[[Training], Model], data: Training) -> Model:
    """Let `fit` model the log odds, and then add the background by reweighted least squares."""
    if _is_narrow(data):
        return fit(data)
    background = _Backfit(data, by_arm=False)
    model = fit(replace(data, x=background.x, factors=(), leans=()))
    score = background.predicted_by(model)[:, 0]

    def working() -> tuple[Floats, Floats]:
        chance = expit(score + background.fitted())
        # The floor keeps each step short, so that a level in one arm cannot overshoot.
        curvature = np.maximum(chance * (1 - chance), data.y.var() / 4)
        return (data.y - chance) / curvature, curvature * background.weights

    if background.has_thin_signal(data.y - background.line(data.y)):
        background.refit_slopes((data.y - expit(score)) / data.y.var())
    for _ in range(_SWEEPS):
        background.refit_levels(*working())
    return WithBackground(model, data.factors, tuple(background.effects), background.slopes)
