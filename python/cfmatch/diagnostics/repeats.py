"""Rows that were copied, as in stacked imputations or a merge that matched twice."""

import numpy as np

from cfmatch._types import Bools, Floats, Ints

_FEWEST_GROUPS = 20
_FEWEST_MULTIPLES = 12  # runs; by chance all are even once in 4,096 tables
_LEAST_SHARE = 0.1  # of the rows
_EXCESS = 8


def _runs(changes: Bools) -> Ints:
    """Return how many runs there are of each length, given where each next row differs."""
    lengths = np.diff(np.flatnonzero(np.r_[True, changes, True]))
    return np.bincount(lengths, minlength=lengths.max() + 3)


def _usual_copies(runs: Ints) -> int:
    """Return a length of run that is too common for chance, or 0.

    Under independent draws, the count of each length lies near or below the geometric mean of its
    neighbours' counts, however coarse the values are.
    """
    if (shared := int(np.gcd.reduce(np.flatnonzero(runs)))) > 1 and runs.sum() >= _FEWEST_MULTIPLES:
        return shared
    rows = runs * np.arange(len(runs))
    copies = 2 + int(rows[2:].argmax())
    if runs[copies] < _FEWEST_GROUPS or rows[copies] < _LEAST_SHARE * rows.sum():
        return 0
    return copies * bool(
        runs[copies] ** 2 > _EXCESS * np.prod(runs[[copies - 1, copies + 1]] + 2.0)
    )


def repeated_rows(new_covariates: Bools, arm: Bools | Ints, y: Floats) -> list[str]:
    """Return a caution if rows repeat. Rows are sorted, and `new_covariates` marks each change."""
    cells = new_covariates | (arm[1:] != arm[:-1])
    whole, planned = _runs(cells | (y[1:] != y[:-1])), _runs(cells)
    copies = _usual_copies(whole)
    # A planned experiment repeats its covariates too, but not its outcomes with them.
    if copies and whole[copies::copies].sum() < 0.9 * planned[copies::copies].sum():
        copies = 0
    # Imputed covariates differ among the copies, and then only the outcome shows them.
    # Percentiles repeat by construction, and are told by their even steps.
    steps = np.diff(np.sort(y))
    if not copies and steps.max() > 2.5 * steps.min(where=steps > 0, initial=np.inf):
        copies = _usual_copies(_runs(steps != 0))
    caution = (
        f"Many rows repeat {copies} times, as in stacked imputations or after a merge that matched "
        "more than once. The interval takes the copies as independent, so it is too narrow. "
        "Analyse one row for each unit, and one imputation at a time."
    )
    return [caution] if copies else []
