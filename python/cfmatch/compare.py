"""Scoring a match against the truth, and ranking geometries."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.regret import Truth, score_units, summarize
from cfmatch.errors import InputError
from cfmatch.results import Result
from cfmatch.results.analysis import Analysis


def evaluate(
    fit: Result,
    *,
    mu0: ArrayLike,
    mu1: ArrayLike,
    y0: ArrayLike | None = None,
    y1: ArrayLike | None = None,
) -> pd.Series:
    """Score a match against the truth: regret, errors and the terms of Theorem 1.

    Every unit that has neighbours is scored, abstained or not. `epsilon` is the largest error
    of the learned distance on the pairs that the proof uses, not on all pairs.

    Args:
        fit: What `match` returned.
        mu0: Each input row's true mean outcome without treatment, in input order.
        mu1: The same with treatment.
        y0: Each row's realised outcome without treatment. The `_realized` scores need it.
        y1: The same with treatment.
    """
    if not isinstance(fit, Result):
        raise InputError(f"fit is a {type(fit).__name__}. Give the result of cfmatch.match.")
    analysis = fit._analysis
    cohort = analysis.cohort
    truth = _read_truth(cohort, mu0, mu1, y0, y1)
    return _against_truth(analysis, truth, fit.units["cate"].to_numpy()[cohort.rows])


def _against_truth(analysis: Analysis, truth: Truth, cate: Floats) -> pd.Series:
    cohort, rules, found = analysis.cohort, analysis.settings.rules, analysis.found
    if not found.matched.any():
        raise InputError("No unit has neighbours, so there is nothing to score.")
    k = rules.max_k if isinstance(rules.k, str) else rules.k
    units = score_units(cohort, analysis.embedding.points, found, k, truth, rules.threads)
    return summarize(units, cohort, cate - (truth.mu[:, 1] - truth.mu[:, 0]))


def _read_truth(cohort: Cohort, mu0: Any, mu1: Any, y0: Any, y1: Any) -> Truth:
    def both(**arms: Any) -> Floats:
        for name, values in arms.items():
            if values is None:
                raise InputError(f"{name} is missing. Give both {' and '.join(arms)}.")
        return np.column_stack([_read_column(cohort, *arm) for arm in arms.items()])

    return Truth(both(mu0=mu0, mu1=mu1), None if y0 is None and y1 is None else both(y0=y0, y1=y1))


def _read_column(cohort: Cohort, name: str, values: Any) -> Floats:
    if isinstance(values, str):
        raise InputError(f"{name} is {values!r}. Give the column itself: data[{values!r}].")
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if numbers.shape != (cohort.n_input,):
        raise InputError(
            f"{name} has the shape {numbers.shape}. "
            f"Give one number for each of the table's {cohort.n_input:,} rows."
        )
    labels = values.index if isinstance(values, pd.Series) else cohort.index
    if not labels.equals(cohort.index) and labels.isin(cohort.index).all():
        raise InputError(
            f"{name} has the table's index in another order. Use {name}.loc[data.index], "
            f"or {name}.to_numpy() if its values already follow the table's rows."
        )
    if (bad := cohort.rows[~np.isfinite(numbers[cohort.rows])]).size:
        raise InputError(
            f"{name} is missing or infinite in {len(bad):,} of the rows used, first at "
            f"position {bad.min()}. Give the truth for every one."
        )
    return numbers[cohort.rows]
