"""The one cross-fit: no row's target reaches its own prediction, not even through stacking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Protocol

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.learn.workers import Workers


@dataclass(frozen=True)
class Training:
    """The rows that one fit may see."""

    x: Floats
    arm: Bools
    y: Floats
    weights: Floats
    seed: int

    def take(self, rows: Bools | Ints) -> "Training":
        return Training(self.x[rows], self.arm[rows], self.y[rows], self.weights[rows], self.seed)


class Model(Protocol):
    def predict(self, x: Floats) -> Floats:
        """Rows x outputs x members: each member of a stack predicts every output."""


class Blend(Protocol):
    def combine(self, x: Floats, members: Floats) -> Floats:
        """Rows x outputs, from the members' predictions."""


@dataclass(frozen=True)
class Learner:
    """How to fit members and, if there are several, how to blend them."""

    fit: Callable[[Training], Model]
    stack: Callable[[Training, Floats], Blend] | None = None


@dataclass(frozen=True)
class Prediction:
    """Rows x outputs, and how much the fits and members behind each value disagree."""

    mean: Floats
    spread: Floats


@dataclass(frozen=True)
class FoldModel:
    """The fits, by position, that never saw one fold, and their blend."""

    fits: tuple[int, ...]
    blend: Blend | None

    def combine(self, x: Floats, members: Sequence[Floats]) -> tuple[Floats, Floats]:
        """The prediction and its variance across fits and members."""
        stacked = np.stack(members)
        pooled = stacked.mean(axis=0)
        mean = pooled[..., 0] if self.blend is None else self.blend.combine(x, pooled)
        return mean, np.mean((stacked - mean[..., None]) ** 2, axis=(0, 3))


@dataclass(frozen=True)
class CrossFit:
    """Out-of-fold predictions for the training rows, and the models for new rows."""

    out_of_fold: Prediction
    fits: tuple[Model, ...]
    folds: tuple[FoldModel, ...]

    @classmethod
    def of(cls, model: Model, x: Floats) -> "CrossFit":
        """A single model that was fitted to all of `x`."""
        fold = FoldModel((0,), None)
        return cls(_average([fold.combine(x, [model.predict(x)])]), (model,), (fold,))

    def predict(self, x: Floats) -> Prediction:
        members = [fit.predict(x) for fit in self.fits]
        return _average([fold.combine(x, [members[at] for at in fold.fits]) for fold in self.folds])


def _average(parts: Sequence[tuple[Floats, Floats]]) -> Prediction:
    means, variances = map(np.stack, zip(*parts, strict=True))
    return Prediction(means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0)))


def cross_fit(
    learner: Learner, data: Training, dealings: Sequence[Ints], workers: Workers, label: str
) -> CrossFit:
    """Cross-fit once per dealing of the folds, and average.

    A stack is fitted once for each pair of held-out folds. The blend for a fold is then learned
    from fits that never saw that fold, predicting rows that they never saw either.
    """
    count = int(dealings[0].max()) + 1
    held_out = list(combinations(range(count), 1 if learner.stack is None else 2))
    jobs = [(repeat, held) for repeat in range(len(dealings)) for held in held_out]

    def fit(at: int) -> tuple[Model, dict[int, Floats]]:
        repeat, held = jobs[at]
        folds = dealings[repeat]
        seed = int(np.random.SeedSequence([data.seed, at]).generate_state(1)[0] >> 1)
        model = learner.fit(replace(data.take(~np.isin(folds, held)), seed=seed))
        return model, {fold: model.predict(data.x[folds == fold]) for fold in held}

    fits, predictions = zip(*workers.map(fit, range(len(jobs)), label), strict=True)

    def finish(job: tuple[int, int]) -> tuple[FoldModel, tuple[Floats, Floats]]:
        repeat, fold = job
        folds = dealings[repeat]
        blind = tuple(at for at, (r, held) in enumerate(jobs) if r == repeat and fold in held)
        blend = None
        if learner.stack is not None:
            others = [(g, p) for at in blind for g, p in predictions[at].items() if g != fold]
            rows = np.concatenate([np.flatnonzero(folds == other) for other, _ in others])
            blend = learner.stack(data.take(rows), np.concatenate([p for _, p in others]))
        model = FoldModel(blind, blend)
        return model, model.combine(data.x[folds == fold], [predictions[at][fold] for at in blind])

    places = [(repeat, fold) for repeat in range(len(dealings)) for fold in range(count)]
    models, values = zip(*workers.map(finish, places, label), strict=True)
    filled = np.empty((len(dealings), 2, len(data.y), values[0][0].shape[1]))
    for (repeat, fold), value in zip(places, values, strict=True):
        filled[repeat][:, dealings[repeat] == fold] = value
    return CrossFit(_average([(mean, variance) for mean, variance in filled]), fits, models)
