"""What one draw shows of cfmatch's statements, and of DoubleML's intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
from common import roles
from doubleml import DoubleMLData, DoubleMLIRM
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from trust.settings import Draw

import cfmatch
from cfmatch.cohort.estimand import estimand_named
from cfmatch.diagnostics.overlap import require_overlap
from cfmatch.inference.variance import effect

FIXED_K = (1, 3, 5, 10, 20, 30)
SHARES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5)
BOOSTING = {"n_estimators": 50, "num_leaves": 6, "max_bin": 63, "n_jobs": 1, "verbose": -1}
PEERS = {
    "DoubleML, linear": (LinearRegression(), LogisticRegression()),
    "DoubleML, boosted": (LGBMRegressor(**BOOSTING), LGBMClassifier(**BOOSTING, reg_lambda=10)),
}


def _again(fit: cfmatch.Result, **changes: Any) -> cfmatch.Result:
    """What `match` gives under other settings, without fitting the same models again."""
    analysis = replace(fit._analysis, settings=replace(fit._analysis.settings, **changes))
    require_overlap(analysis.cohort, analysis.nuisances.own.propensity, analysis.settings.estimand)
    return cfmatch.Result(analysis, effect(analysis.cohort, analysis.headline), None)


def _interval(name: str, limits: Any, truth: float) -> dict[str, float]:
    return {f"{name} covers": limits[0] <= truth <= limits[1], f"{name} width": np.ptp(limits)}


def _units(draw: Draw, fit: cfmatch.Result) -> dict[str, float]:
    sample, units, pairs = draw.sample, fit.units, fit.pairs
    own, missing = np.where(sample.arm, [sample.mu1, sample.mu0], [sample.mu0, sample.mu1])
    donors = np.bincount(pairs.id, pairs.weight * own[pairs.match_id], len(own))
    answered = (units.status == "matched").to_numpy()
    bias, units = np.abs(missing - donors)[answered], units[answered]
    realized = (sample.y1 - sample.y0)[answered]
    inside = (units.effect_low <= realized) & (realized <= units.effect_high)
    return {
        "answered": answered.sum() / fit.support.units,
        "bound holds": np.mean(bias <= units.bias_bound),
        "median bound": units.bias_bound.median(),
        "median bias": np.median(bias),
        "conformal covers": np.average(inside, weights=draw.weights[answered]),
        "conformal infinite": np.isinf(units.effect_low).mean(),
    }


def _choices(draw: Draw, fit: cfmatch.Result) -> dict[str, float]:
    """Squared errors of the counterfactuals: by k, and by which units are answered."""
    analysis, sample = fit._analysis, draw.sample
    cohort, rules = analysis.cohort, analysis.settings.rules
    missing = np.where(sample.arm, sample.mu0, sample.mu1)[cohort.rows]

    def errors(k: int | str) -> Any:
        found = _again(fit, rules=replace(rules, k=k))._analysis.found
        return (found.mean(cohort.y) - missing) ** 2

    row = {f"k {k}": errors(k).mean() for k in ("auto", *FIXED_K)}
    auto, propensity = errors("auto"), analysis.nuisances.own.propensity
    doubts = {
        "rmse": analysis.trust.rmse,
        "two-sided trim": np.abs(propensity - 0.5),
        "one-sided trim": np.where(cohort.arm, propensity, 1 - propensity),
    }
    for name, doubt in doubts.items():
        ranked = auto[np.argsort(doubt, kind="stable")]
        row |= {f"{name} {share}": ranked[: round(share * len(auto))].mean() for share in SHARES}
    return row


def ours(draw: Draw, truth: dict[str, float]) -> dict[str, dict[str, float]]:
    """A row per estimand. One that is refused has no figures."""
    table = draw.sample.table().assign(**draw.columns)
    first = cfmatch.match(table, **roles(draw.sample), **draw.options, estimand="ATO", threads=1)
    rows: dict[str, dict[str, float]] = {}
    for estimand in truth:
        try:
            fit = _again(first, estimand=estimand_named(estimand))
        except cfmatch.OverlapError:
            rows[estimand] = {"refused": 1.0}
            continue
        rows[estimand] = _interval("cfmatch", fit.conf_int, truth[estimand]) | _units(draw, fit)
        rows[estimand] |= {"refused": 0.0} | (_choices(draw, fit) if estimand == "ATE" else {})
        if np.ptp(draw.sample.mu1 - draw.sample.mu0) < 1e-9:
            rows[estimand]["heterogeneity rejects"] = fit.heterogeneity().p_value < 0.05
    return rows


def _doubleml(data: DoubleMLData, learners: Any) -> dict[str, Any]:
    ate = DoubleMLIRM(data, *learners).fit()
    att = DoubleMLIRM(data, *learners, score="ATTE")
    att.fit(external_predictions={"d": {name: p[..., 0] for name, p in ate.predictions.items()}})
    return {"ATE": ate.confint().iloc[0].to_numpy(), "ATT": att.confint().iloc[0].to_numpy()}


def peers(draw: Draw, truth: dict[str, float], seed: int) -> dict[str, dict[str, float]]:
    np.random.seed(seed)  # noqa: NPY002 - DoubleML deals its folds from the global generator
    data = DoubleMLData.from_arrays(draw.sample.x, draw.sample.y, draw.sample.arm)
    rows: dict[str, dict[str, float]] = {estimand: {} for estimand in truth}
    for name, learners in PEERS.items():
        for estimand, limits in _doubleml(data, learners).items():
            rows[estimand] |= _interval(name, limits, truth[estimand])
    return rows
