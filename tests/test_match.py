"""The whole call, against truth and against sums that a user could do by hand."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import COVARIATES, match, simulate
from scipy.spatial.distance import cdist
from scipy.stats import ks_2samp
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.svm import LinearSVC

import cfmatch


@pytest.mark.parametrize("estimand", ["ATT", "ATE", "ATC", "ATO"])
def test_each_estimand_finds_its_own_truth(estimand):
    table = simulate(1, 4000)
    who = {"ATT": table.t, "ATE": None, "ATC": 1 - table.t, "ATO": table.e * (1 - table.e)}
    truth = np.average(table.m1 - table.m0, weights=who[estimand])
    estimates = match(table, estimand=estimand).estimates.estimate
    assert estimates.drop("unadjusted").to_numpy() == pytest.approx(truth, abs=0.09)
    assert estimates["unadjusted"] > truth + 0.5


def test_a_binary_outcome_gives_a_risk_difference():
    table = simulate(2, 4000)
    risks = 1 / (1 + np.exp(1 - 0.5 * table[["m0", "m1"]].to_numpy().T))
    table["y"] = np.random.default_rng(0).random(4000) < np.where(table.t, risks[1], risks[0])
    fit = match(table, estimand="ATE")
    assert fit.estimate == pytest.approx((risks[1] - risks[0]).mean(), abs=2.5 * fit.std_error)
    assert fit.units[["mu0", "mu1"]].stack().between(0, 1).all()
    assert "risk difference" in str(fit)


def test_counterfactuals_follow_from_the_pairs(fit, table):
    pairs, units = fit.pairs, fit.units
    answered = units.status == "matched"
    by_hand = (pairs.weight * table.y[pairs.match_id].to_numpy()).groupby(pairs.id).sum()
    assert answered.mean() > 0.9
    assert pairs.groupby("id").weight.sum().to_numpy() == pytest.approx(1)
    assert (table.t[pairs.id].to_numpy() != table.t[pairs.match_id].to_numpy()).all()
    assert (pairs.groupby("id").size() == units.k).all()
    assert units.counterfactual[answered].to_numpy() == pytest.approx(by_hand[answered])
    effects = np.where(table.t, 1, -1) * (table.y - by_hand)
    assert units.effect[answered].to_numpy() == pytest.approx(effects[answered])
    assert fit.estimates.estimate["matching"] == pytest.approx(effects.mean())


def test_aipw_follows_from_the_units(fit):
    units = fit.units
    residual = units.outcome - np.where(units.treated, units.mu1, units.mu0)
    correction = np.where(units.treated, 1, -1) * units.weight * residual
    assert fit.estimate == pytest.approx((units.mu1 - units.mu0 + correction).mean())


def test_a_weighted_regression_agrees_with_plain_matching(table):
    fit = match(table, estimator="matching", k=3)
    by_hand = sm.WLS(table.y, sm.add_constant(table.t), weights=fit.units.weight).fit()
    assert fit.estimate == pytest.approx(by_hand.params.t)


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_plain_matching_has_the_abadie_imbens_error(table, estimand):
    fit = match(table, geometry="euclidean", estimator="matching", k=2, estimand=estimand)
    z, t, y = table[COVARIATES] / table[COVARIATES].std(), table.t.to_numpy(), table.y.to_numpy()
    distances, same = cdist(z, z), t[:, None] == t
    donors = np.argsort(np.where(same, np.inf, distances))[:, :2]
    twin = np.argsort(np.where(same, distances, np.inf))[:, 1]
    asks = t == 1 if estimand == "ATT" else t >= 0
    effects = ((2 * t - 1) * (y - y[donors].mean(axis=1)))[asks]
    use = np.bincount(donors[asks].ravel(), minlength=len(y)) / 2
    reuse = use**2 + 2 * asks * use - use / 2
    variance = len(effects) * effects.var() + reuse @ (y - y[twin]) ** 2 / 2
    assert fit.estimate == pytest.approx(effects.mean())
    assert fit.std_error == pytest.approx(np.sqrt(variance) / asks.sum())


def test_the_linear_correction_is_exact_for_a_linear_outcome(table):
    table["y"] = 3 * table.t + table.a - 2 * table.b
    assert match(table, geometry="euclidean").estimate == pytest.approx(3)


def test_balance_follows_from_the_weights(table):
    fit = match(table, estimator="matching")
    row, weight = fit.balance().loc["b"], fit.units.weight
    treated, control = table.b[table.t == 1], table.b[table.t == 0]
    matched = np.average(control, weights=weight[table.t == 0])
    assert row.smd_before == pytest.approx((treated.mean() - control.mean()) / treated.std())
    assert row.smd_matched == pytest.approx((treated.mean() - matched) / treated.std())
    assert row.variance_ratio_before == pytest.approx(treated.var() / control.var())
    assert row.ks_before == pytest.approx(ks_2samp(treated, control).statistic)


def test_tied_donors_share_the_weight():
    table = pd.DataFrame(
        {"a": [0.2, 0.7, 0.1, 0.3, 0.3, 0.9], "t": [1, 1, 0, 0, 0, 0], "y": [9, 9, 1, 2, 6, 5.0]}
    )
    fit = match(table, covariates=["a"], geometry="euclidean", abstain=None)
    assert fit.pairs.query("id == 0").weight.tolist() == pytest.approx([1 / 3] * 3)
    assert fit.units.counterfactual[:2].tolist() == pytest.approx([3, 5])


def test_too_many_tied_pairs_are_refused_but_the_rest_works():
    table = simulate(0, 40_000).assign(a=lambda t: t.a > 0)
    fit = match(table, covariates=["a"], geometry="euclidean", outcome_model=LinearRegression())
    with pytest.raises(cfmatch.InputError, match="pairs"):
        _ = fit.pairs
    means = table.a[table.t == 1].map(table[table.t == 0].groupby("a").y.mean())
    assert fit.units.counterfactual[table.t == 1].to_numpy() == pytest.approx(means)


def test_fewer_donors_than_k_are_each_used_once(table):
    units = match(table, k=1000, abstain=None).units.query("treated")
    assert (units.k == (table.t == 0).sum()).all()
    assert units.counterfactual.to_numpy() == pytest.approx(table.y[table.t == 0].mean())


def test_abstaining_marks_units_and_leaves_the_estimate(fit, table):
    limit = fit.units.rmse.median()
    strict = match(table, estimand="ATE", abstain=limit)
    abstained = strict.units.status == "abstained"
    assert (abstained == (fit.units.rmse > limit)).all()
    assert strict.units.loc[abstained, ["counterfactual", "effect"]].isna().all(axis=None)
    assert strict.estimate == fit.estimate
    pd.testing.assert_frame_equal(strict.pairs, fit.pairs)


def test_units_keep_the_users_order_index_and_ids(table):
    table = table.assign(who=[f"p{i}" for i in range(400)]).set_axis(["same"] * 400)
    table.iloc[3, table.columns.get_loc("y")] = np.nan
    before = table.copy()
    fit = match(table, id="who", missing="drop")
    units = fit.units
    assert units.index.equals(table.index)
    assert units.id.tolist() == table.who.tolist()
    assert units.outcome.equals(table.y)
    assert units.status.iloc[3] == "dropped"
    assert set(units.status[table.t.to_numpy() == 0]) <= {"donor", "dropped"}
    who = units.id[units.status == "matched"].iloc[0]
    shown = fit.explain(who)
    assert shown.index.tolist() == [who, *fit.pairs.match_id[fit.pairs.id == who]]
    assert shown.a.tolist() == table.set_index("who").a[shown.index].tolist()
    pd.testing.assert_frame_equal(table, before)


def test_explain_says_why_it_cannot(table):
    fit = match(table)
    with pytest.raises(cfmatch.InputError, match="No unit has the id"):
        fit.explain("nobody")
    with pytest.raises(cfmatch.InputError, match="donor"):
        fit.explain(table.t.idxmin())


def test_a_result_cannot_be_changed(fit):
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.estimate = 0
    units = fit.units
    units["mu0"] = 0.0
    assert fit.units.mu0.std() > 0


def test_any_estimator_can_be_the_model_and_stays_unfitted(table):
    splines = make_pipeline(SplineTransformer(), LinearRegression())
    fit = match(table, outcome_model=splines, propensity_model=LogisticRegression())
    assert fit.estimate == pytest.approx((table.m1 - table.m0)[table.t == 1].mean(), abs=0.25)
    assert not hasattr(splines[-1], "coef_")


def test_an_unseeded_estimator_gives_the_same_answer_twice(table):
    forest = RandomForestRegressor(5)
    assert len({match(table, outcome_model=forest).estimate for _ in range(2)}) == 1


def test_a_tiny_arm_is_refused_with_a_way_out_that_works(table):
    tiny = pd.concat([table[table.t == 1][:4], table[table.t == 0][:30]])
    with pytest.raises(cfmatch.InputError, match=r"at least 10.*'euclidean'"):
        match(tiny)
    fit = match(tiny, geometry="euclidean")
    assert np.isfinite(fit.estimates.to_numpy()).all()
    assert fit.units.k.sum() == 4


def test_more_columns_than_rows_work():
    table = simulate(0, 120)
    noise = pd.DataFrame(np.random.default_rng(0).standard_normal((120, 300))).add_prefix("n")
    fit = match(table.join(noise), covariates=[*COVARIATES, *noise])
    truth = (table.m1 - table.m0)[table.t == 1].mean()
    assert abs(fit.estimate - truth) < 3 * fit.std_error < 1.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimand": "att"}, "Did you mean 'ATT'"),
        ({"geometry": "euclidian"}, "Did you mean 'euclidean'"),
        ({"estimator": "ipw"}, "estimator"),
        ({"level": 95}, "level"),
        ({"k": 0}, "k is 0"),
        ({"k": 2.5}, "k is 2.5"),
        ({"k": "bound"}, "epsilon"),
        ({"abstain": -1}, "abstain"),
        ({"folds": 1}, "folds"),
        ({"threads": 0}, "threads"),
        ({"seed": -1}, "seed"),
        ({"propensity_model": 1.0}, "between 0 and 1"),
        ({"propensity_model": LinearSVC()}, "predict_proba"),
        ({"outcome_model": LinearRegression}, "scikit-learn estimator"),
        ({"outcome_model": LogisticRegression()}, "classifier"),
    ],
)
def test_a_bad_option_is_refused_by_name(table, options, message):
    with pytest.raises(cfmatch.InputError, match=message):
        match(table, **options)


def test_progress_is_shown_only_when_wanted(table, capsys):
    match(table)
    assert capsys.readouterr().err == ""
    match(table, progress=True)
    assert "Fitting the outcomes" in capsys.readouterr().err


def test_importing_loads_no_heavy_library():
    heavy = {"torch", "econml", "rpy2", "dask", "matplotlib", "sklearn", "lightgbm"}
    code = f"import cfmatch, sys; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("seed", range(25))
def test_a_dozen_rows_give_finite_numbers(seed):
    table = simulate(seed, 12).assign(t=lambda t: t.e + t.c / 9 > (t.e + t.c / 9).median())
    fit = match(table, geometry="euclidean", estimand=["ATT", "ATE", "ATO"][seed % 3])
    assert np.isfinite(fit.estimates.to_numpy()).all()
    assert "nan" not in str(fit)


def test_arms_that_never_meet_are_refused(table):
    with pytest.raises(cfmatch.OverlapError, match="ATE has no support"):
        match(table.assign(t=table.a + table.b > 0), estimand="ATE")


def test_a_column_constant_in_the_treated_is_scaled_by_both_arms(table):
    table["d"] = np.where((table.t == 1) | (table.c > 0), 0, 3e4 * table.e)
    control = table.d[table.t == 0]
    pooled = np.sqrt(control.var() * (len(control) - 1) / (len(table) - 1))  # as MatchIt has it
    smd = match(table).balance().smd_before["d"]
    assert smd == pytest.approx(-control.mean() / pooled)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(d=2 * t.y + 1), {}, "'d' is a copy of the outcome"),
        (lambda t: t[:14].assign(g=1), {"cluster": "g"}, "three clusters"),
        (lambda t: t.assign(t=np.where(t.t, "drug", "placebo")), {}, "'drug' or treated='placebo'"),
        (lambda t: t.assign(y=np.where(t.y > 0, "Yes ", "no")), {}, "'no': ., 'yes': ."),
        (lambda t: t.assign(y=1e200 * t.y), {}, "'y'"),
    ],
)
def test_a_misleading_table_is_refused(table, change, options, message):
    with pytest.raises(cfmatch.InputError, match=message):
        match(change(table), geometry="euclidean", **options)


def test_inner_spaces_make_no_new_level(table):
    table["d"] = np.resize(["New York", "New\xa0York", "New  York", "Ohio", "Iowa"], len(table))
    assert match(table).balance().index[3:].tolist() == ["d=Iowa", "d=New York", "d=Ohio"]
