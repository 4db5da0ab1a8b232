"""How well estimated effects agree with the true ones."""

import numpy as np
from numpy.typing import ArrayLike

from cfmatch._types import Floats


def _paired(estimate: ArrayLike, truth: ArrayLike) -> tuple[Floats, Floats]:
    estimated, true = np.asarray(estimate, dtype=float), np.asarray(truth, dtype=float)
    if true.ndim != 1 or estimated.shape != true.shape:
        raise ValueError(f"need two equal-length vectors, got {estimated.shape} and {true.shape}")
    if not (np.isfinite(estimated).all() and np.isfinite(true).all()):
        raise ValueError("effects must be finite")
    if true.size < 2 or np.ptp(true) == 0:
        raise ValueError("the metric is undefined when the true effect is constant")
    return estimated, true


def normalised_pehe(estimate: ArrayLike, truth: ArrayLike) -> float:
    """Root mean squared error over the sd of the truth; the best constant scores 1."""
    estimated, true = _paired(estimate, truth)
    return float(np.sqrt(np.mean((estimated - true) ** 2)) / true.std())


def policy_value(estimate: ArrayLike, truth: ArrayLike, top: float = 0.2) -> float:
    """Gain from treating the `top` share by `estimate`: 0 is random, 1 the oracle.

    Units tied at the cut-off share the remaining places, so a constant scores 0.
    """
    estimated, true = _paired(estimate, truth)
    if not 0 < top < 1:
        raise ValueError(f"top must lie in (0, 1), got {top}")
    places = int(np.clip(round(top * true.size), 1, true.size - 1))
    cutoff = np.sort(estimated)[-places]
    above, tied = estimated > cutoff, estimated == cutoff
    chosen = (true[above].sum() + (places - above.sum()) * true[tied].mean()) / places
    oracle = np.sort(true)[-places:].mean()
    return float((chosen - true.mean()) / (oracle - true.mean()))
