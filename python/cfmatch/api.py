"""The calls that users make."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from inspect import signature
from types import SimpleNamespace
from typing import Any

import pandas as pd

from cfmatch.cohort import Cohort, Roles
from cfmatch.diagnostics.overlap import require_overlap
from cfmatch.errors import InputError
from cfmatch.geometry import Geometry
from cfmatch.inference.variance import effect
from cfmatch.learn import Learning, Workers, serial_blas
from cfmatch.neighbors import Rules
from cfmatch.results import Representation, Result
from cfmatch.results.analysis import Analysis, learn
from cfmatch.results.settings import Settings, resolve_geometry


def match(
    data: Any,
    *,
    treatment: Hashable,
    outcome: Hashable,
    covariates: Sequence[Hashable],
    treated: Any = None,
    categorical: Sequence[Hashable] = (),
    id: Hashable | None = None,
    missing: str = "error",
    estimand: str = "ATT",
    level: float = 0.95,
    estimator: str | None = None,
    geometry: str | Geometry | Representation = "auto",
    k: int | str = "auto",
    max_k: int = 30,
    epsilon: float | None = None,
    abstain: float | str | None = "auto",
    sampling_weights: Hashable | None = None,
    cluster: Hashable | None = None,
    outcome_model: Any = None,
    propensity_model: Any = None,
    folds: int = 5,
    repeats: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Estimate a treatment's effect, and find each unit's stand-ins in the other arm.

    Args:
        data: A pandas, polars or Arrow table. It is never changed.
        treatment: The column that holds the two arms.
        outcome: A numeric or 0/1 column.
        covariates: Columns measured before treatment.
        treated: The treated arm's label, unless the treatment is 0/1 or boolean.
        categorical: Numeric covariates that are categories.
        id: A column of unique identifiers. Without it, ids are row positions.
        missing: `"drop"` leaves out rows without a treatment or an outcome.
        estimand: `"ATT"`, `"ATE"`, `"ATC"` or `"ATO"`.
        level: The coverage of every interval.
        estimator: `"aipw"`, `"corrected"` or `"matching"`. By default AIPW for a geometry
            that learns from outcomes, and corrected matching for the others.
        geometry: A name, an object from `cfmatch.geometry`, or a `Representation`.
        k: Neighbours per unit: a number, `"auto"`, or `"bound"` with `epsilon`.
        max_k: The most that `"auto"` and `"bound"` take, ties aside.
        epsilon: The largest error of the learned distance, if it is known.
        abstain: `"auto"`, the largest tolerated `rmse`, or `None` to answer for every unit.
        sampling_weights: A column of weights; only their ratios matter.
        cluster: A column that groups dependent rows.
        outcome_model: A scikit-learn estimator, cloned and fitted per arm.
        propensity_model: An estimator, a column of known probabilities, or one probability.
        folds: Folds of the cross-fit.
        repeats: Cross-fits to average; by default more on small samples.
        seed: Fixes the folds and the learners.
        threads: The most threads to use. It never changes a number.
        progress: Whether to show a progress bar; by default on long, interactive work.
    """
    options = locals()
    with serial_blas():
        cohort, settings = prepare(**options)
        nuisances = learn(cohort, settings)
        require_overlap(cohort, nuisances.own.propensity, estimand)
        analysis = Analysis(cohort, settings, nuisances, settings.geometry.embed(cohort, nuisances))
        table = data.copy(deep=False) if isinstance(data, pd.DataFrame) else copy(data)
        return Result(analysis, effect(cohort, analysis.headline), table)


def prepare(
    data: Any, *, coordinates: Sequence[Hashable] | None = None, **options: Any
) -> tuple[Cohort, Settings]:
    """Check `match`'s arguments, whose defaults apply, and read the table.

    `coordinates` names the columns to carry along, when they are not the geometry's own.
    """
    bound = signature(match).bind(data, **options)
    bound.apply_defaults()
    given = SimpleNamespace(**bound.arguments)
    if given.outcome is None:
        raise InputError("outcome is None. Name the column that holds the outcome.")
    geometry = resolve_geometry(given.geometry)
    usual_estimator = "aipw" if geometry.uses_outcomes else "corrected"
    k = 1 if given.k == "auto" and not geometry.uses_outcomes else given.k
    settings = Settings(
        given.estimand,
        given.level,
        usual_estimator if given.estimator is None else given.estimator,
        geometry,
        given.abstain,
        Rules(k, given.max_k, given.epsilon, given.threads),
        Learning(
            given.outcome_model,
            given.propensity_model,
            given.folds,
            given.repeats,
            given.seed,
            Workers(given.threads, given.progress),
        ),
    )
    geometry.check_ready()
    roles = Roles(
        given.treatment,
        given.outcome,
        given.covariates,
        given.treated,
        given.categorical,
        given.id,
        given.missing,
        given.sampling_weights,
        given.cluster,
        given.propensity_model if isinstance(given.propensity_model, str) else None,
        geometry.columns if coordinates is None else coordinates,
    )
    cohort = Cohort.from_table(data, roles)
    if coordinates is None and (points := geometry.read(data)) is not None:
        cohort = replace(cohort, coordinates=points[cohort.rows])
    return cohort, settings
