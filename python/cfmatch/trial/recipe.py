"""The default representation: a screened reduced-rank regression, then a small network."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.encoders import Network, Schedule, losses, session, train
from cfmatch.learn import Workers
from cfmatch.trial.selection import candidates, forward

_PENALTIES = np.geomspace(1e-6, 10, 15)  # per row
_LEAST_GAIN = 0.02
_SPARE_AXES = 2  # for directions along which the responses only curve
_NETWORK_ROWS = 100_000


@dataclass(frozen=True)
class Effort:
    """How to train, when a network is wanted."""

    seed: int
    device: str
    workers: Workers


@dataclass(frozen=True)
class Projection:
    columns: Ints
    axes: Floats

    def encode(self, x: Floats) -> Floats:
        blocks = np.array_split(x, len(x) // 16_384 + 1)
        return np.vstack([block[:, self.columns] @ self.axes for block in blocks])


def held_out(rows: int) -> int:
    """Where the held-out tenth of a history begins."""
    return rows - min(max(rows // 10, 15), 20_000)


def linear_network(
    coefficients: Floats, constant: Floats, hidden: tuple[int, ...], seed: int
) -> Network:
    """A network that begins as this linear map."""
    sizes = (len(coefficients), *hidden, len(constant))
    start = Network.initial(sizes, np.random.default_rng(seed))
    matrices = (*start.matrices[:-1], np.zeros_like(start.matrices[-1]))
    return Network(matrices, (*start.biases[:-1], constant), coefficients)


def _chained_loss(*arguments: Any, binary: bool) -> Any:
    *networks, values, responses = arguments
    for network in networks:
        values = network(values)
    errors = losses.cross_entropy(values, responses) if binary else (values - responses) ** 2
    return errors.mean(1)


def improve(
    start: list[Network],
    inputs: Floats,
    responses: Floats,
    binary: bool,
    how: Effort,
    curve: list[float] | None = None,
) -> list[Network] | None:
    """Train a chain of networks on; None unless held-out rows then fit 2% better."""
    cut = held_out(len(inputs))
    rows = slice(min(cut, _NETWORK_ROWS))

    def error(chain: list[Network]) -> float:
        values = inputs[cut:]
        for network in chain:
            values = network.encode(values)
        if binary:
            return float(np.mean(np.logaddexp(0, values) - responses[cut:] * values))
        return float(np.mean((values - responses[cut:]) ** 2))

    with session() as halt:
        task = start, partial(_chained_loss, binary=binary), [inputs[rows], responses[rows]]
        schedule = Schedule(
            6000, 0.003, device=how.device, patience=15, progress=how.workers.progress
        )
        trained = train(*task, np.ones(rows.stop), schedule, how.seed, halt, curve)
    return trained if error(trained) < (1 - _LEAST_GAIN) * error(start) else None


def _ridge(
    gram: Floats, cross: Floats, rows: int, x: Floats, responses: Floats
) -> tuple[float, Floats]:
    """The least error on the held-out `x` and `responses`, and its coefficients."""
    sizes, axes = np.linalg.eigh(gram)
    moments, turned = axes.T @ cross, x @ axes
    paths = [moments / (np.maximum(sizes, 0) + penalty * rows)[:, None] for penalty in _PENALTIES]
    errors = [float(np.mean((turned @ path - responses) ** 2)) for path in paths]
    return min(errors), axes @ paths[int(np.argmin(errors))]


def reduce_rank(x: Floats, responses: Floats, dim: int | None) -> tuple[Projection, int, Floats]:
    """Whitened directions of `x`, those that say most of the standardised responses first.

    Also returns how many to keep (`dim`, or the fewest within one standard error of the best),
    and the held-out mean square error at each rank.
    """
    cut = held_out(len(x))
    chosen = candidates(x[:cut], responses[:cut])
    columns, x = np.arange(x.shape[1])[chosen], x[:, chosen]
    gram, cross = x[:cut].T @ x[:cut], x[:cut].T @ responses[:cut]
    screened = forward(gram, cross, responses[:cut].T @ responses[:cut], cut - 1, 0.1, most=200)
    options = [screened] * bool(len(screened)) + [np.arange(len(columns))]
    fits = [_ridge(gram[np.ix_(o, o)], cross[o], cut, x[cut:, o], responses[cut:]) for o in options]
    best = int(np.argmin([error for error, _ in fits]))
    used, slopes = options[best], fits[best][1]
    sizes, axes = np.linalg.eigh(slopes.T @ gram[np.ix_(used, used)] @ slopes / cut)
    real = sizes > 1e-10 * sizes[-1]
    sizes, axes = sizes[real][::-1], axes[:, real][:, ::-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(sizes))])
    scores, wanted = x[cut:, used] @ slopes @ axes, responses[cut:] @ axes
    gains = np.cumsum(wanted**2 - (wanted - scores) ** 2, axis=1)
    errors = np.mean(responses[cut:] ** 2) - gains.mean(axis=0) / responses.shape[1]
    if dim is None:
        behind = gains[:, [gains.mean(axis=0).argmax()]] - gains
        close = behind.mean(axis=0) <= behind.std(axis=0) / np.sqrt(len(behind))
        dim = int(close.argmax()) + 1
    return Projection(columns[used], slopes @ axes / np.sqrt(sizes)), min(dim, len(sizes)), errors


def baseline_of(phi: Floats, responses: Floats) -> Network:
    """The least-squares prediction of the responses."""
    center = phi.mean(axis=0)
    gram = phi.T @ phi - len(phi) * np.outer(center, center)
    gram[np.diag_indices_from(gram)] *= 1 + 1e-8 + (len(gram) > len(phi) / 2)
    slopes = np.linalg.lstsq(gram, phi.T @ (responses - responses.mean(axis=0)))[0]
    return Network.linear(slopes, responses.mean(axis=0) - center @ slopes)


def fit_recipe(
    x: Floats, responses: Floats, dim: int | None, how: Effort | None
) -> tuple[Projection, Network, list[float]]:
    """φ, and the untreated responses as a function of it. Without `how`, both are linear.

    Last comes the validation error: by round if a network is kept, and otherwise by rank.
    """
    center, scale = responses.mean(axis=0), responses.std(axis=0)
    standard = (responses - center) / scale
    full, rank, by_rank = reduce_rank(x, standard, dim)
    projection = Projection(full.columns, full.axes[:, :rank])
    if how is not None:
        wide = full.axes[:, : rank + _SPARE_AXES * (dim is None)]
        rows = np.r_[: min(cut := held_out(len(x)), _NETWORK_ROWS), cut : len(x)]
        inputs, wanted = x[np.ix_(rows, full.columns)], standard[rows]
        line = baseline_of(inputs[: held_out(len(rows))] @ wide, wanted[: held_out(len(rows))])
        start = [
            linear_network(wide, np.zeros(wide.shape[1]), (), how.seed),
            linear_network(line.matrices[0], line.biases[0], (64, 64), how.seed),
        ]
        by_round: list[float] = []
        if (better := improve(start, inputs, wanted, False, how, by_round)) is not None:
            return *_whitened(full.columns, inputs, better, center, scale), by_round
    return projection, baseline_of(projection.encode(x), responses), by_rank.tolist()


def _whitened(
    columns: Ints, inputs: Floats, chain: list[Network], center: Floats, scale: Floats
) -> tuple[Projection, Network]:
    """The tuned projection with uncorrelated unit axes, and the head that reads those."""
    first, head = chain
    axes = first.matrices[0] + first.skip
    root = np.linalg.cholesky(
        np.cov(inputs @ axes, rowvar=False).reshape(axes.shape[1], -1), upper=True
    )
    shift = first.biases[0]
    biases = [head.biases[0] + shift @ head.matrices[0], *head.biases[1:]]
    biases[-1] = biases[-1] + shift @ head.skip
    head = Network((root @ head.matrices[0], *head.matrices[1:]), tuple(biases), root @ head.skip)
    return Projection(columns, axes @ np.linalg.inv(root)), head.then(np.diag(scale), center)
