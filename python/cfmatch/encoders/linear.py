"""Linear encoders, which need no torch."""

import warnings
from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort.encoder import Layout

_EXHAUSTED = 1e-10  # as a share of the first covariance; below this lies rounding


@dataclass(frozen=True)
class Identity:
    """The covariates as they are."""

    layout: Layout | None = None

    def encode(self, x: Floats) -> Floats:
        return x if self.layout is None else self.layout(x)


def partial_least_squares(x: Floats, targets: Floats, dim: int) -> Floats:
    """The matrix that takes centred `x` to its scores: `dim`, or as many as covary with `targets`.

    Only x'targets is deflated, which gives the scores of NIPALS without a copy of `x`.
    """
    cross = x.T @ targets
    least = _EXHAUSTED * np.linalg.norm(cross)
    axes = loadings = np.empty((x.shape[1], 0))
    for _ in range(dim):
        direction = np.linalg.svd(cross, full_matrices=False)[0][:, 0]
        axis = direction - axes @ (loadings.T @ direction)
        score = x @ axis
        loading = x.T @ score / (score @ score or 1.0)
        cross -= np.outer(loading, axis @ cross)
        axes, loadings = np.column_stack([axes, axis]), np.column_stack([loadings, loading])
        if np.linalg.norm(cross) <= least:
            break
    return axes


def independent_axes(scores: Floats, seed: int) -> Floats:
    """The matrix that takes principal scores to their independent components, by FastICA."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    scale = scores.std(axis=0)
    with warnings.catch_warnings():
        # Normal data have no best turn, and every turn spans the same space.
        warnings.simplefilter("ignore", ConvergenceWarning)
        turn = FastICA(whiten=False, random_state=seed % 2**32).fit(scores / scale).components_
    return (turn / scale).T
