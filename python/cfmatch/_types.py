"""Short names for the arrays that every step passes on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def totals(group: Ints | Bools, values: Floats, groups: int = 0) -> Floats:
    """`np.bincount` with weights, whose own annotation wrongly says integers."""
    return np.asarray(np.bincount(group, values, groups), dtype=np.float64)


def add(parts: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
    """Return the sum, name by name, of what several blocks of rows gave."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: sum(part[name] for part in parts if name in part) for name in names}


def spread(kept: Bools, values: np.ndarray) -> np.ndarray:
    """Return the values of the `kept` rows among zeros for the others."""
    whole = np.zeros((len(kept), *values.shape[1:]), dtype=values.dtype)
    whole[kept] = values
    return whole
