"""Giving separately learned coordinates the same axes."""

import numpy as np

from cfmatch._types import Floats

_NEGLIGIBLE = 1e-10


def procrustes(z: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The turn, stretch and shift, as a matrix and an offset, that bring `z` nearest `target`."""
    centered = z - z.mean(axis=0)
    left, agreement, right = np.linalg.svd(centered.T @ target, full_matrices=False)
    turn = left @ right
    matrix = turn * agreement.sum() / (np.square(centered @ turn).sum() or 1.0)
    return matrix, target.mean(axis=0) - z.mean(axis=0) @ matrix


def onto_anchors(z: Floats, anchors: Floats) -> Floats:
    """Coordinates that depend on the distances in `z` and not on its axes.

    `anchors` holds independent standard normal numbers for each row. The result is (z z')^½
    times them: a random projection, which keeps squared distances on average.
    """
    z = z - z.mean(axis=0)
    variances, axes = np.linalg.eigh(z.T @ z)
    real = variances > _NEGLIGIBLE * variances.max()
    inverse_root = (axes[:, real] / np.sqrt(variances[real])) @ axes[:, real].T
    return z @ (inverse_root @ (z.T @ anchors)) / np.sqrt(anchors.shape[1])
