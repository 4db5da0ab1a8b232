"""Scoring a match against the truth, and ranking geometries."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any
from warnings import warn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cfmatch._checks import require_whole
from cfmatch._types import Floats
from cfmatch.api import prepare
from cfmatch.cohort import Cohort
from cfmatch.cohort.table import Table
from cfmatch.diagnostics.regret import Truth, match_quality, score_units, summarize
from cfmatch.errors import CfmatchWarning, InputError
from cfmatch.geometry import Geometry
from cfmatch.geometry.samples import only_rows
from cfmatch.inference.variance import infer
from cfmatch.learn import Nuisances, serial_blas
from cfmatch.neighbors.placebo import placebo_errors
from cfmatch.results import Result
from cfmatch.results.analysis import Analysis, learn
from cfmatch.results.settings import Settings, resolve_geometry

QUICK_GEOMETRIES = (
    "auto",
    "counterfactual",
    "hybrid",
    "stretch",
    "prognostic",
    "euclidean",
    "mahalanobis",
    "propensity",
)
_RULES = ("replace", "method", "exact", "caliper", "propensity_caliper", "propensity_scale")
_OF_ESTIMATES = ("level", "estimator", "abstain", "epsilon", "max_k")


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

    Returns:
        Each score, under its name.

    Examples:
        >>> sample = cfmatch.datasets.nuisance(seed=0, n=300, nuisance_dims=1)
        >>> scores = cfmatch.evaluate(fit, mu0=sample.mu0, mu1=sample.mu1)
    """
    if not isinstance(fit, Result):
        raise InputError(f"fit is a {type(fit).__name__}. Give the result of cfmatch.match.")
    analysis = fit._analysis
    cohort = analysis.cohort
    truth = _read_truth(cohort, mu0, mu1, y0, y1)
    cate = fit.units["cate"].to_numpy()[cohort.rows]
    return summarize(_score_units(analysis, truth), cohort, cate - truth.effect)


def compare_geometries(
    data: Any,
    *,
    treatment: Hashable,
    outcome: Hashable,
    covariates: Sequence[Hashable],
    geometries: Sequence[str | Geometry] = QUICK_GEOMETRIES,
    mu0: ArrayLike | None = None,
    mu1: ArrayLike | None = None,
    y0: ArrayLike | None = None,
    y1: ArrayLike | None = None,
    k: int = 5,
    **options: Any,
) -> pd.DataFrame:
    """Rank geometries, best first: by regret when the truth is given, else by placebo matching.

    The nuisances are fitted once, and no effect is estimated. `behind_best` is the gap to the
    first row, and `std_error` the standard error of that paired difference.

    Args:
        data: As in `match`, and so are `treatment`, `outcome`, `covariates` and `options`.
        geometries: Names, or objects from `cfmatch.geometry`.
        mu0: As in `evaluate`, or a column's name; so are `mu1`, `y0` and `y1`.
        k: Neighbours per unit, the same for every geometry.

    Returns:
        A table with one row for each geometry.

    Examples:
        >>> roles = {"treatment": "treated", "outcome": "outcome", "covariates": ["x0", "x1", "x2"]}
        >>> ranking = cfmatch.compare_geometries(table, **roles, geometries=["auto", "pca"])
    """
    if "geometry" in options:
        raise InputError("Name the geometries to compare in a list: geometries=[...].")
    require_whole("k", k, 1)
    if ruled := [name for name in _RULES if name in options]:
        raise InputError(f"Geometries are compared without matching rules. Leave out {ruled[0]}=.")
    truthless = ("estimand",) * all(values is None for values in (mu0, mu1, y0, y1))
    if idle := [name for name in (*_OF_ESTIMATES, *truthless) if name in options]:
        raise InputError(f"No effect is estimated in this comparison. Leave out {idle[0]}=.")
    candidates = _by_label(geometries)
    columns = list(dict.fromkeys(name for each in candidates.values() for name in each.columns))
    for geometry in candidates.values():
        geometry.check_ready()
    # If any geometry needs outcome models, a sample too small for them must be refused.
    neediest = max(candidates.values(), key=lambda each: each.uses_outcomes)
    options |= {"treatment": treatment, "outcome": outcome, "covariates": covariates, "k": k}
    with serial_blas():
        cohort, settings = prepare(data, coordinates=columns, geometry=neediest, **options)
        given = [_look_up(data, values) for values in (mu0, mu1, y0, y1)]
        truth = None if all(values is None for values in given) else _read_truth(cohort, *given)
        nuisances = learn(cohort, settings)
        losses, rows = {}, {}
        for label, geometry in candidates.items():
            try:
                analysis = _embed(
                    cohort, replace(settings, geometry=geometry), nuisances, columns, data
                )
            except InputError as error:
                if geometries is not QUICK_GEOMETRIES:
                    raise
                warn(f"{label!r} is left out of the table. {error}", CfmatchWarning, stacklevel=2)
                continue
            losses[label], rows[label] = _judge(analysis, k, truth)
        return _rank(cohort, pd.DataFrame.from_dict(rows, orient="index"), losses)


