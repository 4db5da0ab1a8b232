"""Ordinary tables on which an estimate is easily confident and wrong.

The full study is `benchmarks/ordinary_study.py`, whose tables these are.
"""

import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from causaldata import castle
from sklearn.linear_model import LogisticRegression

import cfmatch
from cfmatch import CfmatchWarning, OverlapError

TABLES = runpy.run_path(Path(__file__).parents[1] / "benchmarks/ordinary/processes.py")
CASTLE = {"treatment": "post", "outcome": "l_homicide", "covariates": ["year", "sid"]}

pytestmark = pytest.mark.filterwarnings("error::cfmatch.CfmatchWarning")


def fitted(name, seed=1, *sizes, **options):
    table, roles, effects = TABLES[name](seed, *sizes)
    fit = cfmatch.match(table, **roles | options)
    return fit, np.average(effects, weights=(table.treated == 1) | (fit.estimand == "ATE"))


@pytest.mark.parametrize(
    ("name", "most_error"),
    [("wide", 0.07), ("diagnoses", 0.08), ("sites", 0.045), ("clustered_sites", 0.07)],
)
def test_many_columns_or_levels_are_adjusted_for(name, most_error):
    fit, truth = fitted(name)
    assert fit.std_error < most_error
    assert fit.estimate == pytest.approx(truth, abs=2.5 * fit.std_error)
    assert fit.balance().smd_weighted.abs().max() < 0.05
    # The surfaces are mended too, and with them the unit effects and the neighbours.
    assert np.sqrt(np.mean((fit.units.cate - truth) ** 2)) < 0.2
    assert fit.estimates.estimate["matching"] == pytest.approx(truth, abs=0.2)


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_levels_of_a_few_rows_each_leave_no_bias(estimand):
    fit, truth = fitted("sites", 1, 12_000, 2000, estimand=estimand, categorical=["site"])
    assert fit.estimate == pytest.approx(truth, abs=0.06)


def test_subgroups_are_balanced_on_their_own_rows():
    table, roles, _ = TABLES["sites"](1)
    groups = cfmatch.match(table, **roles).by("x1")
    assert (abs(groups.estimate - 1) < 2.5 * groups.std_error).all()
    assert groups.estimate.mean() == pytest.approx(1, abs=0.07)


def test_each_of_three_arms_is_adjusted_for_its_sites():
    table, roles, _ = TABLES["sites"](1)
    table["treated"] *= np.random.default_rng(0).integers(1, 3, len(table))
    contrasts = cfmatch.match_arms(table, **roles, control=0).contrasts
    assert contrasts.estimate.tolist() == pytest.approx([1, 1, 0], abs=0.12)


def test_rough_surfaces_leave_little_bias():
    fits = [fitted("rough", seed) for seed in range(8)]
    # Balancing the columns alone leaves 1.6 standard errors; this mean has an error of 0.35.
    assert np.mean([(fit.estimate - truth) / fit.std_error for fit, truth in fits]) < 0.9


def test_no_control_carries_the_rotterdam_estimate(r):
    names = ["hormon", "death", "age", "meno", "size", "grade", "nodes", "pgr", "er", "chemo"]
    table = pd.DataFrame(r("lapply(survival::rotterdam, as.numeric)"))[[*names, "year"]]
    roles = {"treatment": "hormon", "outcome": "death", "categorical": ["size"]}
    fit = cfmatch.match(table, **roles, covariates=list(table)[2:])
    weights = fit.units.weight[table.hormon == 0]
    assert weights.max() < weights.sum() / 5
    assert fit.std_error < 0.13
    assert fit.estimate == pytest.approx(-0.09, abs=0.05)


@pytest.mark.parametrize("categorical", [[], ["year", "sid"]])
def test_a_staggered_policy_is_named_as_unbalanced_and_covers_fixed_effects(categorical):
    table = castle.load_pandas().data
    fixed = smf.ols("l_homicide ~ post + C(year) + C(sid)", table).fit().params["post"]
    with pytest.warns(CfmatchWarning, match="can balance 'sid' and 'year'"):
        fit = cfmatch.match(table, **CASTLE, cluster="sid", categorical=categorical)
    assert fit.conf_int[0] < fixed < fit.conf_int[1]
    assert "Caution: No weights can balance" in str(fit)
    with pytest.raises(OverlapError, match=r"'year' and 'sid'.*No estimand"):
        cfmatch.match(table, **CASTLE, cluster="sid", categorical=categorical, estimand="ATE")


def test_an_answer_that_a_few_units_carry_names_the_column_and_another_estimand(tmp_path):
    rng = np.random.default_rng(0)
    # The controls' ages end where the treated's begin, but for a handful.
    age = np.r_[rng.uniform(0, 1, 400), rng.uniform(1, 2, 4), rng.uniform(0.5, 2, 200)]
    table = pd.DataFrame({"age": age, "other": rng.normal(size=604), "t": np.arange(604) >= 404})
    table["y"] = table.age + table.t + rng.normal(size=604)
    roles = {"treatment": "t", "outcome": "y", "covariates": ["age", "other"]}
    with pytest.warns(CfmatchWarning, match=r"few of the controls.*in 'age'\..*estimand='ATO'"):
        fit = cfmatch.match(table, **roles, propensity_model=LogisticRegression(C=0.05))
    fit.save(tmp_path / "fit")
    assert "Caution: A few of the controls" in str(cfmatch.load(tmp_path / "fit"))
    cfmatch.match(table, **roles, estimand="ATO")


