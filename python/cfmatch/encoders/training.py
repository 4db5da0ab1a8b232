"""The one training loop."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from math import ceil
from threading import Event

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.encoders.backend import Tensor, load_torch
from cfmatch.encoders.network import Network
from cfmatch.learn.workers import Workers

_BATCH = 256
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 2_000
_STEPS_PER_ROUND = 20


@dataclass(frozen=True)
class Schedule:
    """How to train. The loss is checked after each round, which is 20 steps or one epoch.

    Args:
        steps: The most batches to train on; with `epochs`, the most passes over the rows.
        learning_rate: Adam's step size.
        sparsity: Pushes whole input columns out of the first network.
        device: Where torch trains.
        epochs: Whether `steps` counts shuffled passes.
        patience: How many rounds without a gain end the training.
        least_gain: A smaller fall in the loss is no gain.
        hold_out: Whether held-out rows judge a round, or its own training loss does.
        progress: Whether a bar counts the rounds; `None` shows it when interactive and long.
    """

    steps: int
    learning_rate: float
    sparsity: float = 0.0
    device: str = "cpu"
    epochs: bool = False
    patience: int = 6
    least_gain: float = 0.0
    hold_out: bool = True
    progress: bool | None = False

    @property
    def rounds(self) -> int:
        return self.steps if self.epochs else ceil(self.steps / _STEPS_PER_ROUND)

    def batches(self, number: int, rows: Ints, rng: np.random.Generator) -> Iterator[Ints]:
        """The batches of the round with this number."""
        if self.epochs:
            yield from np.split(rng.permutation(rows), range(_BATCH, len(rows), _BATCH))
            return
        for _ in range(min(_STEPS_PER_ROUND, self.steps - number * _STEPS_PER_ROUND)):
            yield rng.choice(rows, min(_BATCH, len(rows)), replace=False)


def train(
    layouts: Sequence[Sequence[int] | Network],
    loss: Callable[..., Tensor],
    data: Sequence[Floats],
    weights: Floats,
    schedule: Schedule,
    seed: int,
    halt: Event,
    curve: list[float] | None = None,
) -> list[Network]:
    """Train networks together, and return them as they were after their best round.

    Args:
        layouts: Each network's widths, from its inputs to its outputs, or its starting weights.
            Given weights come back unchanged if no round beats them on the held-out rows.
        loss: Takes the networks and a shuffled batch of each array; gives a loss per row.
        data: Arrays with a row per unit. In float32 they need no conversion per batch.
        weights: Each row's sampling weight.
        schedule: How to train.
        seed: Fixes the start, the held-out rows and the batches. torch's own seed is unused.
        halt: What `session` yields.
        curve: Receives the loss that judged each round.
    """
    torch, rng = load_torch(), np.random.default_rng(seed)

    def tensor(values: Floats) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=schedule.device)

    def trainable(start: Network) -> Network:
        activation = getattr(torch.nn.functional, start.activation.__name__)
        return start.convert(lambda w: tensor(w).requires_grad_(), activation)

    def mean_loss(rows: Ints) -> Tensor:
        shares = tensor(weights[rows] / weights[rows].sum())
        return loss(*networks, *(tensor(values[rows]) for values in data)) @ shares

    def held_out_loss() -> float:
        with torch.no_grad():
            return float(mean_loss(held_out))

    def step(batch: Ints) -> Tensor:
        if halt.is_set():
            raise CancelledError
        optimizer.zero_grad()
        misfit = total = mean_loss(batch)
        if penalty:
            total = misfit + penalty * misfit.detach().sqrt() * _columns_used(networks[0])
        total.backward()
        optimizer.step()
        return misfit.detach()

    best = [net if isinstance(net, Network) else Network.initial(net, rng) for net in layouts]
    least, waited = np.inf, 0

    def play(number: int) -> None:
        nonlocal best, least, waited
        if waited == schedule.patience:
            return
        batches = list(schedule.batches(number, fitting, rng))
        misfits = torch.stack([step(batch) for batch in batches]).tolist()
        sizes = [weights[batch].sum() for batch in batches]
        error = held_out_loss() if schedule.hold_out else float(np.average(misfits, weights=sizes))
        if curve is not None:
            curve.append(error)
        waited += 1
        if error < least - schedule.least_gain:
            best, least, waited = list(map(_snapshot, networks, best)), error, 0

    networks = [trainable(start) for start in best]
    parameters = [parameter for network in networks for parameter in network.parameters]
    optimizer = torch.optim.Adam(parameters, schedule.learning_rate, fused=True)
    held = int(np.clip(_HELD_OUT_SHARE * len(weights), 1, _MOST_HELD_OUT)) * schedule.hold_out
    held_out, fitting = np.split(rng.permutation(len(weights)), [held])
    # The penalty follows the size of a chance correlation: noise × √(log columns / rows).
    penalty = schedule.sparsity * (np.log1p(len(best[0].matrices[0])) / len(fitting)) ** 0.5
    given = any(isinstance(layout, Network) for layout in layouts)
    if given and schedule.hold_out:
        least = held_out_loss()
    # A single worker plays the rounds in order, outside any `no_grad` of the caller's.
    Workers(1, schedule.progress).map(play, range(schedule.rounds), "Training the encoder")
    return best


def _snapshot(network: Network, like: Network) -> Network:
    return network.convert(lambda w: w.detach().cpu().numpy().astype(float), like.activation)


def _columns_used(network: Network) -> Tensor:
    """A smooth count: concave, so that columns which matter are hardly shrunk."""
    squares: Tensor = sum(matrix.square().sum(1) for matrix in network.input_weights)
    return (3 * (squares + 1e-8).sqrt()).log1p().sum() / 3
