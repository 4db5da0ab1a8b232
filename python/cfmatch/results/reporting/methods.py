"""The methods paragraph. Of a user's object it names the class alone: a repr could hold data."""

import dataclasses
import platform
from collections.abc import Hashable, Iterable, Iterator
from importlib.metadata import version
from numbers import Real

from cfmatch._version import VERSION
from cfmatch.cohort import Cohort
from cfmatch.geometry import Geometry
from cfmatch.report.matching import MatchingSummary
from cfmatch.report.text import percent
from cfmatch.results.analysis import Analysis
from cfmatch.results.settings import Settings
from cfmatch.store import NotStored

_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "lightgbm")
_MOST_NAMES = 30


def names(columns: Iterable[Hashable]) -> str:
    every = [str(column) for column in columns]
    rest = len(every) - _MOST_NAMES
    return ", ".join(every[:_MOST_NAMES]) + f" and {rest:,} more" * (rest > 0)


def kind_of(model: object) -> str:
    return NotStored.of(model).name  # a loaded result keeps the name alone


def provenance(seed: int) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    python = platform.python_version()
    return f"Seed {seed}. Report written with cfmatch {VERSION}, {versions} and Python {python}."


def _options(geometry: Geometry) -> str:
    """Only our own geometries' fields are known to be settings."""
    if not (
        type(geometry).__module__.startswith("cfmatch.") and dataclasses.is_dataclass(geometry)
    ):
        return ""

    def shown(value: object) -> str:
        if isinstance(value, Geometry):
            return f"{value.name}({_options(value)})"
        if isinstance(value, tuple | list):
            return f"[{', '.join(map(shown, value))}]"
        return str(value) if isinstance(value, Real | str) else kind_of(value)

    values = {field.name: getattr(geometry, field.name) for field in dataclasses.fields(geometry)}
    told = ("columns", "learned_from", "transform", "name", "uses_outcomes", "in_sample")
    return ", ".join(
        f"{n} = {shown(v)}" for n, v in values.items() if v is not None and n not in told
    )


def columns(cohort: Cohort) -> Iterator[str]:
    roles = cohort.roles
    yield f"Covariates ({len(roles.covariates):,}): {names(roles.covariates)}."
    if roles.sampling_weights is not None:
        yield f"Units are weighted by {roles.sampling_weights}; counts of units are unweighted."
    if roles.cluster is not None:
        yield f"Standard errors are clustered by {roles.cluster}."


def neighbors(settings: Settings) -> str:
    rules = settings.rules
    if not rules.replace:
        return ""
    if not isinstance(rules.k, str):
        return f"Each unit asks for k = {rules.k}, and keeps donors tied at that distance."
    aim = "estimated error" if rules.k == "auto" else f"error bound, with ε = {rules.epsilon:g}"
    return f"Each unit's k, at most {rules.max_k} apart from ties, minimises its {aim}."


def matching(summary: MatchingSummary, settings: Settings) -> Iterator[str]:
    yield summary.geometry_line
    if options := _options(settings.geometry):
        yield f"Its settings: {options}."
    yield from (summary.method, neighbors(settings))


def models(analysis: Analysis, two_arms: bool = True) -> Iterator[str]:
    nuisances, learning = analysis.nuisances, analysis.settings.learning
    dealings, column = nuisances.dealings, analysis.cohort.roles.propensity

    def learner(model: object) -> str:
        return "the built-in learner" if model is None else kind_of(model)

    if dealings:
        times = f", averaged over {len(dealings)} repeats" * (len(dealings) > 1)
        yield f"Models were cross-fitted in {dealings[0].max() + 1} folds{times}."
        yield f"Outcome model: {learner(learning.outcome_model)}."
    else:
        yield "An arm is too small to cross-fit, so the outcome models are leave-one-out lines."
    if nuisances.assignment is not None:
        fitted = learner(learning.propensity_model) if dealings else "a logistic regression"
        yield f"Propensity model: {fitted}."
    elif two_arms and isinstance(learning.propensity_model, Real):
        yield f"The propensity was given as {float(learning.propensity_model):g}."
    else:
        source = f" by the column {column}" * (two_arms and column is not None)
        yield f"The propensity was given{source}."


def estimator(analysis: Analysis) -> Iterator[str]:
    settings, learned = analysis.settings, analysis.settings.geometry.uses_outcomes
    if not analysis.population.kept.all():
        yield "For AIPW and the sensitivity, the propensity was refitted on the units that remain."
    errors = "by the method of Abadie and Imbens"
    if not settings.rules.replace:
        errors = "clustered by matched set"
    elif learned and settings.estimator == "corrected":
        errors = "from its influence scores"
    if settings.estimator == "aipw":
        weights = "the given propensity"
        if analysis.population.nuisances.assignment is not None:
            balanced = "inverse weights tilted to balance the covariates"
            weights = "the calibrated propensity" if analysis.calibrated else balanced
        yield (
            "The reported estimator is augmented inverse propensity weighting (AIPW), on "
            f"{weights}, with a standard error from its "
            "influence scores. It weighs units by their propensity, not by their matches."
        )
    else:
        model = "the outcome models" if learned else "a linear regression on the donors"
        how = "uncorrected" if settings.estimator == "matching" else f"corrected by {model}"
        yield f"The reported estimator is matching, {how}, with a standard error {errors}."
    yield f"Intervals are {percent(settings.level)}, from Student's t."


def abstention(settings: Settings) -> str:
    if settings.abstain is None:
        return "Abstention was off, so every matched unit has an individual answer."
    limit = "its bias may exceed the outcome's standard deviation"
    if not isinstance(settings.abstain, str):
        limit = f"its root mean squared error exceeds {settings.abstain:g}"
    return f"A unit gets no individual answer if it has no support, or if {limit}."


def fingerprint(digest: str | None) -> str:
    if digest is None:
        return "The matches were not frozen in a design first, so there is no fingerprint."
    return f"The matches were frozen by a design that took no outcome. Its fingerprint: {digest}"


def paragraph(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
