"""The default learners, against simulated truth."""

import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import match, simulate
from sklearn.linear_model import Ridge

import cfmatch
from cfmatch import datasets
from cfmatch.learn.linear import expit, logistic, posterior
from cfmatch.learn.propensity import PROPENSITY_LEARNER
from cfmatch.learn.training import Training


def fit_surfaces(x, mu0, tau, seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    t = rng.random(len(x)) < 1 / (1 + np.exp(-0.5 * x[:, 0]))
    table = pd.DataFrame(x).assign(t=t, y=mu0 + t * tau + noise * rng.standard_normal(len(x)))
    return match(table, covariates=list(range(x.shape[1]))).units


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


X = np.random.default_rng(5).standard_normal((1000, 12))
INDEX = X @ np.resize([0.3, -0.3], 12)


@pytest.mark.parametrize(
    ("mu0", "tau"),
    [
        pytest.param(2 * X[:, 3] * X[:, 7], 1 + X[:, 1] * X[:, 2], id="pure interactions"),
        pytest.param(3.0 * (X[:, 0] > 0.4) * (X[:, 1] < 0), 2.0 * (X[:, 2] > -0.7), id="steps"),
        pytest.param(2 * np.sin(INDEX), 2 * np.tanh(INDEX), id="one direction"),
        pytest.param(np.abs(X).sum(axis=1) / 2, INDEX, id="spread over every column"),
    ],
)
def test_different_kinds_of_surface_are_found(mu0, tau):
    units = fit_surfaces(X, mu0, tau)
    assert rmse(units.mu0, mu0) < 0.3 * mu0.std()
    assert rmse(units.cate, tau) < 0.3 * tau.std()


def test_a_constant_effect_stays_nearly_constant():
    assert rmse(fit_surfaces(X, np.sin(2 * X[:, 0]) + X[:, 1], 1.0).cate, 1.0) < 0.08


def test_a_noiseless_outcome_is_fitted():
    assert rmse(fit_surfaces(X, X[:, 0] - X[:, 1], 2.0, noise=0).cate, 2.0) < 0.005


def test_a_cohort_larger_than_the_search_sample_uses_every_row():
    x = np.random.default_rng(1).standard_normal((40_000, 3))
    units = fit_surfaces(x, x[:, 1] ** 2, x[:, 2], noise=2)
    assert rmse(units.cate, x[:, 2]) < 0.07  # the 4,500 searched rows alone would leave 0.085
    assert rmse(units.propensity, 1 / (1 + np.exp(-0.5 * x[:, 0]))) < 0.02


def test_the_propensity_finds_an_interaction():
    truth = 1 / (1 + np.exp(1 - 1.2 * X[:, 2] * X[:, 5]))
    table = pd.DataFrame(X).assign(t=np.random.default_rng(0).random(1000) < truth, y=INDEX**2)
    assert rmse(match(table, covariates=list(range(12))).units.propensity, truth) < truth.std() / 2


def test_the_default_has_under_a_fifth_of_raw_matchings_regret():
    sample = datasets.nuisance(0, n=600, nuisance_dims=10)
    roles = {"treatment": "treated", "outcome": "outcome", "covariates": sample.covariates}
    ranking = cfmatch.compare_geometries(
        sample.table(), **roles, geometries=["euclidean", "auto"], mu0=sample.mu0, mu1=sample.mu1
    )
    assert ranking.cnr["auto"] < ranking.cnr["euclidean"] / 5


def test_new_rows_get_their_effect(fit, table):
    new = simulate(9, 200).set_axis(range(500, 700))
    predicted = fit.predict(new[list("abcd")])
    assert predicted.index.equals(new.index)
    assert rmse(predicted.cate, new.m1 - new.m0) < 0.2
    assert (predicted.status == "matched").mean() > 0.9
    assert fit.predict(table).cate.to_numpy() == pytest.approx(fit.units.cate)
    assert fit.predict(new[:0]).shape == (0, 2)


def test_new_rows_unlike_the_cohort_are_declined(table):
    table["d"] = np.where((table.t == 1) & (table.c > 1.5), "rare", np.resize(["u", "v"], 400))
    new = pd.DataFrame({"a": [0, 9, 0, 0], "b": 0, "c": 0, "d": ["u", "u", "rare", "new"]})
    predicted = match(table).predict(new)
    assert predicted.status.tolist() == ["matched", "abstained", "abstained", "abstained"]
    assert np.isnan(predicted.cate[3])


def test_a_result_survives_pickling(fit, table):
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(fit)).predict(table), fit.predict(table)
    )


