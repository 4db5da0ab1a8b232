"""Filling the gaps in surrogates."""

import numpy as np

from cfmatch._types import Floats
from cfmatch.learn.linear import FREE, ridge, with_constant

_ROUNDS = 3


def fill_gaps(s: Floats, predictors: Floats) -> tuple[Floats, Floats]:
    """Predict each missing value from `predictors` and the other surrogates of these same rows.

    Also returns, per surrogate, the variance that this adds to its mean.
    """
    missing, added = np.isnan(s), np.zeros(s.shape[1])
    if not missing.any():
        return s, added
    s = np.where(missing, np.nanmean(s, axis=0), s)
    for column in np.tile(np.flatnonzero(missing.any(axis=0)), _ROUNDS):
        design = with_constant(np.hstack([np.delete(s, column, axis=1), predictors]))
        gaps, blocks = missing[:, column], np.r_[FREE, np.zeros(design.shape[1] - 1, dtype=int)]
        seen = np.flatnonzero(~gaps)[:20_000]
        fit = ridge(design[seen], s[seen, column], np.ones(len(seen)), blocks)
        s[gaps, column] = design[gaps] @ fit.coefficients
        # The filled rows show no noise, and share the error of the line that filled them.
        count, observed = gaps.sum(), (~gaps).sum()
        added[column] = fit.noise * (2 * count + count**2 / observed) / len(s) ** 2
    return s, added
