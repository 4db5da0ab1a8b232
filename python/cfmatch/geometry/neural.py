"""Geometries that a network learns. Training needs torch; placing rows does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Event

import numpy as np

from cfmatch._checks import require_between, require_weight, require_whole
from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.encoders import Network, Schedule, losses, require_device, session, train
from cfmatch.encoders.alignment import onto_anchors, procrustes
from cfmatch.errors import InputError
from cfmatch.geometry.base import Blind, Embedding, Geometry
from cfmatch.geometry.forest import Forest
from cfmatch.geometry.samples import deviation, only_rows
from cfmatch.learn import Learning, Nuisances, Predicted
from cfmatch.learn.crossfit import CrossFit, Learner, cross_fit
from cfmatch.learn.training import Training
from cfmatch.neighbors import Points

_LABEL = "Training the encoder"
_FOREST_AXES = 6


@dataclass(frozen=True)
class Encoded:
    """Places a row by one network."""

    network: Network

    def __call__(self, rows: Predicted) -> Floats:
        return self.network.encode(rows.x)

    def predict(self, x: Floats) -> Floats:
        return self.network.encode(x)[..., None]


@dataclass(frozen=True)
class Averaged:
    """Places a row at its mean place under the folds' networks, which share their axes."""

    encoders: CrossFit

    def __call__(self, rows: Predicted) -> Floats:
        return self.encoders.predict(rows.x).mean


@dataclass(frozen=True, kw_only=True)
class Trained(Geometry):
    """The settings that every network takes.

    Args:
        hidden: The widths of the hidden layers.
        steps: The most batches to train on; held-out rows usually stop it sooner.
        learning_rate: Adam's step size.
        sparsity: How hard columns that do not help are pushed out; 0 keeps them all.
        device: Where torch trains.
    """

    hidden: Sequence[int] = (32, 32)
    steps: int = 1000
    learning_rate: float = 0.02
    sparsity: float = 1.5
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not isinstance(self.hidden, tuple | list) or not self.hidden:
            raise InputError(f"hidden is {self.hidden!r}. Give a width per layer, as in (32, 32).")
        object.__setattr__(self, "hidden", tuple(self.hidden))
        for width in self.hidden:
            require_whole("A width in hidden", width, 1)
        require_whole("steps", self.steps, 1)
        require_between("learning_rate", self.learning_rate, 0, 1, "a number between 0 and 1")
        require_weight("sparsity", self.sparsity)
        if not isinstance(self.device, str):
            raise InputError(f"device is {self.device!r}. Use a name such as 'cpu' or 'cuda'.")

    def check_ready(self) -> None:
        """Refuse a missing torch or device. Making the geometry must not load torch."""
        require_device(self.device)

    @property
    def _schedule(self) -> Schedule:
        return Schedule(self.steps, self.learning_rate, self.sparsity, self.device)

    def _train_once(
        self, fit: Callable[[int, Event], Network], x: Floats, learning: Learning, metric: str
    ) -> Embedding:
        self.check_ready()
        with session() as halt:
            (network,) = learning.workers.map(lambda seed: fit(seed, halt), [learning.seed], _LABEL)
        return Embedding(Points(network.encode(x), metric), Encoded(network))

    def _train_per_fold(
        self,
        fit: Callable[[Training, Event], Network],
        cohort: Cohort,
        nuisances: Nuisances,
        target: Floats,
        dealings: Sequence[Ints],
    ) -> Embedding:
        self.check_ready()
        learning = nuisances.learning
        data = Training(cohort.x, cohort.arm, target, cohort.weights, learning.seed)
        with session() as halt:
            learner = Learner(lambda rows: Encoded(fit(rows, halt)))
            encoders = cross_fit(learner, data, dealings, learning.workers, _LABEL)
        return Embedding(Points(encoders.out_of_fold.mean), Averaged(encoders))


@dataclass(frozen=True, kw_only=True)
class Autoencoder(Trained, Blind):
    """The `dim` numbers from which a network best rebuilds the covariates, under L2."""

    dim: int = 8
    sparsity: float = 0.0
    name = "autoencoder"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("dim", self.dim, 1)

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        columns = cohort.x.shape[1]
        encoder = (columns, *self.hidden, min(self.dim, columns))
        task = [encoder, encoder[::-1]], losses.reconstruction, [cohort.x], cohort.weights

        def fit(seed: int, halt: Event) -> Network:
            return train(*task, self._schedule, seed, halt)[0]

        return self._train_once(fit, cohort.x, learning, "l2")


@dataclass(frozen=True, kw_only=True)
class PropensityNet(Trained, Blind):
    """The logit of a network's probability of treatment."""

    sparsity: float = 0.5
    name = "propensity_net"
    condenses = True

    def _locate(self, cohort: Cohort, learning: Learning) -> Embedding:
        layout, data = (cohort.x.shape[1], *self.hidden, 1), [cohort.x, cohort.arm.astype(float)]

        def fit(seed: int, halt: Event) -> Network:
            task = [layout], losses.assignment, data, cohort.weights
            return train(*task, self._schedule, seed, halt)[0]

        return self._train_once(fit, cohort.x, learning, "l1")


