"""Sorting and ranking long columns."""

import numpy as np
from numpy.typing import NDArray

from cfmatch._types import Bools, Floats, Ints

_GLANCE = slice(1000)  # enough rows to tell that a column has fractions


def rough_order(keys: NDArray[np.uint64]) -> tuple[Ints, Bools]:
    """The order of the keys' leading bits, and the places where those bits tie. Spoils `keys`.

    Positions ride in the trailing bits, because sorting is several times faster than `argsort`.
    """
    trailing = np.uint64(2 ** len(keys).bit_length() - 1)
    keys &= ~trailing
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    same = keys[1:] ^ keys[:-1] <= trailing
    tied = np.zeros(len(keys), dtype=bool)
    tied[1:] = same
    tied[:-1] |= same
    keys &= trailing
    return keys.view(np.int64), tied


def _sort_values(values: Floats) -> tuple[Ints, Floats]:
    """The positions of the values from least to greatest, and the values so. None may be NaN."""
    # The bits of floats that are not negative sort as the floats do; `abs` is for -0.0.
    above = values - values.min()
    order, tied = rough_order(np.abs(above, out=above).view(np.uint64))
    ascending = values[order]
    if (ascending[1:] < ascending[:-1]).any():
        places = np.flatnonzero(tied)
        mended = places[np.argsort(ascending[places])]
        order[places], ascending[places] = order[mended], ascending[mended]
    return order, ascending


def dense_ranks(values: np.ndarray) -> NDArray[np.uint32]:
    """0 for the smallest value, 1 for the next, and so on; missing comes last."""
    values = np.asarray(values, dtype=np.float64)
    if (missing := np.isnan(values)).any():
        ranks = np.zeros(len(values), dtype=np.uint32)
        if not missing.all():
            ranks[~missing] = dense_ranks(values[~missing])
            ranks[missing] = ranks.max() + 1
        return ranks
    if _are_whole(values[_GLANCE]) and np.ptp(values) < len(values) and _are_whole(values):
        codes = (values - values.min()).astype(np.intp)
        return (np.cumsum(np.bincount(codes) > 0) - 1).astype(np.uint32)[codes]
    order, ascending = _sort_values(values)
    steps = np.zeros(len(values), dtype=np.uint32)
    steps[1:] = ascending[1:] != ascending[:-1]
    ranks = np.empty_like(steps)
    ranks[order] = np.cumsum(steps, out=steps)
    return ranks


def _are_whole(values: Floats) -> bool:
    return bool((np.rint(values) == values).all())
