"""The encoders, baselines and forest index of Swaroop et al., with the settings of appendix F."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.encoders import Network, Schedule, information, losses, require_device, session, train
from cfmatch.encoders.backend import Tensor
from cfmatch.encoders.linear import Identity, independent_axes, partial_least_squares
from cfmatch.errors import InputError
from cfmatch.learn import Workers, serial_blas
from cfmatch.learn.linear import principal_axes

_LINEAR = ("pls", "pca", "ica")
METHODS = ("prediction", "infonce", "mine", *_LINEAR, "autoencoder", "raw")

_BACKBONE = (128, 64, 32)
_HEAD = 64
_PROJECTION = 32  # the paper gives no width for InfoNCE's heads
_EPOCHS = 200
_TREES = 50
_schedule = partial(
    Schedule, learning_rate=1e-3, epochs=True, patience=15, least_gain=1e-4, hold_out=False
)

# The heads' widths, the loss, and what the loss reads after x.
Objective = tuple[Sequence[Sequence[int]], Callable[..., Tensor], list[Floats]]


def fit_encoder(
    method: str,
    x: Floats,
    s: Floats,
    y: Floats,
    binary: Bools | Sequence[bool],
    *,
    dim: int,
    surrogate_weight: float,
    epochs: int | None,
    seed: int,
    device: str,
    workers: Workers,
) -> tuple[Network | Identity, list[float]]:
    """An encoder of the history's covariates, and its training loss in each epoch.

    Args:
        method: One of `METHODS`.
        x: Standardised covariates.
        s: Surrogates, standardised or 0/1, with NaN in the gaps. A gap is never predicted; as
            an input, an anchor or a target of `pls` it is the column's mean.
        y: The outcome, standardised or 0/1.
        binary: Which surrogates are 0/1, and then whether the outcome is.
        dim: The width of the code. A linear method gives no more than the rank allows.
        surrogate_weight: The paper's λ.
        epochs: The most passes over the rows; `None` is the paper's 200.
        seed: Fixes the start and the batches.
        device: Where torch trains.
        workers: Says whether to show progress.
    """
    if method not in METHODS:
        raise InputError(f"method is {method!r}. Use one of {', '.join(METHODS)}.")
    if method == "raw":
        return Identity(), []
    if method in _LINEAR:
        with serial_blas():
            return Network.linear(_axes(method, x, s, dim, seed)), []
    backbone = (x.shape[1], *_BACKBONE, dim)
    heads, loss, lessons = _objective(method, backbone, s, y, binary, surrogate_weight)
    require_device(device)
    rng = np.random.default_rng(seed).spawn(1)[0]
    starts = [Network.plain(sizes, rng) for sizes in (backbone, *heads)]
    data: list[Any] = [values.astype(np.float32, order="C") for values in (x, *lessons)]
    schedule = _schedule(epochs or _EPOCHS, device=device, progress=workers.progress)
    curve: list[float] = []
    with session() as halt:
        encoder, *_ = train(starts, loss, data, np.ones(len(x)), schedule, seed, halt, curve)
    return encoder, curve


def _filled(s: Floats) -> Floats:
    return np.where(np.isnan(s), np.nanmean(s, axis=0), s)


def _axes(method: str, x: Floats, s: Floats, dim: int, seed: int) -> Floats:
    if method == "pls":
        s = _filled(s)
        spread = np.where(np.ptp(s, axis=0) > 0, s.std(axis=0), 1.0)
        return partial_least_squares(x, (s - s.mean(axis=0)) / spread, dim)
    axes = principal_axes(x, np.ones(len(x)))[1][:, :dim]
    return axes if method == "pca" else axes @ independent_axes(x @ axes, seed)


def _objective(
    method: str,
    backbone: tuple[int, ...],
    s: Floats,
    y: Floats,
    binary: Bools | Sequence[bool],
    weight: float,
) -> Objective:
    if method == "autoencoder":
        return [backbone[::-1]], losses.reconstruction, []
    dim, k, targets = backbone[-1], s.shape[1], np.column_stack([_filled(s), y])
    if method == "prediction":
        seen = ~np.isnan(s)
        shares = np.column_stack([weight * seen / seen.sum(axis=1).mean(), np.ones(len(y))])
        loss = partial(information.prediction, binary=[bool(flag) for flag in binary])
        return [(dim, _HEAD, k), (dim + k, _HEAD, 1)], loss, [targets, shares]
    if weight < 1:
        raise InputError(
            f"surrogate_weight is {weight:g}, and below 1 {method!r} would reward its estimator "
            "for being wrong. Use 1 or more, or method='prediction'."
        )
    chained = partial(information.chain_rule, weight=weight)
    if method == "mine":
        critics = [(dim + width, _HEAD, 1) for width in (k + 1, k)]
        return critics, partial(chained, bound=information.mine), [targets]
    heads = [(width, _HEAD, _PROJECTION) for width in (dim, k + 1, dim, k)]
    return heads, partial(chained, bound=information.infonce), [targets]


@dataclass(frozen=True, eq=False)
class RandomForest:
    """The mean of full-grown trees. It never predicts beyond the outcomes that it saw."""

    trees: Sequence[Any]

    def predict(self, features: Floats) -> Floats:
        rows = features.astype(np.float32)
        return np.mean([tree.predict(rows) for tree in self.trees], axis=0)


def fit_forest(features: Floats, y: Floats, seed: int, workers: Workers) -> RandomForest:
    """The paper's surrogate index: 50 trees, each on a bootstrap sample and every column."""
    from sklearn.tree import DecisionTreeRegressor

    rows = features.astype(np.float32, order="F")

    def grow(rng: np.random.Generator) -> Any:
        counts = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
        return DecisionTreeRegressor(random_state=rng.integers(2**31)).fit(rows, y, counts)

    streams = np.random.default_rng(seed).spawn(_TREES)
    return RandomForest(workers.map(grow, streams, "Growing the index"))
