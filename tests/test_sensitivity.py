"""Bounds under hidden confounding, against simulated truth and closed forms."""

import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match, simulate
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

import cfmatch
from cfmatch.datasets import hidden_confounding
from cfmatch.inference.sensitivity import e_value


def quick(table, **options):
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    return match(table, threads=1, **models | options)


def true_confounding():
    """The ATT of `hidden_confounding`, and its confounder's shares and rho, by quadrature."""
    sample = hidden_confounding(99, n=100_000)
    score, arm = sample.x[:, :3] @ [0.7, -0.5, 0.3], sample.arm == 1
    long = sample.propensity
    hidden = (np.log(long / (1 - long)) - score) / 1.1
    nodes, mass = np.polynomial.hermite_e.hermegauss(20)
    chances = expit(score[:, None] + 1.1 * nodes) * mass / mass.sum()
    short, moment = chances.sum(axis=1), chances @ nodes
    missed = 1.15 * (hidden - np.where(arm, moment / short, -moment / (1 - short)))
    # The weights' mean squares are proportional to the mean odds of treatment.
    odds_long, odds_short = long / (1 - long), short / (1 - short)
    treatment_share = 1 - odds_short.mean() / odds_long.mean()
    gap = ~arm * (odds_long - odds_short)
    rho = np.mean(missed * gap) / (missed.std() * np.sqrt(odds_long.mean() - odds_short.mean()))
    truth = np.average(sample.mu1 - sample.mu0, weights=long)
    return truth, missed.var() / (missed.var() + 0.4**2), treatment_share, rho


@pytest.mark.parametrize("seeds", [1, pytest.param(10, marks=pytest.mark.heavy)])
def test_the_true_strength_covers_what_the_default_interval_misses(seeds):
    truth, *shares, rho = true_confounding()
    counts = np.zeros(4, dtype=int)
    for seed in range(seeds):
        sample = hidden_confounding(seed)
        roles = {"treatment": "treated", "outcome": "outcome", "covariates": sample.covariates}
        fit = cfmatch.match(sample.table(), **roles, repeats=1, threads=1)
        worst, exact = (fit.sensitivity(*shares, rho=r, benchmarks=[]) for r in (1.0, rho))
        spans = (fit.conf_int, worst.bounds, worst.conf_bounds, exact.conf_bounds)
        counts += [low < truth < high for low, high in spans]
    print(f"truth, shares, rho: {np.round([truth, *shares, rho], 3)}; covered: {counts}")
    assert list(counts[:3]) == [0, seeds, seeds]
    assert counts[3] >= 0.9 * seeds


@pytest.mark.parametrize(
    ("ratio", "published"), [(3.9, 7.26), (1.8, 3.0), (10.73, 20.95), (0.8, 1.81), (1.0, 1.0)]
)
def test_e_values_equal_vanderweele_and_dings(ratio, published):
    assert e_value(ratio) == pytest.approx(published, abs=0.005)


def test_a_continuous_outcome_uses_the_standardised_effect(fit):
    found, spread = fit.sensitivity(benchmarks=[]), simulate().y.std()
    assert found.e_value == pytest.approx(e_value(np.exp(0.91 * fit.estimate / spread)))
    assert found.e_value_interval == pytest.approx(e_value(np.exp(0.91 * fit.conf_int[0] / spread)))


def test_a_binary_outcome_uses_the_risk_ratio(table):
    table["y"] = (table.y > 2).astype(int)
    fit = match(table, threads=1)
    found, risk = fit.sensitivity(benchmarks=[]), table.y[table.t == 1].mean()
    assert found.e_value == pytest.approx(e_value(risk / (risk - fit.estimate)))
    assert 1 < found.e_value_interval < found.e_value


@pytest.mark.parametrize(
    "options",
    [
        {"estimand": "ATT", "cluster": "site"},
        {"estimand": "ATC", "sampling_weights": "w"},
        {"estimand": "ATO"},
        {"estimand": "ATO", "propensity_model": "e"},
        {"estimand": "ATE", "propensity_model": 0.4},
        {"estimator": "matching"},
        {"geometry": "mahalanobis"},
    ],
)
def test_bounds_grow_from_the_interval_and_reach_zero_at_the_robustness_value(table, options):
    fit = quick(table.assign(site=table.index // 8, w=1 + table.index % 3), **options)
    none = fit.sensitivity(0, 0)
    assert none.bounds == pytest.approx((fit.estimate, fit.estimate))
    assert none.conf_bounds == pytest.approx(fit.conf_int)
    assert not none.benchmarks.isna().any(axis=None)
    value, nearer = none.robustness_value, none.robustness_value_interval
    assert 0 < nearer < value < 1
    assert fit.sensitivity(value, value, benchmarks=[]).bounds[0] == pytest.approx(0, abs=1e-9)
    limit = fit.sensitivity(nearer, nearer, benchmarks=[]).conf_bounds[0]
    assert limit == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "ATC", "ATO"])
