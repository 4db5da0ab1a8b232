"""Matching among three or more arms."""

from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

from cfmatch._arguments import known_arguments
from cfmatch.cohort import Roles
from cfmatch.cohort.arms import Arms
from cfmatch.cohort.estimand import ATC
from cfmatch.diagnostics.arms import require_common_support
from cfmatch.errors import InputError, announce
from cfmatch.geometry import Auto, Embedding
from cfmatch.geometry.arms import join_arms
from cfmatch.inference.arms import ArmScores
from cfmatch.learn import Learning, Workers, serial_blas
from cfmatch.learn.arms import fit_arms
from cfmatch.learn.estimators import require_weights_reach
from cfmatch.neighbors import Points, Rules
from cfmatch.results import cautions
from cfmatch.results.analysis import Analysis
from cfmatch.results.arms_result import ArmsResult
from cfmatch.results.settings import Settings, require_max_k_acts


@known_arguments
def match_arms(
    data: Any,
    *,
    treatment: Hashable,
    control: Any,
    outcome: Hashable,
    covariates: Sequence[Hashable],
    categorical: Sequence[Hashable] = (),
    as_is: Sequence[Hashable] = (),
    id: Hashable | None = None,
    missing: str = "error",
    level: float = 0.95,
    k: int | str = "auto",
    max_k: int = 30,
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
) -> ArmsResult:
    """Compare every pair of arms among everyone, and find each unit's stand-ins in every arm.

    The arguments that are not listed here are those of `match`.

    Args:
        treatment: The column that holds the arms, of which there may be 2 to 20.
        control: The label of the arm that is listed first, and subtracted from the others.
        k: Neighbours per unit and arm: a number, or `"auto"`.
        propensity_model: An estimator, fitted for each arm against the rest; or a dict that gives
            each arm's known probability, or the name of a column of them.

    Returns:
        Every contrast and every arm's mean, with each unit's neighbours in each other arm.

    Examples:
        >>> roles = {"treatment": "dose", "outcome": "outcome", "covariates": ["x0", "x1"]}
        >>> contrasts = cfmatch.match_arms(table, **roles, control=0, folds=3).contrasts
    """
    if outcome is None:
        raise InputError("outcome is None. Name the column that holds the outcome.")
    if isinstance(k, str) and k != "auto":
        raise InputError(f"k is {k!r}. Use 'auto' or a whole number.")
    if isinstance(propensity_model, str | Real):
        raise InputError(
            f"propensity_model is {propensity_model!r}, but each arm has its own probability. "
            "Give a number or a column for each: {'placebo': 0.5, 'low': 0.25, 'high': 0.25}."
        )
    known = dict(propensity_model) if isinstance(propensity_model, Mapping) else None
    workers = Workers(threads, progress)
    learning = Learning(outcome_model, known or propensity_model, folds, repeats, seed, workers)
    # In an arm's cohort, those who need stand-ins from it are the controls.
    settings = Settings(
        ATC, level, "aipw", Auto(), abstain, Rules(k, max_k, None, threads), learning
    )
    roles = Roles(
        treatment,
        outcome,
        covariates,
        None,
        categorical,
        id,
        missing,
        sampling_weights,
        cluster,
        as_codes=settings.reads_codes,
        as_is=as_is,
    )
    require_max_k_acts(k, max_k)
    if sampling_weights is not None:
        require_weights_reach(outcome_model=outcome_model, propensity_model=propensity_model)
    roles.refuse_media("in match_arms")
    with serial_blas():
        arms = Arms.from_table(data, roles, control, known, learning.smallest_arm)
        nuisances = fit_arms(arms, learning)
        require_common_support(arms, [each.own.propensity for each in nuisances])
        fitted = list(zip(arms.cohorts, nuisances, strict=True))
        parts = [settings.geometry.embed(*each) for each in fitted]
        points = Points(join_arms([part.points.z for part in parts]))
        analyses = tuple(
            Analysis(cohort, settings, own, Embedding(points, part.place))
            for (cohort, own), part in zip(fitted, parts, strict=True)
        )
        scores = ArmScores.of(arms, nuisances)
        announce(found := cautions.of_arms(scores, nuisances), stacklevel=3)
        return ArmsResult(scores, analyses, found)