def test_codes_that_act_as_categories_are_pointed_out_and_measurements_are_not():
    table, roles, _ = TABLES["sites"](1)
    table["site"] = table.site.str[1:].astype(int)
    table["age"] = (50 + 10 * table.x0).round()
    roles["covariates"] = ["age", "x1", "site"]
    with pytest.warns(CfmatchWarning, match=r"categorical=\['site'\]"):
        cfmatch.match(table, **roles)
    assert cfmatch.match(table, **roles, categorical=["site"]).estimate == pytest.approx(1, abs=0.1)


def test_numbered_clusters_that_are_covariates_are_compared_within():
    table, roles, _ = TABLES["clustered_sites"](1)
    numbered = cfmatch.match(table.assign(site=table.site.str[1:].astype(int)), **roles)
    assert numbered.estimate == pytest.approx(1, abs=2.5 * numbered.std_error)
    assert len(numbered.balance()) == 32


def test_predictions_know_each_level_and_decline_one_that_an_arm_lacks(tmp_path):
    table, roles, _ = TABLES["sites"](1, 3000, 30)
    table.loc[table.site == "H3", "outcome"] += 3 * table.treated
    table = table[(table.site != "H4") | (table.treated == 0)]
    fit = cfmatch.match(table, **roles)
    new = pd.DataFrame({"x0": 0.0, "x1": 0.0, "site": ["H2", "H3", "H4", "new"]})
    with pytest.warns(CfmatchWarning, match="never saw 'new' in 'site'"):
        found = fit.predict(new)
    assert found.cate[:2].tolist() == pytest.approx([1, 4], abs=0.8)
    assert found.status.tolist() == ["matched", "matched", "abstained", "abstained"]
    fit.save(tmp_path / "fit")
    with pytest.warns(CfmatchWarning, match="never saw"):
        pd.testing.assert_frame_equal(cfmatch.load(tmp_path / "fit").predict(new), found)


def test_a_factor_gives_one_answer_as_codes_and_as_indicators():
    table, roles, _ = TABLES["sites"](1, 2000, 40)
    codes = cfmatch.match(table, **roles)
    indicators = cfmatch.match(table, **roles, geometry="mahalanobis", estimator="aipw")
    assert codes.estimate == pytest.approx(indicators.estimate, rel=1e-6)
    assert codes.std_error == pytest.approx(indicators.std_error, rel=1e-6)


@pytest.mark.parametrize("estimand", ["ATT", "ATE", "ATC"])
def test_the_balance_of_many_levels_is_that_of_their_indicators(estimand):
    table = TABLES["sites"](1, 400, 60)[0]
    flags = pd.get_dummies(table.site, prefix="site", prefix_sep="=").astype(float)
    table = pd.concat([table, flags], axis=1)
    given = {"treatment": "treated", "estimand": estimand, "geometry": cfmatch.geometry.PCA(1)}
    with warnings.catch_warnings(action="ignore"):  # one component leaves the sites unbalanced
        whole = cfmatch.design(table, covariates=["x0", "site"], **given).balance()
        apart = cfmatch.design(table, covariates=["x0", *flags], **given).balance()
    before = ["mean_treated", "mean_control", "smd_before", "ks_before", "variance_ratio_before"]
    pd.testing.assert_frame_equal(whole[before].sort_index(), apart[before].sort_index())


def test_a_factor_is_kept_beside_its_own_numbers():
    table, roles, _ = TABLES["sites"](1, 2000, 40)
    table["number"] = table.site.str[1:].astype(int)
    table["site"] = table.number.map("H{:02}".format)
    fit = cfmatch.match(table, **roles | {"covariates": ["x0", "number", "site"]})
    assert fit.estimate == pytest.approx(1, abs=0.15)
    assert "collinear" not in str(fit)


def test_numbers_that_confound_are_pointed_out_though_another_column_is_the_cluster():
    table, roles, _ = TABLES["sites"](1, 3000, 100, cluster="site")
    table["number"] = table.site.str[1:].astype(int)
    with pytest.warns(CfmatchWarning, match=r"categorical=\['number'\]"):
        cfmatch.match(table, **roles | {"covariates": ["x0", "number"]})


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_subgroups_that_split_every_stratum_keep_an_honest_error(estimand):
    rng, rows = np.random.default_rng(0), np.arange(600)
    table = pd.DataFrame({"couple": rows // 2, "sex": rows % 2, "x": rng.normal(size=600)})
    table["t"] = rng.integers(2, size=300).repeat(2) ^ table.sex
    table["y"] = table.t + table.x + rng.normal(size=600)
    roles = {"treatment": "t", "outcome": "y", "covariates": ["x", "sex"], "exact": ["couple"]}
    groups = cfmatch.match(table, **roles, estimand=estimand).by("sex")
    assert groups.std_error.tolist() == pytest.approx([np.sqrt(4 / 300)] * 2, rel=0.2)
