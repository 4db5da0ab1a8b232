"""The calls that users make."""

from collections.abc import Hashable, Mapping, Sequence
from inspect import signature
from typing import Any, cast

from cfmatch._arguments import known_arguments, require_known
from cfmatch.cohort import Cohort
from cfmatch.cohort.table import is_dask, snapshot
from cfmatch.distributed import DaskDesign, DaskResult
from cfmatch.errors import InputError, announce
from cfmatch.geometry import NAMED, Blind, Geometry
from cfmatch.learn import serial_blas
from cfmatch.options import Options
from cfmatch.results import Design, Representation, Result, cautions
from cfmatch.results.analysis import Analysis, learn
from cfmatch.results.matches import Matches, require_matchable
from cfmatch.results.settings import Settings


@known_arguments
def match(
    data: Any,
    *,
    treatment: Hashable,
    outcome: Hashable,
    covariates: Sequence[Hashable],
    treated: Any = None,
    categorical: Sequence[Hashable] = (),
    as_is: Sequence[Hashable] = (),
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
    replace: bool | None = None,
    method: str = "nearest",
    exact: Sequence[Hashable] = (),
    caliper: Mapping[Hashable, Any] | None = None,
    propensity_caliper: float | None = None,
    propensity_scale: str | None = None,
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
        data: A pandas, polars or Arrow table. It is never changed. A Dask table is analysed on
            the current client, and gives a `DaskResult`, which has part of a result's members.
        treatment: The column that holds the two arms.
        outcome: A numeric or 0/1 column.
        covariates: Columns measured before treatment, by name or as `Text`, `Image` or `Series`.
        treated: The treated arm's label, unless the treatment is 0/1 or boolean.
        categorical: Numeric covariates that are categories.
        as_is: Columns whose values are all real, though some look like codes, as 9999 does.
        id: A column of unique identifiers. Without it, ids are row positions.
        missing: `"drop"` leaves out rows without a treatment or an outcome. The effect is then
            that on those who are left.
        estimand: `"ATT"`, `"ATE"`, `"ATC"` or `"ATO"`.
        level: The coverage of every interval.
        estimator: `"aipw"`, `"corrected"` or `"matching"`. By default AIPW for a geometry
            that learns from outcomes, and corrected matching for the others.
        geometry: A name, an object from `cfmatch.geometry`, or a `Representation`.
        k: Neighbours per unit: a number, `"auto"`, or `"bound"` with `epsilon`.
        max_k: The most that `"auto"` and `"bound"` take, ties aside.
        epsilon: The largest error of the learned distance, if it is known.
        abstain: `"auto"`, the largest tolerated `rmse`, or `None` to answer for every unit.
        replace: Whether a donor may serve several units. By default it may, unless `"optimal"`.
        method: `"nearest"`, or `"optimal"` for the least total distance without replacement.
        exact: Columns on which every pair must agree.
        caliper: `{column: width}`: the largest difference in a pair, in the column's own units.
        propensity_caliper: The same for the propensity score, in its standard deviations.
        propensity_scale: Whether that score is a `"probability"` (the default) or a `"logit"`.
        sampling_weights: A column of weights; only their ratios matter.
        cluster: A column that groups dependent rows.
        outcome_model: A scikit-learn estimator, cloned and fitted per arm.
        propensity_model: An estimator, a column of known probabilities, or one probability. It
            also gives the score of the `"propensity"` geometry and of `propensity_caliper`.
        folds: Folds of the cross-fit.
        repeats: Cross-fits to average; by default more on small samples.
        seed: Fixes the folds and the learners.
        threads: The most threads to use. It never changes a number.
        progress: Whether to show a progress bar; by default on long, interactive work.

    Returns:
        The population effect, with each unit's neighbours and how far to trust them.

    Examples:
        >>> table = cfmatch.datasets.nuisance(seed=0, n=300, nuisance_dims=1).table()
        >>> roles = {"treatment": "treated", "outcome": "outcome", "covariates": ["x0", "x1", "x2"]}
        >>> low, high = cfmatch.match(table, **roles, estimand="ATE").conf_int
    """
    options = dict(locals())  # a debugger adds later names to the original
    with serial_blas():
        if is_dask(data) and outcome is not None:
            given = _with_defaults(**options)
            settings = given.settings()
            roles = given.roles(settings.geometry.columns, settings.reads_codes)
            return cast(Result, DaskResult._of(data, roles, settings))
        cohort, settings = prepare(**options)
        embedding = None
        if isinstance(settings.geometry, Blind) and not settings.rules.own_score:
            embedding = settings.geometry.embed_blind(cohort, settings.learning)
            require_matchable(cohort, settings, embedding)
        nuisances = learn(cohort, settings)
        embedding = embedding or settings.geometry.embed(cohort, nuisances)
        analysis = Analysis(cohort, settings, nuisances, embedding)
        if analysis.dropped.any():
            analysis.matches.announce_drops()
        return Result._of(analysis, data)


@known_arguments
def design(
    data: Any,
    *,
    treatment: Hashable,
    covariates: Sequence[Hashable],
    treated: Any = None,
    categorical: Sequence[Hashable] = (),
    as_is: Sequence[Hashable] = (),
    id: Hashable | None = None,
    missing: str = "error",
    estimand: str = "ATT",
    geometry: str | Geometry | Representation = "propensity",
    k: int | str = "auto",
    replace: bool | None = None,
    method: str = "nearest",
    exact: Sequence[Hashable] = (),
    caliper: Mapping[Hashable, Any] | None = None,
    propensity_caliper: float | None = None,
    propensity_scale: str | None = None,
    sampling_weights: Hashable | None = None,
    cluster: Hashable | None = None,
    propensity_model: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Design:
    """Match without any outcome, to check balance and freeze the matches before an analysis.

    The arguments are those of `match`. The geometry must be one that needs no outcome, or a
    `Representation`; `k="auto"` is then 1.

    Returns:
        The frozen matches, whose `analyze` estimates the effect on any outcome.

    Examples:
        >>> plan = cfmatch.design(table, treatment="treated", covariates=["x0", "x1"], k=2)
        >>> digest = plan.fingerprint
    """
    options = dict(locals())
    with serial_blas():
        given = _with_defaults(**options, outcome=None)
        settings = given.settings()
        if not isinstance(settings.geometry, Blind):
            blind = ", ".join(repr(n) for n, known in NAMED.items() if isinstance(known, Blind))
            raise InputError(
                f"The geometry {settings.geometry.name!r} learns from the outcome, which a design "
                f"never sees. Use cfmatch.match, or one of {blind}, or a Representation."
            )
        if settings.estimand.by_overlap:
            raise InputError("The ATO's weights come from fitted models. Use cfmatch.match for it.")
        if propensity_model is not None and not settings.rules.own_score:
            raise InputError(
                "A design reads propensity_model= only under geometry='propensity' or "
                "propensity_caliper=. For the weights of AIPW, give it to analyze()."
            )
        if is_dask(data):
            roles = given.roles(settings.geometry.columns)
            return cast(Design, DaskDesign._of(data, roles, settings))
        cohort = given.cohort(settings.geometry)
        embedding = settings.geometry.embed_blind(cohort, settings.learning)
        matches = Matches.find(cohort, settings, embedding, settings.estimand.target(cohort))
        matches.announce_drops()
        announce(found := cautions.of_matches(matches), stacklevel=3)
        return Design(matches, settings, embedding, snapshot(data), found)


def prepare(
    data: Any, *, coordinates: Sequence[Hashable] | None = None, **options: Any
) -> tuple[Cohort, Settings]:
    """Check `match`'s arguments, whose defaults apply, and read the table.

    `coordinates` names the columns to carry along, when they are not the geometry's own.
    """
    given = _with_defaults(data, **options)
    if given.outcome is None:
        raise InputError("outcome is None. Name the column that holds the outcome.")
    settings = given.settings()
    as_codes = settings.reads_codes and coordinates is None
    return given.cohort(settings.geometry, coordinates, as_codes), settings


def _with_defaults(data: Any, **options: Any) -> Options:
    require_known(match, options)
    bound = signature(match).bind(data, **options)
    bound.apply_defaults()
    return Options(**bound.arguments)
