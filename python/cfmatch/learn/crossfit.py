"""The one cross-fit: no row's target reaches its own prediction, not even through stacking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, compress, product
from operator import call
from typing import Any, NamedTuple, Protocol

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.kernels import release_freed_memory
from cfmatch.learn.heads import Heads
from cfmatch.learn.training import Training, by_blocks, row_blocks
from cfmatch.learn.workers import Workers

_REFITS = 2
_REFIT_SHARE = 0.7
_FEW_ROWS = 6000  # beyond this, the partial fits add little to the refits
_MANY_ROWS = 50_000  # beyond this, several partial fits predict better than the refits
_STACKED_ROWS = 2_000_000


class Model(Protocol):
    def predict(self, x: Floats) -> Floats:
        """Rows x outputs x members: each member of a stack predicts every output."""


def importance_in(model: Model, x: Floats) -> Floats:
    """Return how much of the model's spread involves each column, or zeros if it cannot say."""
    return model.importance(x) if hasattr(model, "importance") else np.zeros(x.shape[1])


class Blend(Protocol):
    @property
    def weights(self) -> Floats:
        """Each member's share."""

    def combine(self, members: Floats) -> Floats:
        """Rows x outputs, from the members' predictions."""


@dataclass(frozen=True)
class OnHeads:
    """A model of the coordinates that the heads give the embeddings."""

    heads: Heads
    model: Model

    def predict(self, x: Floats) -> Floats:
        return self.model.predict(self.heads(x))

    def importance(self, x: Floats) -> Floats:
        sizes, ordinary = np.zeros(x.shape[1]), self.heads.ordinary
        sizes[ordinary] = importance_in(self.model, self.heads(x))[: len(ordinary)]
        return sizes


@dataclass(frozen=True)
class Learner:
    """How to fit members and, if there are several, how to blend them."""

    fit: Callable[[Training], Model]
    stack: Callable[[Training, Floats], Blend] | None = None
    nested: bool = True  # a blend too must not see the fold that it serves
    most_rows: int | None = None  # a fit is given no more, sampled by arm
    # Corrects a model, given all its rows (without covariates) and the sample that it saw.
    unsample: Callable[[Any, Training, Training], Model] | None = None
    heads: bool = False  # reads embeddings through heads, trained on each fit's own rows

    def fit_rows(self, data: Training, rows: Ints) -> Model:
        if self.heads and data.blocks:
            heads, coded = Heads.fit(data.take(rows))
            return OnHeads(heads, self.fit_rows(coded, np.arange(len(rows))))
        if self.most_rows is None or len(rows) <= self.most_rows:
            return self.fit(data.take(rows))
        whole = data.bare().take(rows)
        sample = data.take(rows[whole.sampled_rows(self.most_rows)])
        model = self.fit(sample)
        return model if self.unsample is None else self.unsample(model, whole, sample)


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
        blocks = (x[rows] for rows in row_blocks(len(x)))
        parts = [self.combine([fit.predict(block) for fit in self.fits]) for block in blocks]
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
    step = len(data.y) // _STACKED_ROWS + 1
    bare = data.bare().take(slice(None, None, step))
    shape = next(values.shape[1:] for fit in fits for values in fit.predictions.values())
    total, seen = np.zeros((len(bare.y), *shape)), np.zeros(len(bare.y))
    for fit in fits:
        for fold in sorted(fit.predictions.keys() - {without}):
            rows, values = np.flatnonzero(fit.folds == fold), fit.predictions[fold]
            if step > 1:
                rows, values = rows[rows % step == 0] // step, values[rows % step == 0]
            total[rows] += values
            seen[rows] += 1
    known = seen > 0
    return learner.stack(bare.take(known), total[known] / seen[known, None, None])


