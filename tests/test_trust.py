"""Statements about units and about support, against truth and against sums done by hand."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from conftest import match, simulate
from sklearn.dummy import DummyRegressor

import cfmatch
from cfmatch.geometry import Counterfactual
from cfmatch.inference.conformal import weighted_quantiles


def real_bias(fit, table):
    own, missing = np.where(table.t, [table.m1, table.m0], [table.m0, table.m1])
    pairs = fit.pairs
    return np.abs(missing - np.bincount(pairs.id, pairs.weight * own[pairs.match_id]))


@pytest.mark.parametrize("model", [None, DummyRegressor()])
def test_the_bias_bound_holds_without_being_vacuous(table, model):
    fit = match(table, estimand="ATE", outcome_model=model)
    bias, bound = real_bias(fit, table), fit.units.bias_bound
    assert np.mean(bias <= bound) >= 0.9
    assert bound.median() <= 5 * np.median(bias)


def test_identical_rows_are_matched_to_each_other_without_bias(table):
    table = table.assign(a=table.a > 0, b=table.b > 0, c=table.c > 0)
    fit = match(table, covariates=list("abc"), max_k=5)
    means = table[table.t == 0].groupby(list("abc")).y.mean().rename("mean")
    treated = table[table.t == 1].join(means, on=list("abc"))
    units = fit.units[table.t == 1]
    assert units.counterfactual.to_numpy() == pytest.approx(treated["mean"])
    assert units.bias_bound.max() < 1e-9


def test_epsilon_gives_equation_14_and_k_by_equation_15(table):
    options = {"geometry": Counterfactual(w0=2, w1=0.5), "estimand": "ATE", "abstain": None}
    units = match(table, k="bound", epsilon=0.1, **options).units
    weight = np.where(table.t, 2, 0.5)
    assert units.bias_bound.to_numpy() == pytest.approx((units.distance + 0.2) / weight)
    distances = match(table, k=30, **options).pairs.distance.to_numpy().reshape(-1, 30)
    residuals = table.y - np.where(table.t, units.mu1, units.mu0)
    noise = (residuals**2).groupby(table.t).mean()[1 - table.t].to_numpy()[:, None]
    k = np.arange(1, 31)
    risk = ((distances.cumsum(axis=1) / k + 0.2) / weight[:, None]) ** 2 + noise / k
    assert (units.k == risk.argmin(axis=1) + 1).all()


def test_conformal_limits_cover_at_their_level():
    table = simulate(3, 3000)
    units = match(table, estimand="ATE", level=0.8, abstain=None).units
    missing = np.where(table.t, table.m0, table.m1) + np.random.default_rng(0).normal(0, 0.5, 3000)
    effect = (2 * table.t - 1) * (table.y - missing)
    assert effect.between(units.effect_low, units.effect_high).mean() == pytest.approx(
        0.8, abs=0.03
    )


def test_a_querys_own_weight_lies_at_infinity():
    scores, own = np.arange(1.0, 10), np.array([1.0, 2.0])
    assert weighted_quantiles(scores, np.ones(9), own, 0.85).tolist() == [9, np.inf]


def test_an_arm_without_noise_has_narrow_limits(table):
    table["y"] *= table.t
    units = match(table, outcome_model=DummyRegressor(), abstain=None).units.query("treated")
    assert 0 < (units.outcome - units.effect_low).median() < 1e-3
    assert units.effect_low.notna().all()


def test_support_follows_from_the_tables(table):
    fit = match(table, abstain=0.3)
    units, pairs, support = fit.units, fit.pairs, fit.support
    answered = units[units.status == "matched"]
    residual = (units.outcome - units.mu0).to_numpy()
    donors = (pairs.weight * residual[pairs.match_id]).groupby(pairs.id).sum()
    weights = units.weight[table.t == 0]
    assert 0 < support.answered == len(answered) < support.units
    assert support.answered_estimate == pytest.approx(
        np.mean(residual[answered.id] - donors[answered.id])
    )
    assert support.effective_control == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert support.heaviest_reuse == pytest.approx(pairs.groupby("match_id").weight.sum().max())
    assert support.matching_bias_bound == pytest.approx(units.bias_bound.mean())
    assert "answered units alone, which is not the ATT" in str(fit)


@pytest.mark.parametrize(("ratio", "link"), [("risk_ratio", "Log"), ("odds_ratio", "Logit")])
def test_unadjusted_ratios_equal_a_glms(table, ratio, link):
    table["y"] = (table.y > 2) * 1.0
    row = match(table).estimates.loc["unadjusted"]
    family = sm.families.Poisson() if link == "Log" else sm.families.Binomial()
    glm = sm.GLM(table.y, sm.add_constant(table.t), family).fit(cov_type="HC0")
    limits = np.exp(glm.conf_int().loc["t"].to_numpy())
    assert row[ratio] == pytest.approx(np.exp(glm.params.t))
    assert row[[f"{ratio}_low", f"{ratio}_high"]].tolist() == pytest.approx(limits, rel=0.01)


def test_clustered_weighted_errors_equal_a_regressions(table):
    table = table.assign(g=np.arange(400) % 80, w=1 + np.arange(400) % 3)
    row = match(table, cluster="g", sampling_weights="w").estimates.loc["unadjusted"]
    regression = sm.WLS(table.y, sm.add_constant(table.t), table.w).fit(
        cov_type="cluster", cov_kwds={"groups": table.g}
    )
    assert row.estimate == pytest.approx(regression.params.t)
    assert row.std_error == pytest.approx(regression.bse.t, rel=0.01)


def test_only_the_ratios_of_weights_matter_and_zero_deletes_a_row(table):
    table["w"] = np.arange(400) % 4
    fit = match(table, sampling_weights="w")
    other = match(table[table.w > 0].assign(w=lambda t: t.w * 1000.0), sampling_weights="w")
    assert (fit.estimate, fit.std_error) == pytest.approx((other.estimate, other.std_error))


def test_a_known_propensity_is_used_as_given(table):
    units = match(table, propensity_model="e").units
    odds = (table.e / (1 - table.e))[table.t == 0]
    assert units.propensity.equals(table.e)
    assert units.weight[table.t == 0].to_numpy() == pytest.approx(odds * table.t.sum() / odds.sum())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_weights": "a"}, "negative"),
        ({"propensity_model": "m0"}, "between 0 and 1"),
        ({"cluster": "pair"}, "three clusters"),
    ],
)
def test_impossible_design_columns_are_refused(table, options, message):
    table = table.assign(pair=np.arange(400) % 2, a=table.a - 9)
    with pytest.raises(cfmatch.InputError, match=message):
        match(table, **options | {"covariates": list("bcd")})


def test_a_ratio_has_the_same_evidence_as_its_difference(table):
    table["y"] = (table.y - 1.6 * table.t > 0.5) * 1.0
    rows = match(table, geometry="propensity").estimates
    width = np.log(rows.risk_ratio_high / rows.risk_ratio_low) / np.log(rows.risk_ratio).abs()
    expected = (rows.conf_high - rows.conf_low) / rows.estimate.abs()
    assert width.to_numpy() == pytest.approx(expected, rel=0.08)


def test_an_arm_with_only_events_has_a_risk_ratio_and_an_error(table):
    table["y"] = np.where(table.t, 1, np.arange(400) % 4 > 0)
    row, (controls, treated) = match(table).estimates.loc["unadjusted"], np.bincount(table.t)
    risk, padded = table.y[table.t == 0].mean(), (treated + 2) / (treated + 4)
    assert row.risk_ratio == pytest.approx(1 / risk)
    assert np.isnan(row.odds_ratio)
    variance = risk * (1 - risk) / controls + padded * (1 - padded) / treated
    assert row.std_error**2 == pytest.approx(variance)


def test_a_few_strong_clusters_cannot_give_finite_limits(table):
    group = np.arange(400) % 10
    table = table.assign(g=group, t=group % 2, y=table.m0 + 5 * np.sin(group**2))
    fit = match(table, cluster="g", abstain=None)
    assert fit.support.effective_control < 10
    assert np.isinf(fit.units.effect_low.dropna()).mean() > 0.9


def test_changing_a_polars_table_later_changes_no_subgroup(table):
    frame = pl.from_pandas(table.assign(g=table.a > 0))
    fit = match(frame)
    before = fit.by("g")
    frame.replace_column(frame.get_column_index("g"), frame["g"].reverse())
    assert fit.by("g").equals(before)
