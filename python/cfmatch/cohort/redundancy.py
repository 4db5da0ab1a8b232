"""Covariates that say nothing which others have not."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from cfmatch._types import Bools, Floats, Ints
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


def informative_columns(
    x: Floats, at: Ints, mean: Floats, codings: Sequence[Coding], last: Collection[Hashable]
) -> list[list[Bools]]:
    """Return which of each covariate's standardised columns to keep. A category is kept whole.

    The columns of `codings` lie `at` these places of `x`. The first choice does not depend on
    the order of `codings`, apart from those in `last`. The second keeps the earlier ones.
    """
    widths = [len(coding.names) for coding in codings]
    edges = np.cumsum(widths)[:-1]
    if len(at) >= len(x):
        # Here some columns are combinations of the others whatever they hold.
        choices = [_not_duplicates(x[:, at])] * 2
    else:
        wanted, levels = np.ones(len(at), dtype=bool), np.zeros(len(at))
        for coding, columns in zip(codings, np.split(np.arange(len(at)), edges), strict=True):
            # A category's indicators sum to 1. Skipping the commonest is the best conditioned.
            if isinstance(coding, LevelCoding) and len(columns) > 2:
                wanted[columns[np.argmax(mean[columns])]], levels[columns] = False, len(columns)
        correlation, tried = (x.T @ x / len(x))[np.ix_(at, at)], np.flatnonzero(wanted)
        choices = [_not_combinations(correlation, tried)] * 2
        if (spare := len(tried) - choices[0].sum()) > 0:
            # Finer categories go first. A total goes after its parts: it weighs most in their sum.
            sums = np.linalg.eigh(correlation[np.ix_(tried, tried)])[1][:, :spare]
            late = np.repeat([coding.name in last for coding in codings], widths)
            part = np.where(levels[tried] > 0, 0, (sums**2).sum(axis=1).round(6))
            order = tried[np.lexsort([part, -levels[tried], late[tried]])]
            choices[0] = _not_combinations(correlation, order)
    return [
        [
            np.full(len(own), own.any()) if isinstance(coding, LevelCoding) else own
            for coding, own in zip(codings, np.split(new, edges), strict=True)
        ]
        for new in choices
    ]


def _not_combinations(correlation: Floats, tried: Ints) -> Bools:
    """A Cholesky factorisation in the order `tried`, which passes over what is explained."""
    new = np.zeros(len(correlation), dtype=bool)
    correlation = correlation[np.ix_(tried, tried)]
    factor = np.zeros_like(correlation)
    for j, column in enumerate(tried):
        residual = correlation[j:, j] - factor[j:, :j] @ factor[j, :j]
        if residual[0] > _UNEXPLAINED:
            new[column] = True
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
