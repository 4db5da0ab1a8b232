"""The one training loop."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from threading import Event

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.encoders.backend import Tensor, load_torch
from cfmatch.encoders.network import Network

_BATCH = 256
_HELD_OUT_SHARE = 0.15
_MOST_HELD_OUT = 2_000
_STEPS_PER_CHECK = 20
_PATIENCE = 6  # checks without a gain


@dataclass(frozen=True)
class Schedule:
    """`sparsity` pushes whole input columns out of the first network."""

    steps: int
    learning_rate: float
    sparsity: float = 0.0
    device: str = "cpu"


def train(
    layouts: Sequence[Sequence[int]],
    loss: Callable[..., Tensor],
    data: Sequence[Floats],
    weights: Floats,
    schedule: Schedule,
    seed: int,
    halt: Event,
) -> list[Network]:
    """Train networks together, and return them as they were when held-out rows fitted best.

    Args:
        layouts: Each network's widths, from its inputs to its outputs.
        loss: Takes the networks and a shuffled batch of each array; gives a loss per row.
        data: Arrays with a row per unit.
        weights: Each row's sampling weight.
        schedule: How to train.
        seed: Fixes the start, the held-out rows and the batches. torch's own seed is unused.
        halt: What `session` yields.
    """
    torch, rng = load_torch(), np.random.default_rng(seed)

    def tensor(values: Floats) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=schedule.device)

    def trainable(sizes: Sequence[int]) -> Network:
        start = Network.initial(sizes, rng)
        return start.convert(lambda w: tensor(w).requires_grad_(), torch.nn.functional.silu)

    def mean_loss(rows: Ints) -> Tensor:
        shares = tensor(weights[rows] / weights[rows].sum())
        return loss(*networks, *(tensor(values[rows]) for values in data)) @ shares

    def snapshot() -> list[Network]:
        return [net.convert(lambda w: w.detach().cpu().numpy().astype(float)) for net in networks]

    networks = [trainable(sizes) for sizes in layouts]
    parameters = [parameter for network in networks for parameter in network.parameters]
    optimizer = torch.optim.Adam(parameters, schedule.learning_rate, fused=True)
    held = int(np.clip(_HELD_OUT_SHARE * len(weights), 1, _MOST_HELD_OUT))
    held_out, fitting = np.split(rng.permutation(len(weights)), [held])
    # The penalty follows the size of a chance correlation: noise × √(log columns / rows).
    penalty = schedule.sparsity * (np.log1p(layouts[0][0]) / len(fitting)) ** 0.5
    best, least, waited = snapshot(), np.inf, 0
    for step in range(1, schedule.steps + 1):
        if halt.is_set():
            raise CancelledError
        batch = rng.choice(fitting, min(_BATCH, len(fitting)), replace=False)
        optimizer.zero_grad()
        with torch.enable_grad():
            misfit = mean_loss(batch)
            (misfit + penalty * misfit.detach().sqrt() * _columns_used(networks[0])).backward()
        optimizer.step()
        if step % _STEPS_PER_CHECK and step < schedule.steps:
            continue
        with torch.no_grad():
            error = float(mean_loss(held_out))
        if error < least:
            best, least, waited = snapshot(), error, 0
        elif (waited := waited + 1) == _PATIENCE:
            break
    return best


def _columns_used(network: Network) -> Tensor:
    """A smooth count: concave, so that columns which matter are hardly shrunk."""
    squares = network.matrices[0].square().sum(1) + network.skip.square().sum(1)
    return (3 * (squares + 1e-8).sqrt()).log1p().sum() / 3
