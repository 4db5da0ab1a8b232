"""Scores against the truth, and the ranking of geometries."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import COVARIATES, match, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression

import cfmatch
from cfmatch import InputError
from cfmatch.diagnostics import regret
from cfmatch.geometry import Coordinates, Embedding, Euclidean, Geometry
from cfmatch.kernels import opposite_arm_knn
from cfmatch.neighbors import Points

QUICK = {"outcome_model": LinearRegression(), "propensity_model": "e", "threads": 1}
ORACLE = Coordinates(["m0", "m1"])


@dataclass(frozen=True)
class AllTied(Geometry):
    name = "all_tied"

    def embed(self, cohort, nuisances):
        return Embedding(Points(np.zeros((len(cohort.arm), 1))), lambda rows: 0 * rows.x[:, :1])


@pytest.fixture
def table():
    table, rng = simulate(n=150), np.random.default_rng(1)
    for arm in (0, 1):
        missing = table[f"m{arm}"] + 0.5 * rng.standard_normal(len(table))
        table[f"y{arm}"] = table.y.where(table.t == arm, missing)
    return table.assign(w=rng.integers(1, 6, len(table)))


def score(table, **options):
    fit = match(table, **QUICK | {"estimand": "ATE"} | options)
    return fit, cfmatch.evaluate(fit, mu0=table.m0, mu1=table.m1, y0=table.y0, y1=table.y1)


def true_distances(table):
    return cdist(table[["m0", "m1"]], table[["m0", "m1"]], "cityblock")


def by_hand(table, fit, weights):
    """Each unit's scores, with a donor of weight w written out as w donors."""
    distances, tau = true_distances(table), (table.m1 - table.m0).to_numpy()
    rows = {}
    for i, pairs in fit.pairs.groupby("id"):
        other = 1 - table.t[i]
        mu, y = table[f"m{other}"].to_numpy(), table[f"y{other}"].to_numpy()
        pool = np.repeat(np.arange(len(table)), weights * (table.t == other))
        used = np.repeat(pairs.match_id.to_numpy(), weights[pairs.match_id])
        best = np.sort(distances[i, pool])[: len(used)].mean()
        closest = pool[np.argsort(abs(y[pool] - y[i]))[: len(used)]]
        error = abs(y[used].mean() - y[i])
        rows[i] = {
            "cnr": distances[i, used].mean() - best,
            "cnr_realized": error - abs(y[closest].mean() - y[i]),
            "oracle_distance": distances[i, used].mean(),
            "support_distance": best,
            "neighbor_error": abs(mu[used].mean() - mu[i]),
            "neighbor_error_realized": error,
            "effect_difference": abs(tau[used] - tau[i]).mean(),
            "pehe_matching": ((table.y[i] - y[used].mean()) * (-1) ** other - tau[i]) ** 2,
            "pehe_cate": (fit.units.cate[i] - tau[i]) ** 2,
        }
    return pd.DataFrame(rows).T


@pytest.mark.parametrize(
    "options",
    [{"k": 5}, {"k": "auto", "abstain": 0.3}, {"k": 3, "sampling_weights": "w", "estimand": "ATT"}],
)
def test_scores_equal_those_worked_out_unit_by_unit(table, options):
    fit, scores = score(
        table, geometry="auto" if options["k"] == "auto" else "euclidean", **options
    )
    weights = table.w.to_numpy() ** ("sampling_weights" in options)
    units = by_hand(table, fit, weights)
    expected = units.apply(np.average, weights=weights[units.index])
    expected[["pehe_matching", "pehe_cate"]] **= 0.5
    np.testing.assert_allclose(scores[expected.index], expected)
    assert scores.max_regret == pytest.approx(units.cnr.max())
    assert scores.units == (fit.units.k > 0).sum()
    assert scores.regret_bound_holds == scores.bias_bound_holds == 1


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_oracle_has_no_regret_even_among_ties(table, weights):
    _, scores = score(
        table.round({"m0": 0, "m1": 0}), geometry=ORACLE, k=5, sampling_weights=weights
    )
    np.testing.assert_allclose(scores[["cnr", "epsilon", "eta"]], 0, atol=1e-9)
    assert scores.regret_bound_holds == scores.bias_bound_holds == 1


def test_tying_every_donor_has_the_regret_of_a_random_choice(table):
    distances = true_distances(table)[table.t == 1][:, table.t == 0]
    expected = distances.mean() - np.sort(distances)[:, :5].mean()
    assert score(table, geometry=AllTied(), k=5, estimand="ATT")[1].cnr == pytest.approx(expected)


def test_epsilon_is_the_largest_error_on_the_pairs_of_the_proof(table):
    learned, true = cdist(table[COVARIATES], table[COVARIATES]), true_distances(table)
    barred = np.where(np.equal.outer(*[table.t.to_numpy()] * 2), np.inf, 0)
    pairs = np.hstack([np.argsort(d + barred)[:, :2] for d in (learned, true)])
    _, scores = score(table, geometry=Euclidean(standardize=False), k=2)
    assert scores.epsilon == pytest.approx(np.take_along_axis(abs(learned - true), pairs, 1).max())
    assert scores.regret_bound == 2 * scores.epsilon


def test_row_order_dropped_rows_and_batches_change_no_score(table, monkeypatch):
    _, expected = score(table, k=5)
    monkeypatch.setattr(regret, "_PAIRS_AT_ONCE", 200)
    untidy = table.reindex(range(160)).sample(frac=1, random_state=0)
    pd.testing.assert_series_equal(score(untidy, k=5, missing="drop")[1], expected)