@dataclass(frozen=True, kw_only=True)
class Neural(Trained):
    """An encoder with a response head per arm, and a loss that makes its distances theirs.

    Each fold's code is turned onto the plane of its own heads, the axes that all folds share.

    Args:
        dim: The width of the code that the heads read.
        metric_weight: The weight of the metric loss beside the heads' squared error.
    """

    dim: int = 4
    metric_weight: float = 0.1
    name = "neural"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("dim", self.dim, 2)
        require_weight("metric_weight", self.metric_weight)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        return self._train_per_fold(self._fit, cohort, nuisances, cohort.y, nuisances.dealings)

    def _fit(self, data: Training, halt: Event) -> Network:
        y, center, scale = _without_unit(data.y, data.weights)
        encoder, heads = train(
            [(data.x.shape[1], *self.hidden, self.dim), (self.dim, self.hidden[-1], 2)],
            partial(losses.response, metric_weight=self.metric_weight),
            [data.x, data.arm.astype(float), y],
            data.weights,
            self._schedule,
            data.seed,
            halt,
        )
        code = encoder.encode(data.x)
        return encoder.then(*procrustes(code, center + scale * heads.encode(code)))


@dataclass(frozen=True, kw_only=True)
class Distilled(Trained):
    """A network that imitates two teachers: the surfaces and, with weight `alpha`, a forest.

    Args:
        alpha: From 0, the counterfactual distance alone, to 1, the forest's alone.
        forest: The forest teacher, which is grown anew without each fold.
    """

    alpha: float = 0.25
    forest: Forest = field(default_factory=partial(Forest, trees=30, dim=16))
    sparsity: float = 0.5
    name = "distilled"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("alpha", self.alpha, -1e-300, 1 + 1e-15, "a number from 0 to 1")
        if not isinstance(self.forest, Forest):
            raise InputError(f"forest is {self.forest!r}. Use a cfmatch.geometry.Forest(...).")

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        folds = nuisances.dealings[0]

        def fit(data: Training, halt: Event) -> Network:
            (held_out,) = np.setdiff1d(folds, data.y)
            seen = folds != held_out
            teachers = self._teachers(cohort, nuisances, int(held_out), seen)
            return self._imitate(data, [(z[seen], share) for z, share in teachers], halt)

        # A student needs no outcomes, only to know which fold its teachers must not have seen.
        return self._train_per_fold(fit, cohort, nuisances, folds.astype(float), [folds])

    def _teachers(
        self, cohort: Cohort, nuisances: Nuisances, fold: int, seen: Bools
    ) -> list[tuple[Floats, float]]:
        """Every row's coordinates by each teacher, with that teacher's share of the distance.

        The out-of-fold surfaces will not do: those of the other folds have seen this one.
        """
        surfaces, x = nuisances.surfaces, cohort.x
        mu = np.clip(surfaces.blind[fold].predict(x).mean, *nuisances.limits)
        if self.alpha == 0:
            return [(mu, 1.0)]
        place = self.forest.embed(*only_rows(seen, cohort, nuisances, mu)).place
        assert place is not None
        rng = np.random.default_rng(nuisances.learning.seed)
        z = onto_anchors(place(nuisances.own), rng.standard_normal((len(x), _FOREST_AXES)))
        z *= deviation(mu, cohort.weights).sum() / (deviation(z, cohort.weights).sum() or 1.0)
        return [(z, 1.0)] if self.alpha == 1 else [(mu, 1 - self.alpha), (z, self.alpha)]

    def _imitate(
        self, data: Training, teachers: list[tuple[Floats, float]], halt: Event
    ) -> Network:
        targets, scales, centers = [], [], []
        for z, share in teachers:
            target, center, scale = _without_unit(z, data.weights)
            targets.append(share**0.5 * target)
            scales.append(np.full(z.shape[1], share**0.5 * scale))
            centers.append(share * center)
        lesson = np.hstack(targets)
        layout = (data.x.shape[1], *self.hidden, lesson.shape[1])
        task = [layout], losses.imitation, [data.x, lesson], data.weights
        (student,) = train(*task, self._schedule, data.seed, halt)
        return student.then(np.diag(np.concatenate(scales)), np.concatenate(centers))


def _without_unit(values: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
    """`values` with a total variance of 1, and the centre and scale that restore them."""
    center = np.average(values, axis=0, weights=weights)
    scale = float(np.linalg.norm(deviation(values, weights))) if np.ptp(values, 0).any() else 0.0
    # Rounding makes them the same, bit for bit, in any unit; training magnifies a last bit.
    return np.round((values - center) / (scale or 1.0) * 2**12) / 2**12, center, scale
