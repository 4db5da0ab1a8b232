"""The numbers behind R's methods that no public table holds. Rows count from 1, as in R."""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._checks import require_between, require_choice, require_flag
from cfmatch._types import Floats
from cfmatch.cohort.identity import same_analysed_units
from cfmatch.errors import InputError, announce
from cfmatch.geometry import Propensity
from cfmatch.geometry.propensity import Score
from cfmatch.inference.variance import Estimate, log_ratio
from cfmatch.report.matching import shaped_by
from cfmatch.results import (
    ArmsResult,
    Design,
    Representation,
    Result,
    TrialResult,
    arms_tables,
    cautions,
)
from cfmatch.results.matches import Matches

_MOST_CELLS = 50_000_000  # of a match.matrix, which is as wide as the largest tie


def _level(level: float | None, own: float) -> float:
    level = own if level is None else level
    require_between("level", level, 0, 1, "a number between 0 and 1, such as 0.95")
    return level


def coefficients(fit: Result | TrialResult | ArmsResult, level: float | None = None) -> Any:
    """One row per effect, under broom's names."""
    if isinstance(fit, ArmsResult):
        level = _level(level, fit._level)
        table = arms_tables.contrasts_table(fit._scores, level).reset_index()
    else:
        found, level = fit._headline[0], _level(level, fit._headline[1])
        table = pd.DataFrame([_row(found, level)])
    return _as_in_broom(table)


def ratios(
    fit: Result | TrialResult | ArmsResult, measure: str, exponentiate: bool, level: float | None
) -> pd.DataFrame:
    """Return each effect as a ratio or its logarithm, in the order of `coefficients`."""
    require_choice("measure", measure, ("risk_ratio", "odds_ratio"))
    if isinstance(fit, TrialResult):
        raise InputError("A trial's effect is a difference, and has no ratio to exponentiate.")
    if isinstance(fit, ArmsResult):
        level = _level(level, fit._level)
        compared = [fit._scores.pair(*pair) for pair in arms_tables._contrasts(fit._scores.arms)]
    else:
        level = _level(level, fit._headline[1])
        compared = [(fit._analysis.cohort, fit._analysis.headline)]
    if not compared[0][0].binary:
        raise InputError(
            "The effect is a difference of means, not a logarithm, so there is nothing to "
            "exponentiate. Only a 0/1 outcome has a risk ratio or an odds ratio."
        )
    logs = [log_ratio(cohort, scores, measure == "odds_ratio") for cohort, scores in compared]
    table = _as_in_broom(pd.DataFrame([_row(each, level) for each in logs]))
    if table["estimate"].isna().all():
        raise InputError(
            "An arm's estimated risk is 0 or 1, so this ratio does not exist. "
            "Report the risk difference."
        )
    if exponentiate:
        with np.errstate(over="ignore"):
            for name in ("estimate", "conf.low", "conf.high"):
                table[name] = np.exp(table[name])
    return table.assign(measure=measure if exponentiate else f"log_{measure}")


def term(fit: Result) -> str:
    """Return the estimand that was asked for, whoever was left out."""
    return fit._analysis.settings.estimand.name


