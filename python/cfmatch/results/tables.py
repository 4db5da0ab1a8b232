"""The tables of a result, in the user's row order and under the user's ids."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.geometry import Embedding, Propensity
from cfmatch.inference.scores import Scores
from cfmatch.inference.variance import Estimate, design_effects, effect, effective_sizes, log_ratio
from cfmatch.kernels import release_freed_memory
from cfmatch.report.matching import MatchingSummary, shaped_by
from cfmatch.results.analysis import Analysis
from cfmatch.results.matches import Matches
from cfmatch.results.settings import ESTIMATORS, Settings

STATUSES = ("matched", "abstained", "unmatched", "donor", "dropped")


def in_input_order(cohort: Cohort, values: Any, fill: float = np.nan) -> Any:
    spread = np.full(cohort.n_input, fill, dtype=values.dtype)
    spread[cohort.rows] = values
    return spread


def handed_out(table: pd.DataFrame) -> pd.DataFrame:
    """A copy that the user may edit. From pandas 3, a column is copied only when written to."""
    return table.copy(deep=pd.__version__.startswith("2."))


def status_codes(matches: Matches, abstains: Bools | bool = False) -> Ints:
    cases = [matches.wanted == 0, ~matches.found.matched, abstains & matches.found.matched]
    return np.select(cases, [STATUSES.index(name) for name in ("donor", "unmatched", "abstained")])


def _statuses(cohort: Cohort, codes: Ints) -> Any:
    return pd.Index(STATUSES).array.take(in_input_order(cohort, codes, STATUSES.index("dropped")))


def _identities(cohort: Cohort) -> dict[str, Any]:
    left_out = in_input_order(cohort, np.zeros_like(cohort.arm), True)
    treated = in_input_order(cohort, cohort.arm, False)
    return {
        "id": cohort.ids.take(np.arange(cohort.n_input)).array.copy(),  # an index is read-only
        "treated": pd.arrays.BooleanArray(treated, left_out) if left_out.any() else treated,
    }


def _score(matches: Matches, settings: Settings, embedding: Embedding) -> dict[str, Floats]:
    """Return the score that the geometry or a caliper used, as a column, if either used one."""
    score = embedding.points.z[:, 0] if isinstance(settings.geometry, Propensity) else matches.score
    return {} if score is None else {"score": in_input_order(matches.cohort, score)}


def units_table(analysis: Analysis) -> pd.DataFrame:
    release_freed_memory()  # the search is the peak, and the estimate has left freed blocks
    cohort, found, trust = analysis.cohort, analysis.found, analysis.trust
    own, widest = analysis.nuisances.own, 1.0 if cohort.binary else np.inf

    def column(values: Floats) -> Floats:
        return in_input_order(cohort, values)

    # The steps with large working arrays come first, while the table takes no room.
    identities = _identities(cohort)
    margin, cate = column(analysis.conformal_margin()), column(analysis.nuisances.cate)
    count, weight = in_input_order(cohort, found.count, 0), analysis.headline.weights
    status = _statuses(cohort, status_codes(analysis.matches, trust.abstains))
    counterfactual = column(np.where(trust.abstains, np.nan, found.mean(cohort.y)))
    outcome = column(cohort.y)
    effects = column(np.where(cohort.arm, 1.0, -1.0)) * (outcome - counterfactual)
    low = np.maximum(effects - margin, -widest)
    high = np.minimum(effects + margin, widest, out=margin)
    release_freed_memory()
    columns = identities | {
        "outcome": outcome,
        "mu0": column(own.mu[:, 0]),
        "mu1": column(own.mu[:, 1]),
        "propensity": column(own.propensity),
        **_score(analysis.matches, analysis.settings, analysis.embedding),
        "cate": cate,
        "k": count,
        "distance": column(found.distance),
        "counterfactual": counterfactual,
        "effect": effects,
        "effect_low": low,
        "effect_high": high,
        "bias_bound": column(trust.bias_bound),
        "rmse": column(trust.rmse),
        "weight": in_input_order(cohort, weight, 0.0),
        "status": status,
    }
    return pd.DataFrame(columns, cohort.index, copy=False)


def design_table(matches: Matches, settings: Settings, embedding: Embedding) -> pd.DataFrame:
    cohort, found = matches.cohort, matches.found
    columns = _identities(cohort) | _score(matches, settings, embedding)
    columns |= {
        "k": in_input_order(cohort, found.count, 0),
        "distance": in_input_order(cohort, found.distance),
        "weight": in_input_order(cohort, matches.weights, 0.0),
        "status": _statuses(cohort, status_codes(matches)),
    }
    return pd.DataFrame(columns, cohort.index, copy=False)


def matching_summary(
    matches: Matches, settings: Settings, fingerprint: str | None
) -> MatchingSummary:
    cohort, geometry, rules = matches.cohort, settings.geometry, settings.rules
    return MatchingSummary(
        estimand=matches.estimand,
        geometry=geometry.name,
        shaped_by=shaped_by(geometry, rules, cohort.roles.outcome),
        rules=rules,
        exact=tuple(cohort.roles.exact),
        calipers=dict(zip(cohort.roles.caliper, rules.caliper, strict=True)),
        arm_sizes=np.bincount(cohort.arm),
        used=np.bincount(cohort.arm[matches.weights > 0], minlength=2),
        dropped=np.bincount(cohort.arm[matches.dropped], minlength=2),
        neighbor_counts=matches.found.count[matches.found.matched],
        fingerprint=fingerprint,
        lost=cohort.lost,
    )


def pairs_table(matches: Matches) -> pd.DataFrame:
    cohort, ids = matches.cohort, matches.cohort.ids.array
    query, donor, weight, distance = matches.found.pairs(np.argsort(cohort.rows))
    columns = {"id": ids.take(cohort.rows[query]), "match_id": ids.take(cohort.rows[donor])}
    return pd.DataFrame(columns | {"weight": weight, "distance": distance}, copy=False)


def cells(estimate: Estimate, level: float) -> dict[str, Any]:
    low, high = estimate.interval(level)
    value, error = estimate.value, estimate.std_error
    return {"estimate": value, "std_error": error, "conf_low": low, "conf_high": high}


def ratio_cells(cohort: Cohort, scores: Scores, level: float) -> dict[str, float]:
    """Empty unless the outcome is 0/1."""
    row: dict[str, float] = {}
    for ratio in ("risk_ratio", "odds_ratio") if cohort.binary else ():
        log = log_ratio(cohort, scores, odds=ratio == "odds_ratio")
        values = np.exp(np.minimum([log.value, *log.interval(level)], 700))
        row |= zip((ratio, f"{ratio}_low", f"{ratio}_high"), values, strict=True)
    return row


def estimate_row(cohort: Cohort, scores: Scores, level: float) -> dict[str, float]:
    estimate = effect(cohort, scores)
    row = cells(estimate, level) | {"p_value": estimate.p_value}
    row |= {"mean_treated": scores.means[1], "mean_control": scores.means[0]}
    return row | ratio_cells(cohort, scores, level)


def estimates_table(analysis: Analysis) -> pd.DataFrame:
    rows = {
        name: estimate_row(analysis.cohort, analysis.scores(name), analysis.settings.level)
        for name in ("unadjusted", *ESTIMATORS)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("estimator")


def support_table(analysis: Analysis) -> pd.Series:
    cohort, found, trust, target = analysis.cohort, analysis.found, analysis.trust, analysis.target
    answered = found.matched & ~trust.abstains
    estimate = error = low = high = np.nan
    if answered.sum() >= 2:
        among = effect(cohort, analysis.scores("corrected", answered))
        estimate, error = among.value, among.std_error
        low, high = among.interval(analysis.settings.level)
    sizes = effective_sizes(replace(cohort, cluster=None), analysis.headline.weights)
    sizes /= design_effects(cohort, analysis.nuisances.residuals)
    bounds = trust.bias_bound[found.matched]
    values = {
        "units": found.matched.sum(),
        "answered": answered.sum(),
        "abstained": trust.abstains.sum(),
        "unsupported": trust.unsupported.sum(),
        "answered_estimate": estimate,
        "answered_std_error": error,
        "answered_conf_low": low,
        "answered_conf_high": high,
        "matching_bias_bound": np.average(bounds, weights=target[found.matched]),
        "effective_treated": sizes[1],
        "effective_control": sizes[0],
        "heaviest_reuse": found.use(found.matched.astype(float)).max(),
    }
    return pd.Series(values, dtype=float, name="support")


def unit_with_id(cohort: Cohort, unit: Hashable) -> int:
    """Its place in the cohort. Rows that were left out may lack an id, or repeat one."""
    if not isinstance(unit, Hashable):
        raise InputError(f"explain takes one id, not {unit!r}.")
    (at,) = cohort.ids[cohort.rows].get_indexer([unit])
    if at < 0:
        raise InputError(f"No unit has the id {unit!r}, or its row was left out.")
    return int(at)


def with_covariates(table: pd.DataFrame, cohort: Cohort, rows: Ints) -> pd.DataFrame:
    """`table` describes the input's `rows`. It gets their covariates, and their ids as index."""
    covariates = cohort.covariates.iloc[rows].reset_index(drop=True)
    covariates.columns = [f"{c} (covariate)" if c in table else c for c in covariates.columns]
    return pd.concat([table, covariates], axis=1).set_axis(cohort.ids.take(rows).rename("id"))


def explanation(analysis: Analysis, units: pd.DataFrame, unit: Hashable) -> pd.DataFrame:
    cohort = analysis.cohort
    at = unit_with_id(cohort, unit)
    row = cohort.rows[at]
    status = units["status"].iloc[row]
    if units["k"].iloc[row] == 0:
        hint = " Use estimand='ATE' to match both arms." if status == "donor" else ""
        raise InputError(f"Unit {unit!r} has no neighbours: its status is {status!r}.{hint}")
    _, donors, weight, distance = analysis.found.pairs(np.array([at]))
    rows = np.r_[row, cohort.rows[donors]]
    table = units.iloc[rows][["outcome", "mu0", "mu1", "propensity"]].reset_index(drop=True)
    table.insert(
        0, "role", ["unit" if status == "matched" else status] + ["neighbor"] * len(donors)
    )
    table.insert(1, "weight", np.r_[np.nan, weight])
    table.insert(2, "distance", np.r_[np.nan, distance])
    return with_covariates(table, cohort, rows)
