"""Losses for `train`. Each gives one value per row."""

from cfmatch.encoders.backend import Tensor
from cfmatch.encoders.network import Network


def cross_entropy(logit: Tensor, label: Tensor) -> Tensor:
    return logit.logaddexp(logit.new_zeros(())) - label * logit


def reconstruction(encoder: Network, decoder: Network, x: Tensor) -> Tensor:
    return (decoder(encoder(x)) - x).square().mean(1)


def assignment(network: Network, x: Tensor, arm: Tensor) -> Tensor:
    return cross_entropy(network(x)[:, 0], arm)


def imitation(student: Network, x: Tensor, teacher: Tensor) -> Tensor:
    return (student(x) - teacher).square().sum(1)


def response(
    encoder: Network, heads: Network, x: Tensor, arm: Tensor, y: Tensor, *, metric_weight: float
) -> Tensor:
    """The error of the row's own head, and of its distance to the row before it in the batch."""
    z = encoder(x)
    mu = heads(z)
    error = mu[:, 0].lerp(mu[:, 1], arm) - y
    learned = ((z - z.roll(1, 0)).square().sum(1) + 1e-8).sqrt()
    # The heads answer to the outcomes alone: flat surfaces would satisfy any metric.
    wanted = (mu - mu.roll(1, 0)).detach().abs().sum(1)
    return error.square() + metric_weight * (learned - wanted).square()
