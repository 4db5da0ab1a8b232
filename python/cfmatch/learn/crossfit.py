"""The one cross-fit: no row's target reaches its own prediction, not even through stacking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple, Protocol

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.learn.training import Training
from cfmatch.learn.workers import Workers

_BLOCK = 8192  # rows predicted at a time
_REFITS = 2
_REFIT_SHARE = 0.7
_FEW_ROWS = 6000  # beyond this, the partial fits add little to the refits


class Model(Protocol):
    def predict(self, x: Floats) -> Floats:
        """Rows x outputs x members: each member of a stack predicts every output."""


class Blend(Protocol):
    @property
    def weights(self) -> Floats:
        """Each member's share."""

    def combine(self, members: Floats) -> Floats:
        """Rows x outputs, from the members' predictions."""


@dataclass(frozen=True)
class Learner:
    """How to fit members and, if there are several, how to blend them."""

    fit: Callable[[Training], Model]
    stack: Callable[[Training, Floats], Blend] | None = None
    nested: bool = True  # a blend too must not see the fold that it serves


class Prediction(NamedTuple):
    """Rows x outputs, and how much the fits and members behind each value disagree."""

    mean: Floats
    spread: Floats


@dataclass(frozen=True)
class Ensemble:
    """Fits whose members are averaged, in the given shares, and then blended."""

    fits: tuple[Model, ...]
    blend: Blend | None = None
    shares: Floats | None = None

    def combine(self, predictions: Sequence[Floats]) -> Prediction:
        stacked = np.stack(predictions)
        pooled = np.average(stacked, axis=0, weights=self.shares)
        weights = np.ones(1) if self.blend is None else self.blend.weights
        mean = pooled[..., 0] if self.blend is None else self.blend.combine(pooled)
        return Prediction(mean, np.sqrt(((stacked - mean[..., None]) ** 2).mean(axis=0) @ weights))

    def predict(self, x: Floats) -> Prediction:
        parts = [self.combine([fit.predict(block) for fit in self.fits]) for block in _blocks(x)]
        return Prediction(*(np.concatenate(side) for side in zip(*parts, strict=True)))


@dataclass(frozen=True)
class CrossFit:
    """Out-of-fold predictions for the training rows, and the models for any rows."""

    out_of_fold: Prediction
    final: Ensemble
    blind: tuple[Ensemble, ...] = ()  # for each fold of each dealing, the fits that never saw it

    @classmethod
    def of(cls, model: Model, x: Floats) -> "CrossFit":
        """A single model that was fitted to all of `x`."""
        final = Ensemble((model,))
        return cls(final.predict(x), final)

    def predict(self, x: Floats) -> Prediction:
        return self.final.predict(x)


def _blocks(x: Floats) -> list[Floats]:
    return np.array_split(x, len(x) // _BLOCK + 1)


@dataclass(frozen=True)
class _Fit:
    """A model, and its predictions for the folds of one dealing that it held out."""

    model: Model
    folds: Ints
    predictions: dict[int, Floats]


def _stack(
    learner: Learner, data: Training, fits: Sequence[_Fit], without: int = -1
) -> Blend | None:
    """Blend by what `fits` predicted for the rows that they held out, bar the fold `without`."""
    if learner.stack is None:
        return None
    parts = [
        (np.flatnonzero(fit.folds == fold), values)
        for fit in fits
        for fold, values in fit.predictions.items()
        if fold != without
    ]
    total, seen = np.zeros((len(data.y), *parts[0][1].shape[1:])), np.zeros(len(data.y))
    for rows, values in parts:
        total[rows] += values
        seen[rows] += 1
    known = seen > 0
    bare = replace(data, x=data.x[:, :0]).take(known)  # a stack reads no covariates
    return learner.stack(bare, total[known] / seen[known, None, None])


def cross_fit(
    learner: Learner, data: Training, dealings: Sequence[Ints], workers: Workers, label: str
) -> CrossFit:
    """Cross-fit once per dealing of the folds, and average.

    A nested stack is fitted once for each pair of held-out folds. The blend for a fold is then
    learned from fits that never saw that fold, predicting rows that they never saw either.
    Those fits see few rows, so it is also fitted to all rows, for `predict` alone.
    """
    count, nested = int(dealings[0].max()) + 1, learner.stack is not None and learner.nested
    refits = _REFITS * nested
    jobs = [(dealings[0], ())] * refits + list(
        product(dealings, combinations(range(count), 1 + nested))
    )

    def run(at: int) -> _Fit:
        folds, held = jobs[at]
        seed = int(np.random.SeedSequence([data.seed, at]).generate_state(1)[0] >> 2)
        model = learner.fit(replace(data.take(~np.isin(folds, held)), seed=seed))
        blocks = {fold: _blocks(data.x[folds == fold]) for fold in held}
        return _Fit(
            model, folds, {f: np.concatenate([*map(model.predict, b)]) for f, b in blocks.items()}
        )

    fits = workers.map(run, range(len(jobs)), label)
    overall = _stack(learner, data, fits)
    filled = np.empty((2, len(dealings), len(data.y), fits[-1].predictions[count - 1].shape[1]))
    ensembles = []
    for (repeat, folds), fold in product(enumerate(dealings), range(count)):
        blind = [fit for fit in fits if fit.folds is folds and fold in fit.predictions]
        blend = _stack(learner, data, blind, without=fold) if nested else overall
        ensembles.append(Ensemble(tuple(fit.model for fit in blind), blend))
        filled[:, repeat, folds == fold] = ensembles[-1].combine(
            [f.predictions[fold] for f in blind]
        )
    means, spreads = filled
    spread = np.sqrt((spreads**2).mean(axis=0) + means.var(axis=0))

    models, shares = tuple(fit.model for fit in fits), None
    if nested and len(data.y) > _FEW_ROWS:
        models = models[:refits]
    elif nested:
        counts = np.array([refits, len(fits) - refits])
        shares = np.repeat(np.array([_REFIT_SHARE, 1 - _REFIT_SHARE]) / counts, counts)
    final = Ensemble(models, overall, shares)
    return CrossFit(Prediction(means.mean(axis=0), spread), final, tuple(ensembles))