def _as_in_broom(table: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = table["estimate"] / table["std_error"]
    table.insert(list(table).index("std_error") + 1, "statistic", statistic)
    table.insert(list(table).index("statistic") + 1, "p_value", table.pop("p_value"))
    table = table.rename(columns={"p_adjusted": "adj_p_value"})
    return table.rename(columns=lambda name: name.replace("_", "."))


def _row(found: Estimate, level: float) -> dict[str, float]:
    low, high = found.interval(level)
    row = {"estimate": found.value, "std_error": found.std_error, "p_value": found.p_value}
    return row | {"conf_low": low, "conf_high": high}


def covariance(fit: Result | TrialResult | ArmsResult) -> Floats:
    """Of `coefficients`, flat. The diagonal holds the squares of the reported errors."""
    if not isinstance(fit, ArmsResult):
        return np.array([fit.std_error**2])
    each = np.eye(len(fit.arms))
    rows = np.array([each[a] - each[b] for a, b in arms_tables._contrasts(fit._scores.arms)])
    joint = rows @ fit._scores.covariance() @ rows.T
    spread = np.sqrt(np.diag(joint))
    # Each contrast has its own small-sample correction, which leaves the correlations alone.
    scale = fit.contrasts["std_error"].to_numpy() / np.where(spread > 0, spread, 1.0)
    return np.ravel(joint * np.outer(scale, scale))


@singledispatch
def glance(fit: Any) -> dict[str, Any]:
    """Facts about the whole fit, under broom's names. This is a design's; the others follow."""
    facts = _sizes(fit._matches.cohort.arm) | {"estimand": fit.estimand}
    facts |= {"geometry": fit._settings.geometry.name, "fingerprint": fit.fingerprint}
    return facts | {"n.unmatched": int(fit._matches.dropped.sum())}


def _sizes(arm: Any) -> dict[str, Any]:
    return {"nobs": len(arm), "n.treated": int(arm.sum()), "n.control": int((~arm).sum())}


@glance.register
def _glance_result(fit: Result) -> dict[str, Any]:
    analysis = fit._analysis
    return _sizes(analysis.cohort.arm) | {
        "estimand": fit.estimand,
        "estimator": analysis.settings.estimator,
        "geometry": analysis.settings.geometry.name,
        "n.unmatched": int(analysis.dropped.sum()),
        "df": fit._effect.freedom,
        "conf.level": analysis.settings.level,
    }


@glance.register
def _glance_arms(fit: ArmsResult) -> dict[str, Any]:
    contrasts = [fit._scores.difference(*pair) for pair in arms_tables._contrasts(fit._scores.arms)]
    return {
        "nobs": len(fit._scores.arms.received),
        "n.arms": len(fit.arms),
        "estimand": fit.estimand,
        "df": min(each.freedom for each in contrasts),
        "conf.level": fit._level,
    }


@glance.register
def _glance_trial(fit: TrialResult) -> dict[str, Any]:
    found, level = fit._headline
    facts = {
        "estimand": fit.estimand,
        "target": fit.target,
        "df": found.freedom,
        "conf.level": level,
    }
    return _sizes(fit._study.trial.arm) | facts


@glance.register
def _glance_representation(fit: Representation) -> dict[str, Any]:
    return {"nobs": fit._model.rows, "method": fit.method, "dim": fit.dim}


def _matches(fit: Result | Design, data: Any) -> Matches:
    """Under the row positions of `data`, if it is given."""
    if isinstance(fit, Design):
        return fit._matches if data is None else fit._on(data)
    matches = fit._analysis.matches
    if data is None:
        return matches
    return replace(matches, cohort=same_analysed_units(matches.cohort, data))


def require_input_order(fit: Result | Design | ArmsResult | TrialResult, data: Any) -> None:
    """Refuse a table that `units` cannot be set beside."""
    if isinstance(fit, Result | Design):
        same = np.array_equal(_matches(fit, data).cohort.rows, _matches(fit, None).cohort.rows)
    else:
        own: Any = fit._scores.arms.cohorts[0] if isinstance(fit, ArmsResult) else fit._study.trial
        coded = own if isinstance(fit, ArmsResult) else fit._study.history.schema
        x, _ = coded.encoder.transform(data)
        same = len(x) == len(own.index) and np.allclose(x[own.rows], own.x)
    if not same:
        raise InputError(
            "These are not the fit's rows in the fit's order. Give other rows as newdata=."
        )


def matched_rows(fit: Result | Design, data: Any = None, by_set: bool = False) -> Any:
    """`matched_data` of a table that holds each row's number alone."""
    require_flag("by_set", by_set)
    matches = _matches(fit, data)
    numbers = pd.DataFrame({"row": np.arange(matches.cohort.n_input) + 1})
    if isinstance(fit, Result):
        announce(cautions.of_matched_data(fit._analysis), stacklevel=1)
    return matches.data(numbers, by_set, "weight", "set").reset_index(drop=True)


def matchit(fit: Result | Design, data: Any = None) -> dict[str, Any]:
    """The parts of a MatchIt object, for the rows that were analysed, in input order."""
    source: Any = fit._analysis if isinstance(fit, Result) else None
    settings = fit._settings if isinstance(fit, Design) else source.settings
    embedding = fit._embedding if isinstance(fit, Design) else source.embedding
    geometry, rules, matches = settings.geometry, settings.rules, _matches(fit, data)
    cohort, found = matches.cohort, matches.found
    if geometry.uses_outcomes or isinstance(rules.k, str):
        raise InputError(
            f"The outcome shaped these matches (geometry {geometry.name!r}: "
            f"{shaped_by(geometry, rules, cohort.roles.outcome)}). MatchIt and marginaleffects "
            "take matches as fixed, so their standard errors would be wrong. Report this fit's "
            "own interval, or match without the outcome, with cf_design()."
        )
    if matches.estimand.by_overlap:
        raise InputError("MatchIt has no ATO. Use cf_balance() and cf_matched_data() instead.")
    order, sampled = np.argsort(cohort.rows), cohort.roles.sampling_weights is not None
    units = {
        "row": cohort.rows + 1,
        "treat": cohort.arm.astype(int),
        # MatchIt multiplies the sampling weights in again.
        "weights": matches.scaled_weights() / cohort.weights,
    }
    if sampled:
        units["s.weights"] = cohort.weights
    if isinstance(geometry, Propensity):
        units["distance"] = embedding.points.z[:, 0]
    if not matches.replace:
        units["subclass"] = np.where(matches.weights > 0, matches.sets, np.nan)
    parts: dict[str, Any] = {name: values[order] for name, values in units.items()}
    parts |= {"estimand": matches.estimand.name, "geometry": geometry.name, "k": rules.k}
    parts |= {"replace": matches.replace, "method": rules.method, "scale": rules.propensity_scale}
    parts["logistic"] = isinstance(embedding.place, Score)
    # A match.matrix has rows for one arm alone, and its donors share equally.
    heads = order[matches.wanted[order] > 0]
    if (
        len(matches.estimand.arms) == 1
        and not sampled
        and len(heads) * found.count.max() <= _MOST_CELLS
    ):
        query, donor, _, _ = found.pairs(heads[found.matched[heads]])
        place = np.argsort(order) + 1
        parts |= {"heads": place[heads], "query": place[query], "donor": place[donor]}
    return parts
