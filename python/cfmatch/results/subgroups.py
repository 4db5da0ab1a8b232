"""The effect within each level of a column."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.levels import factorize, is_blank, level_name, read_levels
from cfmatch.cohort.table import Table
from cfmatch.errors import InputError
from cfmatch.inference.aipw import many_strata
from cfmatch.inference.heterogeneity import Groups, MatchedGroups, mid_ranks, quantile_codes
from cfmatch.neighbors import Neighborhoods
from cfmatch.results.analysis import Analysis
from cfmatch.results.saving.used_columns import UsedColumns
from cfmatch.results.tables import cells

_MOST_NUMBERS = 10  # a numeric column with more values is cut into quartiles
_MOST_LEVELS = 60
_MISSING = "(missing)"


def by(analysis: Analysis, data: Any, column: Hashable, cohort: Cohort) -> pd.DataFrame:
    """`cohort` is the analysis's own, under the row positions of `data`."""
    level = analysis.settings.level
    codes, labels = _levels(cohort, _read(cohort, data, column))
    estimator, counted = analysis.settings.estimator, analysis.population.kept
    groups: Groups
    if estimator != "aipw" and _holds_every_set(analysis.found, codes):
        weights, confined = analysis.matching_weights, partial(analysis.scores, estimator)
        given = analysis.cohort, analysis.nuisances, analysis.target, weights
        groups, counted = MatchedGroups(*given, confined=confined), weights > 0
    else:
        groups, estimator = groups_of(analysis), "aipw"
    effects, p_difference = groups.compare(codes, len(labels))
    # A narrow display keeps the first and last columns.
    rows = [
        cells(estimate, level)
        | {"p_value": estimate.p_value}
        | sizes(cohort, (codes == code) & counted)
        | {"p_difference": p_difference, "estimator": estimator, "status": status}
        for code, (status, estimate) in enumerate(effects)
    ]
    return pd.DataFrame(rows, index=pd.Index(labels, name=column, tupleize_cols=False))


def _holds_every_set(found: Neighborhoods, codes: Ints) -> bool:
    """Return whether each unit's matches all share its level."""
    mean, square = (found.mean(codes.astype(float) ** power) for power in (1, 2))
    return bool(((square - 2 * codes * mean + codes**2)[found.matched] < 1e-9).all())


def groups_of(analysis: Analysis) -> Groups:
    """Return AIPW within groups, which serves where a unit's matches may lie outside its own."""
    estimand, aipw = analysis.settings.estimand, analysis.scores("aipw")
    cohort, nuisances, kept = analysis.cohort, analysis.nuisances, analysis.population
    # Strata too many to be covariates are balanced only by the weights that everyone has.
    fine = many_strata(kept.cohort) is not None
    if fine or analysis.calibrated or kept.nuisances.assignment is None:
        return Groups.of(cohort, nuisances, estimand, analysis.target, aipw)
    target, start = kept.start(estimand)
    return Groups(cohort, nuisances, target, aipw.weights, start, estimand.donor_arms)


def sizes(cohort: Cohort, inside: Bools) -> dict[str, Any]:
    controls, treated = np.bincount(cohort.arm[inside], minlength=2)
    return {"n_treated": treated, "n_control": controls}


def _read(cohort: Cohort, data: Any, column: Hashable) -> pd.Series:
    if not isinstance(column, Hashable):
        raise InputError(
            f"by takes one column's name, not a {type(column).__name__}. "
            "To cross columns, combine them into one before matching."
        )
    for role in ("treatment", "outcome", "id"):
        if column is not None and column == getattr(cohort.roles, role):
            raise InputError(
                f"Column {column!r} is the {role}, so it cannot define subgroups. "
                "Use a column that groups units and was measured before treatment."
            )
    if isinstance(data, UsedColumns):
        data = data.holding(cohort, column)
    return Table.read(data, [column]).columns[column].take(cohort.rows)


def _levels(cohort: Cohort, column: pd.Series) -> tuple[Ints, list[Any]]:
    """Each unit's position among the labels. Missing values come last."""
    known = ~is_blank(column)
    values = column[known].infer_objects()
    measured = values.dtype.kind in "iufmM" and column.name not in cohort.roles.categorical
    if measured and values.nunique() > _MOST_NUMBERS:
        found, labels = _quartiles(values, cohort.weights[known])
    else:
        found, labels = _categories(values)
    codes = np.full(len(column), len(labels))
    codes[known] = found
    return codes, labels if known.all() else [*labels, _MISSING]


def _quartiles(values: pd.Series, weights: Floats) -> tuple[Ints, list[Any]]:
    """Tied values stay together, so there may be fewer than four."""
    ranks = mid_ranks(pd.factorize(values, sort=True)[0].astype(float), weights)
    _, codes = np.unique(quantile_codes(ranks, 4), return_inverse=True)
    ends = [end for _, part in values.groupby(codes) for end in (part.min(), part.max())]
    shown = [str(end) for end in ends]
    if values.dtype.kind == "f":
        # The fewest digits that keep different ends apart.
        spellings = ([f"{end:.{digits}g}" for end in ends] for digits in range(6, 18))
        shown = next(words for words in spellings if len(set(words)) == len(set(ends)))
    pairs = zip(shown[::2], shown[1::2], strict=True)
    return codes, [low if low == high else f"{low} to {high}" for low, high in pairs]


def _categories(values: pd.Series) -> tuple[Ints, list[Any]]:
    levels = read_levels(values)
    if len(levels.names) > _MOST_LEVELS:
        raise InputError(
            f"Column {values.name!r} has {len(levels.names):,} levels, and by takes at most "
            f"{_MOST_LEVELS}. Merge them into broader groups before matching."
        )
    spelled = {level_name(value): value for value in sorted(factorize(values)[1], key=repr)}
    labels = [spelled[name] for name in levels.names]
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return levels.codes, labels
    order = np.argsort(values.cat.categories.get_indexer(labels))
    return np.argsort(order)[levels.codes], [labels[at] for at in order]