def test_a_truth_that_cannot_be_used_is_named(table):
    fit, _ = score(table)
    for truth, message in [
        ({"mu0": table.m0[1:]}, "mu0 has the shape"),
        ({"mu1": table.m1.mask(table.index == 7)}, "mu1 is missing or infinite .* position 7"),
        ({"mu0": table.m0[::-1]}, "another order"),
        ({"mu0": "m0"}, "Give the column itself"),
        ({"mu0": ["low"] * len(table)}, "must hold numbers"),
        ({"y0": table.y0}, "Give both y0 and y1"),
    ]:
        with pytest.raises(InputError, match=message):
            cfmatch.evaluate(fit, **{"mu0": table.m0, "mu1": table.m1} | truth)
    with pytest.raises(InputError, match="result of cfmatch"):
        cfmatch.evaluate(table, mu0=table.m0, mu1=table.m1)
    assert np.isnan(cfmatch.evaluate(fit, mu0=table.m0, mu1=table.m1).cnr_realized)


@pytest.mark.parametrize("slack", [0.0, 0.3, 3.0])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(12, 400),
    k=st.integers(1, 4),
    error=st.sampled_from([0.0, 0.001, 0.03, 1.0]),
    digits=st.sampled_from([0, 1, 9]),
    w=st.tuples(st.floats(0.2, 3), st.floats(0.2, 3)),
)
def test_theorem_1_holds_for_every_unit(slack, seed, n, k, error, digits, w):
    rng, w = np.random.default_rng(seed), np.array(w)
    mu, arm = rng.standard_normal((n, 2)).round(digits), rng.permutation(n) % 3 == 0
    z = mu + error * rng.uniform(-1, 1, mu.shape)
    true = cdist(mu * w, mu * w, "cityblock")
    bound = 2 * abs(cdist(z * w, z * w, "cityblock") - true).max() + slack + 1e-12
    found, _ = opposite_arm_knn(z, arm, k, weights=w, slack=slack, threads=1)
    support = np.sort(np.where(arm[:, None] == arm, np.inf, true))[:, :k].mean(axis=1)
    assert (np.take_along_axis(true, found, 1).mean(axis=1) - support <= bound).all()
    other = (~arm).astype(int)
    bias = mu[found, other[:, None]].mean(axis=1) - mu[np.arange(n), other]
    assert (abs(bias) <= (support + bound) / w[other]).all()


def compare(table, **options):
    roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "repeats": 1}
    return cfmatch.compare_geometries(table, **roles | QUICK | options)


def test_with_the_truth_the_table_is_ranked_by_what_evaluate_gives(table):
    geometries = ["euclidean", Coordinates(["d"]), ORACLE, "auto"]
    ranked = compare(
        pl.from_pandas(table), geometries=geometries, mu0="m0", mu1=table.m1.to_numpy()
    )
    assert ranked.cnr.is_monotonic_increasing
    assert "m0" in ranked.index[0]
    assert "'d'" in ranked.index[-1]
    for name in ("euclidean", "auto"):
        expected = score(table, geometry=name, k=5, estimand="ATT")[1]
        assert ranked.cnr[name] == pytest.approx(expected.cnr)


def test_without_the_truth_the_table_is_ranked_by_placebo_matching(table):
    def errors(columns, metric):
        distances = cdist(table[columns], table[columns], metric)
        distances[np.not_equal.outer(*[table.t.to_numpy()] * 2)] = np.inf
        return (table.y - table.y.to_numpy()[np.argsort(distances)[:, 1:6]].mean(axis=1)) ** 2

    raw, best = errors(COVARIATES, "euclidean"), errors(["m0", "m1"], "cityblock")
    ranked = compare(table, geometries=[Euclidean(standardize=False), ORACLE])
    assert list(ranked) == ["rank", "placebo_mse", "behind_best", "std_error"]
    np.testing.assert_allclose(ranked.placebo_mse, [best.mean(), raw.mean()])
    np.testing.assert_allclose(ranked.std_error, [0, (raw - best).sem()], rtol=0.01)


def test_coordinates_that_hold_the_outcome_cannot_win_placebo_matching(table):
    ranked = compare(table, geometries=["occ_raw", "euclidean"])
    assert list(ranked.index) == ["euclidean", "occ_raw"]
    assert ranked.loc["occ_raw"].isna().all()


def test_the_default_geometries_share_one_fit_of_the_nuisances(table):
    fits = []

    class Counted(LinearRegression):
        def fit(self, x, y):
            fits.append(len(y))
            return super().fit(x, y)

    assert len(compare(table, outcome_model=Counted(), folds=3)) > 3
    assert len(fits) == 2 * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"geometries": []}, "list of names"),
        ({"geometries": "auto"}, "list of names"),
        ({"geometries": ["auto", "euclidian"]}, "Did you mean 'euclidean'"),
        ({"geometry": "auto"}, "geometries="),
        ({"k": "auto"}, "whole number"),
        ({"mu0": "m0"}, "Give both mu0 and mu1"),
        ({"y0": "y0", "y1": "y1"}, "Give both mu0 and mu1"),
        ({"mu0": "m0", "mu1": "mu1"}, "not in the table"),
    ],
)
def test_a_bad_comparison_is_refused(table, options, message):
    with pytest.raises(InputError, match=message):
        compare(table, **options)
