"""The Kolmogorov-Smirnov distance between two weighted samples."""

from collections.abc import Sequence

import numpy as np

from cfmatch._types import Floats, Ints, totals

_ROWS_A_BIN = 32
_MOST_BINS = 2**14  # their totals stay in cache


def ks_distances(values: Floats, shares: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The widest gap between the distribution functions of two samples laid end to end.

    One for each weighting of them. Exact, yet only the bins that could hold it are sorted.
    """
    count = min(len(values) // _ROWS_A_BIN + 1, _MOST_BINS)
    bins = _bin(values, count)
    distances = np.empty(len(shares))
    for i, (first, second) in enumerate(shares):
        split = len(first)
        falls, rises = totals(bins[:split], first, count), totals(bins[split:], second, count)
        ends = np.cumsum(rises - falls)
        widest = np.abs(ends).max()
        # Within a bin the gap is furthest out if one sample's values all precede the other's.
        open_bins = np.maximum(ends + falls, rises - ends) > widest
        rows = np.flatnonzero(open_bins[bins])
        cut = np.searchsorted(rows, split)
        steps = np.r_[-first[rows[:cut]], second[rows[cut:] - split]]
        order = np.argsort(values[rows])
        rows = rows[order]
        gaps = np.cumsum(steps[order]) + np.cumsum((rises - falls) * ~open_bins)[bins[rows]]
        run_ends = np.diff(values[rows], append=np.inf) > 0
        distances[i] = np.abs(gaps[run_ends]).max(initial=widest)
    return distances


def _bin(values: Floats, count: int) -> Ints:
    """Bins of equal width over the bulk of the values. The tails fall in the outer two."""
    sample = np.sort(values[:: len(values) // 2000 + 1])
    low, high = sample[len(sample) // 200], sample[-1 - len(sample) // 200]
    scaled = np.clip(values, low, high)
    scaled -= low
    scaled *= (count - 1) / max(high - low, 1e-300)
    return scaled.astype(np.intp)
