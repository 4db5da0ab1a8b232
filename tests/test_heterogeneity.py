from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import match, simulate
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from cfmatch import InputError
from cfmatch.cohort.estimand import ATE
from cfmatch.inference.heterogeneity import Groups, Validation


def quick(table, **options):
    cheap = {"outcome_model": LinearRegression(), "propensity_model": "e", "threads": 1}
    return match(table, **cheap | options)


def grouped(seed=0, n=600):
    table, rng = simulate(seed, n), np.random.default_rng([seed, 1])
    side = np.where(table.a > 0, "high", "low")
    return table.assign(side=side, site=rng.integers(60, size=n), w=rng.uniform(0.5, 2, n), one=1)


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE", "ATO"])
def test_one_level_and_the_full_share_are_the_population_effect(estimand):
    table = grouped()
    table.loc[:9, "y"] = np.nan
    design = {"cluster": "site", "sampling_weights": "w", "missing": "drop"}
    fit = quick(table, estimand=estimand, propensity_model=None, **design)
    whole, last = fit.by("one").iloc[0], fit.heterogeneity().targeting.iloc[-1]
    assert [whole.estimate, last.estimate] == pytest.approx([fit.estimate] * 2)
    assert whole.n_treated + whole.n_control == 590
    assert np.isnan(whole.p_difference)
    assert (last.share, last.gain) == (1, 0)


def test_subgroups_of_a_trial_agree_with_a_saturated_regression():
    table = grouped()
    zero = DummyRegressor(strategy="constant", constant=0)
    fit = quick(table, estimand="ATE", outcome_model=zero, propensity_model=0.5)
    levels = pd.get_dummies(table.side, dtype=float).to_numpy()
    ols = sm.OLS(table.y.to_numpy(), np.c_[levels * table[["t"]].to_numpy(), levels])
    ols, found = ols.fit(cov_type="HC2"), fit.by("side")
    assert found.estimate.to_numpy() == pytest.approx(ols.params[:2])
    assert found.std_error.to_numpy() == pytest.approx(ols.bse[:2])


def test_subgroups_and_slope_recover_the_truth():
    table = grouped(n=4000)
    fit = quick(table, estimand="ATE")
    found, varied = fit.by("side"), fit.heterogeneity()
    truth = (table.m1 - table.m0).groupby(table.side).mean()
    assert ((found.estimate - truth).abs() < 3 * found.std_error).all()
    assert max(found.p_difference.max(), varied.p_value) < 1e-6
    assert abs(varied.slope - 1) < 3 * varied.std_error
    assert varied.quantiles.estimate.is_monotonic_increasing
    assert (varied.targeting.gain_low[:-1] > 0).all()
    assert "The effect varies" in repr(varied)


def test_levels_keep_their_labels_and_thin_ones_get_no_number():
    table = grouped()
    table["kind"] = pd.Categorical(table.side, ["low", "high", "rare"])
    table.loc[table.index[table.t == 1][:8], "kind"] = "rare"
    table.loc[500:, "kind"] = None
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(table.site, unit="D")
    table["flag"], table["blank"] = table.a > 0, np.nan
    fit = quick(table)
    found = fit.by("kind")
    assert list(found.index) == ["low", "high", "rare", "(missing)"]
    assert found.status["rare"] == "too few control units"
    assert found.estimate.isna().tolist() == [False, False, True, False]
    assert list(fit.by("flag").index) == [False, True]
    assert list(fit.by("blank").index) == ["(missing)"]
    assert fit.by("day").index[0].startswith("2020-01-01")
    assert fit.by("b")[["n_treated", "n_control"]].sum(axis=1).tolist() == [150] * 4


def test_a_level_without_support_gets_no_number():
    table = grouped()
    table.loc[:59, ["side", "e"]] = "far", 0.999
    assert quick(table).by("side").status["far"] == "no support"


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_row_order_and_library_change_nothing(library):
    table, module = grouped(), pytest.importorskip(library)
    table["y"] = (table.y > 1).astype(int)
    columns = table.sample(frac=1, random_state=0).to_dict("list")
    other = module.DataFrame(columns) if library == "polars" else module.table(columns)
    options = {"cluster": "site", "repeats": 2, "geometry": "mahalanobis"}
    first, second = quick(table, **options), quick(other, **options)
    pd.testing.assert_frame_equal(first.by("side"), second.by("side"))
    pd.testing.assert_frame_equal(first.heterogeneity().targeting, second.heterogeneity().targeting)


def test_refusals_say_why():
    table = grouped().assign(key=range(600), text=[f"n{i}" for i in range(600)])
    fit = quick(table, id="key")
    reasons = {"t": "treatment", "y": "outcome", "key": "the id", "text": "600", "sid": "mean"}
    for column, reason in reasons.items():
        with pytest.raises(InputError, match=reason):
            fit.by(column)
    with pytest.raises(InputError, match="one column"):
        fit.by(["side"])
    with pytest.raises(InputError, match="groups"):
        fit.heterogeneity(groups=1)
    with pytest.raises(InputError, match="at least 10 in each arm"):
        match(table[:16], geometry="euclidean").heterogeneity()


def test_a_constant_prediction_is_no_evidence():
    found = quick(grouped(), outcome_model=DummyRegressor(), repeats=2).heterogeneity()
    assert np.isnan(found.slope)
    assert found.p_value == 1
    assert found.targeting.share.tolist() == [1]
    assert "one effect for every unit" in repr(found)


def null_rejections(draws, model, **options):
    rejected = []
    for seed in range(draws):
        table = grouped(seed, 400)
        fit = quick(table.assign(y=table.y - table.t * table.a), outcome_model=model, **options)
        rejected.append([fit.heterogeneity().p_value, fit.by("a").p_difference.iloc[0]])
    return (np.array(rejected) < 0.05).mean(axis=0)


def allowed(draws):
    return 0.05 + 2 * np.sqrt(0.05 * 0.95 / draws)


def test_a_model_that_memorises_finds_nothing_in_a_constant_effect():
    assert (null_rejections(40, DecisionTreeRegressor()) <= allowed(40)).all()


@pytest.mark.heavy
def test_both_tests_hold_their_level_with_clusters_and_weights():
    rates = null_rejections(300, LinearRegression(), cluster="site", sampling_weights="w")
    assert (rates <= allowed(300)).all()


def test_predictions_that_vary_in_one_arm_only_have_no_slope(fit):
    analysis = fit._analysis
    groups = Groups.of(analysis.cohort, analysis.nuisances, ATE, analysis.target, analysis.headline)
    validation = Validation.of(groups)
    lopsided = replace(validation, centred=validation.centred * analysis.cohort.arm)
    assert np.isnan(lopsided.slope().value)
