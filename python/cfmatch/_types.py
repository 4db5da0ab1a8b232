"""Short names for the arrays that every step passes on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def totals(group: Ints | Bools, values: Floats, groups: int = 0) -> Floats:
    """`np.bincount` with weights, whose own annotation wrongly says integers."""
    return np.asarray(np.bincount(group, values, groups), dtype=np.float64)
