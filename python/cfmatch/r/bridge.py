"""What the R package calls. Errors and warnings go back as values, for R to raise."""

import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

import cfmatch
from cfmatch._files import replacing
from cfmatch._types import Ints
from cfmatch.cohort.codes import refuse_codes
from cfmatch.cohort.table import column_positions
from cfmatch.errors import CfmatchError, CfmatchWarning, InputError, OverlapError
from cfmatch.learn import serial_blas
from cfmatch.r import live, spelling, values, views
from cfmatch.r.columns import as_list
from cfmatch.results import ArmsResult, Design, Representation, Result, TrialResult
from cfmatch.results.reporting import Reported
from cfmatch.results.saving import Saveable, loads, saved_parts

_CLASSES: dict[type, str] = {
    Result: "cfmatch",
    Design: "cfmatch_design",
    ArmsResult: "cfmatch_arms",
    TrialResult: "cfmatch_trial",
    Representation: "cfmatch_representation",
}
_HEADLINES = ("estimate", "std_error", "conf_int", "p_value", "estimand", "fingerprint", "target")
_HEADLINES_OF_OTHERS = ("arms", "contrasts", "dim", "method", "estimator")
_ERRORS = {
    InputError: "cfmatch_input_error",
    OverlapError: "cfmatch_overlap_error",
    CfmatchError: "cfmatch_error",
}


def run(name: str, *given: Any) -> dict[str, Any]:
    """Call the function `name` of this module."""
    reply: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CfmatchWarning)
        try:
            reply["value"] = globals()[name](*given)
        except Exception as error:
            kind = next((r for known, r in _ERRORS.items() if isinstance(error, known)), None)
            text = spelling.message(str(error)) if kind else f"{type(error).__name__}: {error}"
            reply["error"] = {"class": kind or "cfmatch_python_error", "message": text}
    said = dict.fromkeys(spelling.message(str(each.message)) for each in caught)
    return reply | {"warnings": list(said)}


holds, restore = live.holds, live.restore


def interactive() -> None:
    """Progress bars show by themselves where there is a prompt."""
    sys.ps1 = ">>> "


def _find(path: str) -> Callable[..., Any]:
    module, _, name = f"cfmatch.{path}".rpartition(".")
    return getattr(import_module(module), name)


def call(path: str, given: list[Any], named: Any, notes: Any = None) -> Any:
    """A function of cfmatch, such as `match` or `kernels.adaptive_k`."""
    function, positional = _find(path), [*map(values.from_r, given)]
    options = values.arguments(named)
    return _answer(values.checked_call(function, positional, options), notes)


def ask(key: str, name: str, given: list[Any], named: Any) -> Any:
    """A property or a method of an object."""
    found = getattr(live.get(key), name)
    if name == "notes":
        found = [*map(spelling.prose, found)]
    if callable(found):
        found = values.checked_call(found, [*map(values.from_r, given)], values.arguments(named))
    return _answer(found, None)


def _answer(found: Any, notes: Any) -> Any:
    if isinstance(found, Saveable):  # reticulate makes raw bytes of a bytearray alone
        return _adopt(found, bytearray().join(saved_parts(found)), as_list(notes))
    with serial_blas():
        return values.to_r(found)


def adopt(state: bytearray) -> Any:
    """The parts of an R object, from the bytes of a saved file."""
    return _adopt(loads(bytes(state)), state, [])


def _adopt(fit: Any, state: bytearray, notes: list[str]) -> dict[str, Any]:
    key = uuid4().hex
    live.keep(key, fit, len(state))
    names = [name for name, each in _members(fit).items() if not callable(each)]
    with serial_blas():
        headline = {n: getattr(fit, n) for n in _HEADLINES + _HEADLINES_OF_OTHERS if n in names}
        if isinstance(fit, Result | TrialResult | ArmsResult):
            headline["coefficients"] = views.coefficients(fit)
        if isinstance(fit, Result):
            headline["term"] = views.term(fit)
        headline["facts"] = views.glance(fit)
        headline["text"] = str(spelling.page(fit._page(), notes))
    return {
        "kind": "object",
        "class": _CLASSES[type(fit)],
        "key": key,
        "state": state,
        "headline": values.to_r(headline),
        "tables": [name for name in names if name not in headline],
        "roles": _roles(fit),
        "left_out": values.to_r(_left_out(fit)),
    }


def _left_out(fit: Any) -> Ints | None:
    """Return the numbers of the rows that were not analysed, whose levels R must not save."""
    if not (cohorts := live.cohorts(fit)):
        return None
    return np.flatnonzero(np.bincount(cohorts[0].rows, minlength=cohorts[0].n_input) == 0) + 1


def _members(fit: Any) -> dict[str, Any]:
    return {name: getattr(type(fit), name) for name in dir(type(fit)) if not name.startswith("_")}


def _roles(fit: Any) -> dict[str, Any]:
    """Which columns R must send with a table, and whose labels it must put back."""
    if isinstance(fit, Representation | TrialResult):
        trial = fit._study.trial if isinstance(fit, TrialResult) else None
        schema = (fit._study.history if isinstance(fit, TrialResult) else fit._model).schema
        used = [*schema.covariates, *schema.surrogates, schema.outcome]
        used += trial.strata.columns if trial else ()
        return {
            "used": [*map(str, used)],
            "covariates": [*map(str, schema.covariates)],
            "media": [str(each.name) for each in schema.encoder.codings if hasattr(each, "media")],
        }
    cohorts = live.cohorts(fit)
    roles, used = cohorts[0].roles, [name for each in cohorts for name in each.roles.used]
    found = {"treatment": roles.treatment, "id": roles.id, "outcome": roles.outcome}
    named = {role: str(name) for role, name in found.items() if name is not None}
    return named | {
        "used": [*dict.fromkeys(map(str, [*used, *cohorts[0].given_roles.used]))],
        "covariates": [*map(str, cohorts[0].covariates)],
        "media": [str(each.column) for each in roles.media],
    }


def require_columns(present: Any, names: Any) -> None:
    column_positions(as_list(present), as_list(names))


def refuse_hidden_codes(table: pd.DataFrame) -> None:
    """Refuse a code for missing in the columns that a formula rescales."""
    refuse_codes(dict(table.items()), table.columns, (), None)


def save(state: bytes, path: str) -> None:
    with replacing(path) as file:
        file.write(state)


def analyze(data: Any, design: Design, **options: Any) -> Result:
    return values.checked_call(design.analyze, [data], options)


def report(fit: Reported, notes: Any, path: str, units: bool = False) -> None:
    fit._write(path, units, lambda page: spelling.page(page, as_list(notes)))


def knn(**options: Any) -> dict[str, Any]:
    indices, distances = values.checked_call(cfmatch.kernels.opposite_arm_knn, [], options)
    return {"indices": indices + 1, "distances": distances}


def from_one(kernel: str, indices: Any, **options: Any) -> Any:
    """A kernel that takes row positions, given R's row numbers."""
    rows = np.size(options["mu0"])
    if indices.dtype.kind not in "if" or not np.isin(indices, np.arange(1, rows + 1)).all():
        raise InputError(f"indices must hold row numbers, from 1 to {rows:,}.")
    options["indices"] = indices.astype(np.int64) - 1
    return values.checked_call(getattr(cfmatch.kernels, kernel), [], options)