@dataclass(frozen=True)
class Plan:
    """The fits of one cross-fit, which runs once per dealing of the folds and averages.

    A nested stack is fitted once for each pair of held-out folds. The blend for a fold is then
    learned from fits that never saw that fold, predicting rows that they never saw either.
    Those fits see few rows, so it is also fitted to all rows, for `predict` alone.
    With many rows, the fits that held out neighbouring folds serve `predict` in their place.
    """

    learner: Learner
    data: Training
    dealings: Sequence[Ints]

    @cached_property
    def count(self) -> int:
        return int(self.dealings[0].max()) + 1

    @property
    def nested(self) -> bool:
        return self.learner.stack is not None and self.learner.nested

    @cached_property
    def jobs(self) -> list[tuple[Ints, tuple[int, ...]]]:
        """Each fit's dealing, and the folds that it holds out."""
        refits = _REFITS * (self.nested and len(self.data.y) <= _MANY_ROWS)
        held = combinations(range(self.count), 1 + self.nested)
        return [(self.dealings[0], ())] * refits + list(product(self.dealings, held))

    def run(self, at: int) -> _Fit:
        (folds, held), x = self.jobs[at], self.data.x
        seed = int(np.random.SeedSequence([self.data.seed, at]).generate_state(1)[0] >> 2)
        seen = ~np.isin(np.arange(self.count), held)
        model = self.learner.fit_rows(replace(self.data, seed=seed), np.flatnonzero(seen[folds]))

        def predict(rows: Ints) -> Floats:
            return by_blocks(lambda part: model.predict(x[rows[part]]), len(rows))

        return _Fit(model, folds, {fold: predict(np.flatnonzero(folds == fold)) for fold in held})

    def finish(self, fits: Sequence[_Fit]) -> CrossFit:
        learner, data, dealings = self.learner, self.data, self.dealings
        overall = _stack(learner, data, fits)
        shape = (len(dealings), len(data.y), next(iter(fits[-1].predictions.values())).shape[1])
        means, spreads, ensembles = np.empty(shape), np.empty(shape), []
        for (repeat, folds), fold in product(enumerate(dealings), range(self.count)):
            blind = [fit for fit in fits if fit.folds is folds and fold in fit.predictions]
            blend = _stack(learner, data, blind, without=fold) if self.nested else overall
            ensembles.append(Ensemble(tuple(fit.model for fit in blind), blend))
            rows = np.flatnonzero(folds == fold)
            for part in row_blocks(len(rows)):
                found = ensembles[-1].combine([fit.predictions[fold][part] for fit in blind])
                means[repeat, rows[part]], spreads[repeat, rows[part]] = found
        mean, spread = means[0], spreads[0]
        if len(dealings) > 1:
            mean, spread = (
                means.mean(axis=0),
                np.sqrt((spreads**2).mean(axis=0) + means.var(axis=0)),
            )

        models, shares = tuple(fit.model for fit in fits), None
        refits = sum(not fit.predictions for fit in fits)
        if self.nested and not refits:
            # Between them these see every row equally often.
            ring = (np.ptp(held) in (1, self.count - 1) for _, held in self.jobs)
            models = tuple(compress(models, ring))
        elif refits and len(data.y) > _FEW_ROWS:
            models = models[:refits]
        elif refits:
            counts = np.array([refits, len(fits) - refits])
            shares = np.repeat(np.array([_REFIT_SHARE, 1 - _REFIT_SHARE]) / counts, counts)
        final = Ensemble(models, overall, shares)
        return CrossFit(Prediction(mean, spread), final, tuple(ensembles))


def cross_fit_together(plans: Sequence[Plan], workers: Workers, label: str) -> list[CrossFit]:
    """In one queue, so that the later plans' fits fill the threads that the first leaves idle."""
    jobs = [partial(plan.run, at) for plan in plans for at in range(len(plan.jobs))]
    fits = iter(workers.map(call, jobs, label))
    if len(plans[0].data.y) > _MANY_ROWS:
        release_freed_memory()
    return [plan.finish([next(fits) for _ in plan.jobs]) for plan in plans]


def cross_fit(
    learner: Learner, data: Training, dealings: Sequence[Ints], workers: Workers, label: str
) -> CrossFit:
    return cross_fit_together([Plan(learner, data, dealings)], workers, label)[0]