def test_one_wild_value_does_not_erase_a_confounder(table):
    clean = match(table).estimate
    table.loc[0, "a"] = 99_999
    assert match(table, as_is=["a"]).estimate == pytest.approx(clean, abs=0.1)
    table.loc[0, "a"] = 99_999_999
    with pytest.raises(cfmatch.InputError, match=r"'a'.*9999999"):
        match(table, as_is=["a"])


def test_unequal_sampling_weights_invent_no_propensity(table):
    rng = np.random.default_rng(0)
    table = table.assign(t=rng.random(400) < 0.5, w=rng.lognormal(0, 2, 400))
    fits = [match(table, sampling_weights="w", seed=seed) for seed in range(4)]
    assert np.mean([fit.units.propensity.std() for fit in fits]) < 0.08


def rank_by_placebo(table, geometries, **options):
    roles = {"treatment": "t", "outcome": "y", "covariates": list("abcd"), "repeats": 1}
    return cfmatch.compare_geometries(table, geometries=geometries, **roles | options).placebo_mse


def test_cluster_mates_do_not_give_a_placebo_outcome_away(table):
    rng, group = np.random.default_rng(0), np.arange(400) % 20
    table = table.assign(g=group, t=group % 2, d=rng.standard_normal(20)[group])
    table["y"] = 2 * table.a + 2.5 * rng.standard_normal(20)[group]
    geometries = [cfmatch.geometry.Coordinates([column]) for column in "da"]
    assert "'a'" in rank_by_placebo(table, geometries, cluster="g").index[0]


def test_no_geometry_wins_placebo_matching_on_pure_noise():
    gaps = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.standard_normal((200, 21))).assign(t=np.arange(200) % 2)
        options = {"covariates": list(range(20)), "outcome": 20, "outcome_model": Ridge()}
        scores = rank_by_placebo(table, ["euclidean", "hybrid"], propensity_model=0.5, **options)
        gaps.append(scores["hybrid"] - scores["euclidean"])
    assert np.mean(gaps) > -0.05


def test_a_small_table_still_grows_a_forest():
    table = simulate(0, 36).assign(t=np.arange(36) % 2)
    table["y"] = 5 * table.t * np.sign(table.a)
    pairs = match(table, geometry="forest", k=1).pairs
    sides = np.sign(table.a.to_numpy())
    assert np.mean(sides[pairs.id] == sides[pairs.match_id]) > 0.8


def test_the_posterior_is_exact_when_penalties_differ_by_many_orders():
    gram, penalties = np.diag([1.0, 2.0]), np.array([0.0, 1e20])
    fit = posterior(gram, np.array([3.0, 1e20]), penalties)
    assert fit.coefficients == pytest.approx([3, 1])


def test_a_logistic_fit_recovers_from_a_start_where_full_steps_diverge():
    rng = np.random.default_rng(2)
    z = rng.normal(size=300)
    y, design = (rng.random(300) < expit(z)) * 1.0, np.vander(z, 4, increasing=True)
    found = logistic(design, y, np.ones(300), np.array([-1, 0, 1, 1]), np.array([0, 2.5, 0, 0]))
    assert found == pytest.approx([0, 1, 0, 0], abs=0.3)


def test_the_propensity_stays_near_the_truth_on_a_sample_that_overshoots():
    rng = np.random.default_rng(129)
    x = rng.normal(size=(300, 3))
    x[:, 1] = 0.9 * x[:, 0] + 0.44 * x[:, 1]
    arm = rng.random(300) < expit(x[:, 0])
    logits = PROPENSITY_LEARNER.fit(Training(x, arm, arm * 1.0, np.ones(300), 0)).predict(x)[:, 0]
    assert np.abs(expit(logits) - expit(x[:, :1])).mean(axis=0).max() < 0.1
