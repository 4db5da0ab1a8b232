"""What is saved in place of the user's table, the history's rows and other libraries' models."""

import os
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.cohort import Cohort
from cfmatch.geometry import Geometry
from cfmatch.geometry.absent import Absent
from cfmatch.inference.heterogeneity import Validation
from cfmatch.inference.sensitivity import covariate_shares
from cfmatch.learn import Learning, serial_blas
from cfmatch.learn.crossfit import CrossFit
from cfmatch.learn.estimators import Fitted
from cfmatch.media.pictures import stored
from cfmatch.results.analysis import Analysis, Foreseen
from cfmatch.results.design import Design
from cfmatch.results.matches import Matches
from cfmatch.results.representation import outcome_sufficiency
from cfmatch.results.result import Result
from cfmatch.results.saving import plain
from cfmatch.results.saving.used_columns import UsedColumns, analysed_only
from cfmatch.results.settings import Settings
from cfmatch.results.subgroups import groups_of
from cfmatch.results.trial_result import TrialResult
from cfmatch.store import NotStored, altered
from cfmatch.trial.index import ForestIndex
from cfmatch.trial.metalearners import Metalearner
from cfmatch.trial.pretraining import Pretrained
from cfmatch.trial.study import Remembered, Study


def _is_ours(geometry: Geometry) -> bool:
    return type(geometry).__module__.startswith("cfmatch.")


def _described(model: Any) -> Any:
    """A known propensity is a number, a column's name, or one of those for each arm."""
    return model if isinstance(model, str | Real | dict | None) else NotStored.of(model)


@plain.register
def _learning(learning: Learning) -> Learning:
    outcome, propensity = _described(learning.outcome_model), _described(learning.propensity_model)
    return altered(learning, outcome_model=outcome, propensity_model=propensity)


@plain.register(Settings)
@plain.register(Matches)
def _with_estimand(record: Any) -> Any:
    """A file holds an estimand by its name."""
    return altered(record, estimand=record.estimand.name)


def _cell(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list | tuple) or pd.api.types.is_scalar(value):
        return value
    if hasattr(value, "getexif"):  # a PIL image
        return stored(value).pixels
    return np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.asarray(value)


@plain.register
def _cohort(cohort: Cohort) -> Cohort:
    """Embedded columns may hold other libraries' objects."""
    covariates = analysed_only(cohort.covariates, cohort)
    covariates = covariates.copy(deep=False) if cohort.roles.media else covariates
    for name in (each.column for each in cohort.roles.media):
        if covariates[name].dtype == object:
            cells = np.fromiter(map(_cell, covariates[name]), object)
            covariates[name] = pd.Series(cells, covariates.index, object)
    return altered(cohort, covariates=covariates)


@plain.register
def _fitted(fitted: Fitted) -> NotStored:
    models = [model for model in fitted.models if not isinstance(model, float)]
    return NotStored.of(models[0]) if models else NotStored("estimator")


@plain.register
def _geometry(geometry: Geometry) -> Geometry:
    if not _is_ours(geometry):
        return Absent.of(geometry)
    model = getattr(geometry, "model", None)
    return geometry if model is None else altered(geometry, model=NotStored.of(model))


def _placing(geometry: Geometry, embedding: Any) -> Any:
    if _is_ours(geometry):
        return embedding
    return replace(embedding, place=NotStored.of(geometry), learned=dict(embedding.learned))


@plain.register
def _design(design: Design) -> Design:
    embedding = _placing(design._settings.geometry, design._embedding)
    return altered(design, _data=UsedColumns(pd.DataFrame()), _embedding=embedding)


def _is_foreign(fit: CrossFit | None) -> bool:
    return fit is not None and isinstance(fit.final.fits[0], Fitted)


@serial_blas()
def _foresee(analysis: Analysis) -> Foreseen:
    kept, estimand = analysis.population, analysis.settings.estimand
    leading = covariate_shares(kept.cohort, kept.nuisances, estimand, None)
    others = [coding.name for coding in kept.cohort.encoder.kept if coding.name not in leading]
    shares = leading | covariate_shares(kept.cohort, kept.nuisances, estimand, others)
    needed = _is_foreign(analysis.nuisances.surfaces)
    return Foreseen(Validation.of(groups_of(analysis)) if needed else None, shares, tuple(leading))


@plain.register
def _result(result: Result) -> Result:
    analysis = result._analysis
    geometry, models = analysis.settings.geometry, analysis.population.nuisances
    changes: dict[str, Any] = {"embedding": _placing(geometry, analysis.embedding)}
    if _is_foreign(models.surfaces) or _is_foreign(models.assignment):
        changes["foreseen"] = _foresee(analysis)
    with serial_blas():  # so that no later estimator can contradict the saved estimate
        changes["_aipw"] = analysis.scores("aipw")
    # Steps that were slow or took the user's code are kept. Any other is repeated on first use.
    if not analysis.population.kept.all():
        changes["population"] = analysis.population
    slow = analysis.dropped.any() or not analysis.settings.rules.replace
    if slow or not _is_ours(geometry) or isinstance(geometry, Absent):
        with serial_blas():
            changes["matches"] = analysis.matches
    data = UsedColumns.of(analysis.cohort, result._data)
    return altered(result, _analysis=altered(analysis, **changes), _data=data)


@plain.register
def _pretrained(model: Pretrained) -> Pretrained:
    past = model.reference
    none = replace(past, **{name: getattr(past, name)[:0].copy() for name in ("x", "s", "y")})
    return altered(model, reference=none, outcome_sufficiency=outcome_sufficiency(model))


@plain.register
def _forest_index(index: ForestIndex) -> ForestIndex:
    """Each leaf of a full-grown tree is one history row's outcome."""
    return altered(index, forest=NotStored("forest of the surrogate index"))


@plain.register
def _study(study: Study) -> Study:
    changes: dict[str, Any] = {}
    with serial_blas():
        if isinstance(study.history.index, ForestIndex) and study.has_index:
            changes["foretold"] = study.index
        if _described(study.learner) != "auto":
            changes |= {"ranks": study.ranks, "learner": _described(study.learner)}
    return altered(study, **changes)


@plain.register
def _trial_result(result: TrialResult) -> TrialResult:
    study, model = result._study, result._model
    if not isinstance(model, Metalearner):
        return result
    with serial_blas():
        values = study.predict(model, study.rows, result._level)
    return altered(result, _model=Remembered(NotStored.of(model.estimator), values))
