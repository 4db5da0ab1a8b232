"""Sums over ragged neighbour lists, and the choice of their length."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from cfmatch import _core
from cfmatch._types import Bools, Floats, Ints
from cfmatch.errors import InputError


def as_floats(values: ArrayLike) -> Floats:
    return np.ascontiguousarray(values, dtype=np.float64)


@dataclass(frozen=True)
class Stretches:
    """Query i's neighbours are the groups of tied donors `groups[start[i]:stop[i]]`."""

    start: Ints
    stop: Ints
    groups: Ints
    distances: Floats
    threads: int | None = None

    def gather(self, values: Floats, *, times_distance: bool = False) -> Floats:
        """For each query, the sum of its groups' values."""
        return _core.gather(self, as_floats(values), times_distance)

    def scatter(self, values: Floats, group_count: int) -> Floats:
        """For each group, the sum of the values of the queries that use it."""
        return _core.scatter(self, as_floats(values), group_count)

    def shorten(
        self, donors: Floats, queries: Floats, *, slope: float, offset: float, tolerance: float
    ) -> tuple["Stretches", Floats]:
        """Cut each list, never inside a tie, where the estimated squared error is least.

        A row of `donors` is a group's total weight, total squared weight and mean prediction.
        A row of `queries` is the prediction to reach, the noise variance, and the query's own
        weight if it is among its donors. The error, also returned, is
        gap² + (slope · mean distance + offset)² + noise / effective k.
        """
        stop, error = _core.shorten(
            self, as_floats(donors), as_floats(queries), slope, offset, tolerance
        )
        return replace(self, stop=stop), error


def adaptive_k(
    distances: ArrayLike,
    noise_variance: ArrayLike,
    epsilon: float = 0.0,
    weight: float = 1.0,
    max_rmse: float = np.inf,
) -> tuple[Ints, Floats, Bools]:
    """Each unit's k by Eq. 15: the least ((mean distance + 2ε) / weight)² + σ² / k.

    `distances` is n × k, nearest first. Returns k, the root of that bound, and whether it
    exceeds `max_rmse`, so that the unit should abstain.
    """
    table, noise = as_floats(distances), np.asarray(noise_variance, dtype=float)
    if table.ndim != 2 or table.shape[1] == 0 or noise.shape not in ((), table.shape[:1]):
        raise InputError("distances must be n × k, and noise_variance one number or n numbers.")
    if not (np.isfinite(table).all() and (np.diff(table, prepend=0.0) >= 0).all()):
        raise InputError("distances must be finite, non-negative and sorted, nearest first.")
    if not ((np.isfinite(noise) & (noise >= 0)).all() and epsilon >= 0 and weight > 0):
        raise InputError("noise_variance and epsilon must be at least 0, and weight above 0.")
    if not (np.isfinite(epsilon) and max_rmse >= 0):
        raise InputError("epsilon must be finite, and max_rmse at least 0.")
    rows, width = table.shape
    start = np.arange(rows, dtype=np.int64) * width
    lists = Stretches(start, start + width, np.zeros(table.size, np.uint32), table.ravel())
    queries = np.zeros((rows, 3))
    queries[:, 1] = noise
    chosen, error = lists.shorten(
        np.array([[1.0, 1.0, 0.0]]),
        queries,
        slope=1 / weight,
        offset=2 * epsilon / weight,
        tolerance=-1.0,
    )
    return chosen.stop - start, np.sqrt(error), np.sqrt(error) > max_rmse