def _by_label(geometries: Sequence[str | Geometry]) -> dict[str, Geometry]:
    """Geometries under their names, or under their settings where a name is shared."""
    if not isinstance(geometries, list | tuple) or not geometries:
        raise InputError(f"geometries is {geometries!r}. Give a list of names or objects.")
    resolved = [resolve_geometry(geometry) for geometry in geometries]
    names = [geometry.name for geometry in resolved]
    return {each.name if names.count(each.name) == 1 else repr(each): each for each in resolved}


def _embed(
    cohort: Cohort, settings: Settings, nuisances: Nuisances, columns: list[Hashable], data: Any
) -> Analysis:
    """The cohort carries every geometry's columns; each must see only its own."""
    own = cohort.coordinates[:, [columns.index(name) for name in settings.geometry.columns]]
    if (points := settings.geometry.read(data)) is not None:
        own = points[cohort.rows]
    cohort = replace(cohort, coordinates=own)
    nuisances = replace(nuisances, own=replace(nuisances.own, coordinates=own))
    return Analysis(cohort, settings, nuisances, settings.geometry.embed(cohort, nuisances))


def _placebo(analysis: Analysis, k: int) -> Floats:
    """Each unit's placebo error, in coordinates that its own outcome did not shape."""
    cohort, nuisances, embedding = analysis.cohort, analysis.nuisances, analysis.embedding
    geometry, threads = analysis.settings.geometry, analysis.settings.rules.threads
    errors = np.full(len(cohort.y), np.nan)
    if geometry.uses_outcomes and embedding.place is None:
        return errors  # coordinates that cannot place a new row hold the unit's own outcome
    if not geometry.in_sample:
        return placebo_errors(embedding.points, cohort, k, threads)
    for fold in np.unique(folds := nuisances.dealings[0]):
        place = geometry.embed(*only_rows(folds != fold, cohort, nuisances, nuisances.own.mu)).place
        assert place is not None
        points = replace(embedding.points, z=place(nuisances.own))
        errors[folds == fold] = placebo_errors(points, cohort, k, threads)[folds == fold]
    return errors


def _judge(analysis: Analysis, k: int, truth: Truth | None) -> tuple[pd.Series, dict[str, float]]:
    """Each unit's loss, and the geometry's row of the table, which starts with their mean."""
    cohort, errors = analysis.cohort, _placebo(analysis, k)
    placebo = {"placebo_mse": float(np.average(errors, weights=cohort.weights))}
    if truth is None:
        return pd.Series(errors), placebo
    units = _score_units(analysis, truth)
    return units["cnr"], match_quality(units, cohort).dropna().to_dict() | placebo


def _rank(cohort: Cohort, table: pd.DataFrame, losses: dict[str, pd.Series]) -> pd.DataFrame:
    score = table.columns[0]
    table = table.sort_values(score, kind="stable").rename_axis("geometry")
    best = losses[table.index[0]]
    errors = [_std_error(cohort, losses[label] - best) for label in table.index]
    table.insert(0, "rank", table[score].rank(method="min").astype("Int64"))
    table.insert(2, "behind_best", table[score] - table[score].min())
    table.insert(3, "std_error", errors)
    return table


def _std_error(cohort: Cohort, differences: pd.Series) -> float:
    """Of the weighted mean over the units that have a difference."""
    values = differences.reindex(range(len(cohort.arm))).to_numpy()
    known = ~np.isnan(values)
    if not known.any():
        return np.nan
    shares = known * cohort.weights / cohort.weights[known].sum()
    values = np.where(known, values, 0.0)
    mean = float(shares @ values)
    return infer(cohort, mean, shares * (values - mean), cohort.weights).std_error


def _score_units(analysis: Analysis, truth: Truth) -> pd.DataFrame:
    rules, found = analysis.settings.rules, analysis.found
    if not found.matched.any():
        raise InputError("No unit has neighbours, so there is nothing to score.")
    k = rules.max_k if isinstance(rules.k, str) else rules.k
    return score_units(analysis.cohort, analysis.embedding.points, found, k, truth, rules.threads)


def _look_up(data: Any, values: Any) -> Any:
    """The column that `values` names, or else `values`."""
    if not isinstance(values, str | int):
        return values
    return Table.read(data, [values]).columns[values].to_numpy()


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
