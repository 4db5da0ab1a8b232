"""The counterfactual metric, and the regret of a set of neighbours under it."""

import numpy as np
from numpy.typing import ArrayLike

from cfmatch import _core
from cfmatch._types import Floats, Ints
from cfmatch.errors import InputError
from cfmatch.kernels.search import opposite_arm_knn
from cfmatch.kernels.stretches import as_floats


def _positions(indices: ArrayLike) -> Ints:
    positions = np.asarray(indices)
    if positions.ndim != 2 or positions.shape[1] == 0 or positions.dtype.kind not in "iu":
        raise InputError("indices must be an n × k array of row positions.")
    return np.ascontiguousarray(positions, dtype=np.int64)


def _surfaces(mu0: ArrayLike, mu1: ArrayLike) -> Floats:
    if np.ndim(mu0) != 1 or np.shape(mu0) != np.shape(mu1):
        raise InputError("mu0 and mu1 must be vectors of one length.")
    return as_floats(np.column_stack([np.asarray(mu0), np.asarray(mu1)]))


def counterfactual_distance(
    mu0: ArrayLike, mu1: ArrayLike, indices: ArrayLike, w0: float = 1.0, w1: float = 1.0
) -> Floats:
    """Eq. 9, w0 |Δμ0| + w1 |Δμ1|, from each unit i to the units `indices[i]`."""
    positions = _positions(indices)
    distances = _core.counterfactual_distance(_surfaces(mu0, mu1), [w0, w1], positions)
    return distances.reshape(positions.shape)


def neighbor_regret(
    mu0: ArrayLike,
    mu1: ArrayLike,
    arm: ArrayLike,
    indices: ArrayLike,
    w0: float = 1.0,
    w1: float = 1.0,
) -> Floats:
    """Eq. 10: each unit's mean true distance to `indices[i]`, less that to the best k donors.

    The mean over units is the counterfactual neighbour regret, CNR.
    """
    positions, arms = _positions(indices), np.asarray(arm)
    chosen = counterfactual_distance(mu0, mu1, positions, w0, w1)
    _, best = opposite_arm_knn(_surfaces(mu0, mu1), arms, positions.shape[1], weights=[w0, w1])
    if (arms[positions] == arms[:, None]).any() or (np.diff(np.sort(positions)) == 0).any():
        raise InputError("Each row of indices must name distinct units of the opposite arm.")
    return np.maximum(chosen.mean(axis=1) - best.mean(axis=1), 0.0)
