"""Covariates that say nothing which earlier ones have not."""

from collections.abc import Sequence

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.cohort.coding import Coding, LevelCoding
from cfmatch.errors import InputError

# A share of variance: above float32 rounding, below any real measurement.
_UNEXPLAINED = 1e-12


def refuse_wild_values(x: Floats, names: Sequence[str], ranges: Floats | None = None) -> None:
    """Beside a value this far out, the rest of a column would pass for rounding error."""
    if ranges is None:
        ranges = np.fmax.reduce(x) - np.fmin.reduce(x)
    for name, sample, whole in zip(names, x[:1000].T, ranges, strict=True):
        values = np.unique(sample[~np.isnan(sample)])
        if len(values) >= 20 and whole > 1e5 * np.ptp(np.quantile(values, [0.1, 0.9])):
            raise InputError(
                f"Column {name!r} has a value over 100,000 times further out than its usual range. "
                "If that is a code such as 9999999, make it missing; if it is real, take logs."
            )


def informative_columns(x: Floats, mean: Floats, codings: Sequence[Coding]) -> list[Bools]:
    """For each covariate, which of its standardised columns to keep. A category is kept whole."""
    edges = np.cumsum([len(coding.names) for coding in codings])[:-1]
    if x.shape[1] >= len(x):
        # Here some columns are combinations of the others whatever they hold.
        new = _not_duplicates(x)
    else:
        tried = np.ones(x.shape[1], dtype=bool)
        for coding, columns in zip(codings, np.split(np.arange(len(tried)), edges), strict=True):
            # A category's indicators sum to 1. Skipping the commonest is the best conditioned.
            if isinstance(coding, LevelCoding) and len(columns) > 2:
                tried[columns[np.argmax(mean[columns])]] = False
        new = _not_combinations(x.T @ x / len(x), tried)
    return [
        np.full(len(own), own.any()) if isinstance(coding, LevelCoding) else own
        for coding, own in zip(codings, np.split(new, edges), strict=True)
    ]


def _not_combinations(correlation: Floats, tried: Bools) -> Bools:
    """A Cholesky factorisation that passes over the columns already explained."""
    new = np.zeros_like(tried)
    factor = np.zeros_like(correlation)
    for j in np.flatnonzero(tried):
        residual = correlation[j:, j] - factor[j:, :j] @ factor[j, :j]
        if residual[0] > _UNEXPLAINED:
            new[j] = True
            factor[j:, j] = residual / np.sqrt(residual[0])
    return new


def _not_duplicates(x: Floats) -> Bools:
    # Duplicates cast the same shadow on any direction, which spares comparing every pair.
    direction = np.random.default_rng(0).normal(size=len(x))
    shadow = np.abs(direction @ x) / (np.linalg.norm(direction) * np.sqrt(len(x)))
    new = np.ones(x.shape[1], dtype=bool)
    for j in range(1, len(new)):
        near = np.flatnonzero(new[:j] & (np.abs(shadow[:j] - shadow[j]) < 2 * _UNEXPLAINED**0.5))
        new[j] = (1 - (x[:, j] @ x[:, near] / len(x)) ** 2 > _UNEXPLAINED).all()
    return new
