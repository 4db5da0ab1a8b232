"""Exact nearest-neighbour search."""

import sys
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cfmatch import _core
from cfmatch._types import Bools, Floats
from cfmatch.errors import InputError
from cfmatch.kernels.cost import require_affordable
from cfmatch.kernels.eligibility import Eligibility


@dataclass(frozen=True)
class Neighbors:
    """Each query's nearest donors, with identical donors held as one group.

    Donor `j` belongs to the group `donor_group[j]`; groups are numbered in order of first
    appearance. Query `i` has the groups `groups[start[i]:stop[i]]`, nearest first, at
    `distances[start[i]:stop[i]]`. Identical queries share one stretch, and the stretches
    are in no particular order.
    """

    donor_group: NDArray[np.uint32]
    start: NDArray[np.int64]
    stop: NDArray[np.int64]
    groups: NDArray[np.uint32]
    distances: Floats


def opposite_arm_knn(
    z: ArrayLike,
    arm: ArrayLike,
    k: int,
    metric: str = "l1",
    weights: ArrayLike | None = None,
    slack: float = 0.0,
    threads: int | None = None,
) -> tuple[NDArray[np.int64], Floats]:
    """Find each row's `k` nearest rows in the other arm.

    Args:
        z: Coordinates, one row per unit.
        arm: 0 or 1 (or a boolean) for each row.
        k: How many neighbours; at most the size of the smaller arm.
        metric: `"l1"` for `sum(w * |dx|)`, or `"l2"` for `sqrt(sum(w * dx**2))`.
        weights: The non-negative `w` of each column; 1 by default.
        slack: Each distance may exceed the true one of its rank by at most this much.
        threads: The most threads to use; all cores by default. It never changes the answer.

    Returns:
        Row numbers and distances, both n × k, nearest first. Among equally distant rows
        the earlier one comes first.
    """
    k = _count("k", k)
    indices, distances = _core.opposite_arm_knn(
        _floats("z", z, ndim=2),
        _arm(arm),
        k,
        str(metric),
        None if weights is None else _floats("weights", weights, ndim=1).tolist(),
        _margin("slack", slack),
        None if threads is None else _count("threads", threads),
    )
    return indices.reshape(-1, k), distances.reshape(-1, k)


def search(
    queries: ArrayLike,
    donors: ArrayLike,
    k: int,
    *,
    metric: str = "l1",
    tolerance: float = 0.0,
    slack: float = 0.0,
    threads: int | None = None,
    eligible: Eligibility | None = None,
) -> Neighbors:
    """Find each query's `k` nearest donors, and every donor that ties with the last.

    A list holds groups of identical donors until they cover `k` donors (or all of them, if
    there are fewer), then every further group within `tolerance` of that distance.
    `metric`, `slack` and `threads` are as in `opposite_arm_knn`.

    With `eligible`, only the donors that a query may have count, so its list may be short or
    empty. Identical then means alike in coordinates, stratum and caliper values.
    """
    options = (
        _count("k", k),
        str(metric),
        _margin("tolerance", tolerance),
        _margin("slack", slack),
        None if threads is None else _count("threads", threads),
    )
    if eligible is not None:
        rules = _rules(queries, donors, eligible)
        (q, q_strata, q_values), (d, d_strata, d_values), widths = rules
        checked = Eligibility(q_strata, d_strata, q_values, d_values, np.array(widths))
        require_affordable(q, d, checked)
        return Neighbors(*_core.search_eligible(rules, *options))
    q, d = _floats("queries", queries, ndim=2), _floats("donors", donors, ndim=2)
    require_affordable(q, d, None)
    return Neighbors(*_core.search(q, d, *options))


def _rules(queries: ArrayLike, donors: ArrayLike, eligible: Eligibility | None) -> tuple:
    """Each side's coordinates, strata and caliper values, then the widths."""
    q, d = _floats("queries", queries, ndim=2), _floats("donors", donors, ndim=2)
    if eligible is None:
        return *((z, np.zeros(len(z), np.int64), np.empty((len(z), 0))) for z in (q, d)), []
    return (
        (q, _strata(eligible.query_strata), _floats("query_values", eligible.query_values, ndim=2)),
        (d, _strata(eligible.donor_strata), _floats("donor_values", eligible.donor_values, ndim=2)),
        _floats("widths", eligible.widths, ndim=1).tolist(),
    )


def _strata(values: ArrayLike) -> NDArray[np.int64]:
    strata = _numbers("strata", values, ndim=1)
    if strata.dtype.kind == "f":
        raise InputError(f"`strata` holds {strata.dtype} values. Give whole numbers.")
    return np.require(strata, np.int64, ["C_CONTIGUOUS", "ALIGNED"])


def _numbers(name: str, values: ArrayLike, ndim: int) -> np.ndarray:
    if np.ma.is_masked(values):
        raise InputError(f"`{name}` has masked values. Drop or fill them.")
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"`{name}` holds {array.dtype} values. Give real numbers.")
    if array.ndim != ndim:
        wanted = "rows × columns" if ndim == 2 else "one-dimensional"
        raise InputError(f"`{name}` has the shape {array.shape}. It must be {wanted}.")
    return array


def _floats(name: str, values: ArrayLike, ndim: int) -> Floats:
    return np.require(_numbers(name, values, ndim), np.float64, ["C_CONTIGUOUS", "ALIGNED"])


def _arm(values: ArrayLike) -> Bools:
    arm = _numbers("arm", values, ndim=1)
    treated = arm != 0
    stray = treated & (arm != 1)
    if stray.any():
        raise InputError(f"`arm` holds {arm[stray][0]}. Use only 0 and 1, or booleans.")
    return treated


def _count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"`{name}` is {value!r}. Use a whole number, 1 or more.")
    return min(int(value), sys.maxsize)


def _margin(name: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"`{name}` is {value!r}. Use a finite number, 0 or more.")
    return float(value)
