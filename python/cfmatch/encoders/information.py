"""Losses for `train` that raise I(φ; Y | S) + λ I(φ; S), Eq. 6 of Swaroop et al.

`targets` holds the surrogates, with their gaps filled, and then the outcome.
"""

from collections.abc import Callable, Sequence
from math import log

from cfmatch.encoders.backend import Tensor, load_torch
from cfmatch.encoders.losses import cross_entropy
from cfmatch.encoders.network import Network

_TEMPERATURE = 0.07


def prediction(
    encoder: Network,
    surrogate_head: Network,
    outcome_head: Network,
    x: Tensor,
    targets: Tensor,
    shares: Tensor,
    *,
    binary: Sequence[bool],
) -> Tensor:
    """Squared error or cross-entropy by column. `shares` weighs each entry, and is 0 in a gap."""
    torch, z = load_torch(), encoder(x)
    fitted = torch.hstack([surrogate_head(z), outcome_head(torch.hstack([z, targets[:, :-1]]))])
    errors = (fitted - targets).square()
    if any(binary):
        errors = cross_entropy(fitted, targets).where(x.new_tensor(binary).bool(), errors)
    return (errors * shares).sum(1)


def infonce(code_head: Network, anchor_head: Network, z: Tensor, anchor: Tensor) -> Tensor:
    """The cross-entropy of finding a row's anchor in the batch by its code, and the reverse."""
    unit = load_torch().nn.functional.normalize
    scores = unit(code_head(z)) / _TEMPERATURE @ unit(anchor_head(anchor)).T
    return -(scores.log_softmax(0).diagonal() + scores.log_softmax(1).diagonal()) / 2


def mine(critic: Network, z: Tensor, anchor: Tensor) -> Tensor:
    """Minus the Donsker–Varadhan bound. Batches are shuffled, so the row before is a stranger."""
    beside = load_torch().hstack
    paired, shuffled = (critic(beside([z, rows]))[:, 0] for rows in (anchor, anchor.roll(1, 0)))
    return shuffled.logsumexp(0) - log(len(z)) - paired


def chain_rule(
    encoder: Network, *heads_and_batch: Tensor, bound: Callable[..., Tensor], weight: float
) -> Tensor:
    """`bound` on (S, Y) with the first half of the heads, plus λ − 1 times `bound` on S."""
    *heads, x, targets = heads_and_batch
    z, half = encoder(x), len(heads) // 2
    joint, marginal = bound(*heads[:half], z, targets), bound(*heads[half:], z, targets[:, :-1])
    return joint + (weight - 1) * marginal