def test_the_bias_equals_its_closed_form_under_sampling_weights(estimand):
    rng, n = np.random.default_rng(0), 8000
    table = pd.DataFrame(rng.standard_normal((n, 4)), columns=COVARIATES)
    table["e"], table["w"] = expit(0.7 * table.a), np.where(table.a > 0, 3.0, 1.0)
    table["t"] = (rng.random(n) < table.e).astype(int)
    table["y"] = table.a + table.t + 2 * rng.standard_normal(n)
    fit = quick(table, estimand=estimand, propensity_model="e", sampling_weights="w")
    e, mass = table.e, table.w / table.w.sum()
    tilt = {"ATE": e**0, "ATT": e, "ATC": 1 - e, "ATO": e * (1 - e)}[estimand]
    scale = 2 * np.sqrt(mass @ (tilt**2 / (e * (1 - e)))) / (mass @ tilt)
    high = fit.sensitivity(0.25, 0.5, benchmarks=[]).bounds[1]
    assert high - fit.estimate == pytest.approx(0.5 * scale, rel=0.04)


def test_negating_the_outcome_mirrors_the_bounds(table):
    up, down = (quick(table.assign(y=sign * table.y)).sensitivity() for sign in (1, -1))
    assert down.conf_bounds == pytest.approx((-up.conf_bounds[1], -up.conf_bounds[0]))
    assert down.robustness_value_interval == pytest.approx(up.robustness_value_interval)
    assert down.e_value_interval == pytest.approx(up.e_value_interval)


def test_an_interval_that_holds_zero_needs_no_confounder(table):
    found = quick(table.assign(y=np.random.default_rng(1).standard_normal(400))).sensitivity()
    assert (found.robustness_value_interval, found.e_value_interval) == (0, 1)
    assert "includes zero" in " ".join(repr(found).split())


def test_an_extreme_weight_widens_the_bounds(table):
    calm = quick(table, propensity_model="e").sensitivity()
    table.loc[table.index[table.t == 0][0], "e"] = 0.999
    wild = quick(table, propensity_model="e").sensitivity()
    assert np.isfinite([*wild.conf_bounds, wild.robustness_value_interval]).all()
    assert np.diff(wild.bounds) > 3 * np.diff(calm.bounds)
    assert "extreme weights" in wild.notes[0]


def test_benchmarks_recover_a_confounders_shares_and_ignore_noise():
    rng, n = np.random.default_rng(0), 2000
    table = pd.DataFrame(rng.standard_normal((n, 14))).add_prefix("x")
    table["group"] = rng.choice(["p", "q", "r"], n)
    table.loc[::9, "x1"] = np.nan
    covariates, high = list(table), table.group == "q"
    table["t"] = (rng.random(n) < np.where(high, 0.8, 0.4)).astype(int)
    table["y"] = table.t + 1.5 * high + 0.5 * table.x0 + rng.standard_normal(n)
    fit = match(table, covariates=covariates, estimand="ATE", threads=1)
    found = fit.sensitivity().benchmarks
    assert (len(found), found.index[0]) == (5, "group")
    # The group is a half of the treated and a seventh of the controls, who are 7 in 15.
    outcome_share = 1.5**2 * (8 / 15 / 4 + 7 / 15 * 6 / 49)
    treatment_share = (1 / 3 / 0.16 + 2 / 3 / 0.24) * (8 / 15 * 7 / 15) - 1
    assert list(found.iloc[0, :2]) == pytest.approx([outcome_share, treatment_share], rel=0.25)
    named = fit.sensitivity(benchmarks=["x1", "x0", "group"]).benchmarks
    assert named.loc["x1", ["outcome_share", "treatment_share"]].max() < 0.005
    assert named.loc["x0", "outcome_share"] == pytest.approx(0.25, rel=0.25)
    assert named.loc["x0", "treatment_share"] < 0.005
    assert named.loc["group"].equals(found.loc["group"])


def test_a_near_copy_adds_little_to_its_original(table):
    rng = np.random.default_rng(1)
    table["twin"] = table.a + 0.05 * rng.standard_normal(len(table))
    alone = quick(table).sensitivity(benchmarks="a").benchmarks
    beside = quick(table, covariates=[*COVARIATES, "twin"]).sensitivity(benchmarks="a").benchmarks
    assert beside.outcome_share["a"] < alone.outcome_share["a"] / 10


def test_one_covariate_and_a_tiny_sample_still_give_numbers():
    fit = match(simulate(n=12), covariates=["a"], geometry="mahalanobis", threads=1)
    found = fit.sensitivity()
    assert "nan" not in repr(found)
    assert list(found.benchmarks.index) == ["a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"outcome_share": 1}, "outcome_share is 1"),
        ({"treatment_share": -0.1}, "treatment_share is -0.1"),
        ({"treatment_share": float("nan")}, "treatment_share is nan"),
        ({"rho": 1.01}, "rho is 1.01"),
        ({"rho": "high"}, "rho is 'high'"),
        ({"benchmarks": ["y"]}, "'y', which is not a covariate"),
        ({"benchmarks": [["a", "b"]]}, "not a covariate"),
        ({"benchmarks": 3}, "Use a list"),
    ],
)
def test_bad_arguments_are_named(fit, arguments, message):
    with pytest.raises(cfmatch.InputError, match=message):
        fit.sensitivity(**arguments)
