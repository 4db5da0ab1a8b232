import pickle
from dataclasses import FrozenInstanceError
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import special, stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

import cfmatch
from cfmatch.inference.joint import LargestOf

ARMS = ("placebo", "high", "low")
KNOWN = {arm: f"e_{arm}" for arm in ARMS}
QUICK = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}


def simulate(seed=0, n=300, slope=0.7):
    """Confounded arms whose means are 0, 2 and 1, with the truth in unused columns."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((n, 3)), columns=list("abc"))
    a, b, c = table.to_numpy().T
    logits = slope * np.c_[0 * a, a, b]
    mu = (a + np.sin(b))[:, None] + np.c_[0 * a, 2 + c, 1 - 0.5 * a]
    arm = (logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    table[list(KNOWN.values())] = special.softmax(logits, axis=1)
    table[list(ARMS)] = mu
    noise = 0.5 * rng.standard_normal(n)
    return table.assign(t=np.take(ARMS, arm), y=mu[np.arange(n), arm] + noise)


def match(table, **options):
    roles = {"treatment": "t", "control": "placebo", "outcome": "y", "covariates": list("abc")}
    return cfmatch.match_arms(table, **roles | {"folds": 3, "repeats": 1} | options)


def wide(fit, column):
    return fit.units[column].to_numpy().reshape(len(fit.arms), -1).T


@pytest.fixture(scope="module")
def fit():
    return match(simulate())


def test_contrasts_recover_the_truth_that_raw_means_miss(fit):
    assert list(fit.contrasts.index) == [("high", "placebo"), ("low", "placebo"), ("low", "high")]
    truth = simulate()[list(ARMS)].mean().to_numpy()
    effects = np.array([truth[1] - truth[0], truth[2] - truth[0], truth[2] - truth[1]])
    assert np.abs(fit.contrasts.estimate - effects).max() < 0.2
    assert fit.means.unadjusted["high"] - fit.means.unadjusted["placebo"] - effects[0] > 0.35
    assert np.sqrt(np.mean((wide(fit, "mu") - simulate()[list(ARMS)].to_numpy()) ** 2)) < 0.35


def test_arms_that_differ_by_a_large_constant_still_share_their_surfaces(fit):
    table, shift = simulate(), {"placebo": 0, "high": 5, "low": 10}
    moved = match(table.assign(y=table.y + table.t.map(shift)))
    errors = [
        np.std(mu - table[list(ARMS)].to_numpy())
        for mu in (wide(fit, "mu"), wide(moved, "mu") - list(shift.values()))
    ]
    assert errors[1] < 1.25 * errors[0]


@pytest.mark.parametrize("clustered", [False, True])
def test_estimates_and_errors_equal_aipw_by_hand(clustered):
    table = simulate().assign(w=lambda t: 1 + np.abs(t.c), g=np.arange(300) // 5)
    options = {"propensity_model": KNOWN, "sampling_weights": "w"}
    fit = match(table, **QUICK | options, cluster="g" if clustered else None)
    mu, share = wide(fit, "mu"), (table.w / table.w.sum()).to_numpy()[:, None]
    inverse = share * (table.t.to_numpy()[:, None] == ARMS) / table[[*KNOWN.values()]].to_numpy()
    inverse /= inverse.sum(axis=0)
    scores = share * mu + inverse * (table[["y"]].to_numpy() - mu)
    influence = scores - share * scores.sum(axis=0)
    np.testing.assert_allclose(fit.means.estimate, scores.sum(axis=0))
    np.testing.assert_allclose(wide(fit, "weight") / 300, inverse)
    if clustered:
        influence, inverse = (v.reshape(60, 5, 3).sum(axis=1) for v in (influence, inverse))
    sizes = 1 / (inverse**2).sum(axis=0)
    for (j, i), row in zip(combinations(range(3), 2), fit.contrasts.itertuples(), strict=True):
        freedom = min(sizes[i], sizes[j]) - 1
        error = np.linalg.norm(influence[:, i] - influence[:, j]) * (1 + clustered / freedom) ** 0.5
        assert row.estimate == pytest.approx(scores[:, i].sum() - scores[:, j].sum())
        assert row.std_error == pytest.approx(error)
        assert row.conf_high - row.estimate == pytest.approx(stats.t.ppf(0.975, freedom) * error)


@pytest.mark.parametrize("count", [2, 3, 6, 20])
def test_equal_independent_arms_give_tukeys_range(count):
    rows = np.array([a - b for a, b in combinations(np.eye(count), 2)])
    family, tukey = LargestOf.contrasts(rows, np.eye(count)), stats.studentized_range(count, np.inf)
    critical = stats.norm.ppf((1 + family.level_of_each(0.95)) / 2)
    assert critical == pytest.approx(tukey.ppf(0.95) / 2**0.5, abs=0.003)
    for z in (1.0, 2.5, 4.0):
        expected = tukey.sf(z * 2**0.5)
        assert family.adjusted(2 * stats.norm.sf(z)) == pytest.approx(expected, rel=0.02)


def test_unequal_correlated_arms_agree_with_simulation():
    rng = np.random.default_rng(1)
    root = rng.standard_normal((4, 4)) * [[1], [0.2], [5], [1]]
    rows = np.array([a - b for a, b in combinations(np.eye(4), 2)])
    z = rows @ root @ rng.standard_normal((4, 400_000))
    largest = np.abs(z / np.linalg.norm(rows @ root, axis=1, keepdims=True)).max(axis=0)
    each = LargestOf.contrasts(rows, root @ root.T).level_of_each(0.9)
    assert np.mean(largest < stats.norm.ppf((1 + each) / 2)) == pytest.approx(0.9, abs=0.002)


def test_a_joint_interval_ends_at_zero_at_the_level_of_its_adjusted_p():
    table = simulate().assign(y=lambda t: t.y - 0.8 * (t.t == "low"))
    row = match(table, **QUICK).contrasts.loc["low", "placebo"]
    assert row.p_value < row.p_adjusted < 3 * row.p_value
    again = match(table, **QUICK, level=1 - row.p_adjusted).contrasts.loc["low", "placebo"]
    assert min(abs(again.joint_low), abs(again.joint_high)) < 1e-6


def test_neighbours_are_the_nearest_under_all_surfaces_and_propensities():
    table = simulate()
    fit = match(table, **QUICK, k=3, abstain=None)
    mu, received = wide(fit, "mu"), table.t.to_numpy()[:, None] == ARMS
    sigma = np.sqrt(np.mean((table.y - mu[received]) ** 2))
    z = np.c_[mu, sigma / 8 * special.logit(wide(fit, "propensity"))]
    np.testing.assert_allclose(wide(fit, "propensity").sum(axis=1), 1)
    for arm, pairs in fit.pairs.groupby("arm"):
        donors, asking = np.flatnonzero(table.t == arm), np.flatnonzero(table.t != arm)
        distances = np.abs(z[asking, None] - z[donors]).sum(axis=2)
        nearest = donors[np.argsort(distances)[:, :3]]
        np.testing.assert_array_equal(pairs.match_id, nearest.ravel())
        np.testing.assert_allclose(pairs.distance, np.sort(distances)[:, :3].ravel())
        expected = table.y.to_numpy().copy()
        expected[asking] = expected[nearest].mean(axis=1)
        np.testing.assert_allclose(fit.counterfactuals[arm], expected)


def test_bias_bounds_hold_and_k_varies(fit):
    table, pairs, units = simulate(), fit.pairs, fit.units.set_index(["arm", "id"])
    truth = table[list(ARMS)].T.stack()
    donors = pairs.weight * truth[list(zip(pairs.arm, pairs.match_id, strict=True))].to_numpy()
    means = donors.groupby([pairs.arm, pairs.id]).sum()
    bias = (means - truth[means.index]).abs()
    assert (bias <= units.bias_bound[means.index]).mean() > 0.9
    assert units.k.nunique() > 5
    assert ((units.status == "observed") == (units.k == 0)).all()


def test_abstention_marks_units_and_moves_no_contrast(fit):
    limit = fit.units.rmse.median()
    strict = match(simulate(), abstain=limit)
    units = strict.units
    assert ((units.status == "abstained") == (units.rmse > limit)).all()
    assert (units.counterfactual.isna() == (units.rmse > limit)).all()
    pd.testing.assert_frame_equal(strict.contrasts, fit.contrasts)


def test_only_the_arm_that_lacks_a_level_abstains_for_it():
    table = simulate().assign(s=lambda t: (t.index < 30) & (t.t != "low"))
    fit = match(table, **QUICK, covariates=list("abcs"), abstain=100.0)
    assert (wide(fit, "status")[table.s] == "abstained").all(axis=0).tolist() == [0, 0, 1]
    assert not fit.counterfactuals.loc[table.s, ["placebo", "high"]].isna().any(axis=None)
    assert "Arm 'low' against the rest. Found in one arm only: 's=1'" in repr(fit)


def test_no_outcome_reaches_its_own_surfaces(fit):
    table = simulate()
    table.loc[7, "y"] += 25
    before, after = wide(fit, "mu"), wide(match(table), "mu")
    np.testing.assert_array_equal(before[7], after[7])
    assert (before != after).any(axis=0).all()


@pytest.mark.parametrize("tied", [False, True])
def test_row_order_labels_and_threads_change_no_number(tied):
    table = simulate().assign(id=np.arange(300), g=np.arange(300) % 50, t=np.tile(ARMS, 100))
    if tied:
        table[list("abc")] = 1.0 * (table[list("abc")] > 0)
    names = {"placebo": "z", "high": "y", "low": "x"}
    other = table.sample(frac=1, random_state=0).assign(t=lambda t: t.t.map(names))
    options = {"id": "id", "cluster": "g" if tied else None}
    first, second = match(table, **options, threads=1), match(other, **options, control="z")
    assert second.arms == ("z", "x", "y")
    np.testing.assert_array_equal(first.means, second.means.loc[list("zyx")])
    np.testing.assert_array_equal(first.contrasts[:2], second.contrasts.iloc[[1, 0]])
    np.testing.assert_array_equal(
        first.counterfactuals, second.counterfactuals.sort_index()[list("zyx")]
    )


def test_a_categorical_gives_the_order_of_the_arms(fit):
    levels = pd.CategoricalDtype(["low", "unused", "placebo", "high"])
    again = match(simulate().astype({"t": levels}))
    assert again.arms == ("placebo", "low", "high")
    np.testing.assert_array_equal(again.means.loc[list(ARMS)], fit.means)
    assert again.contrasts.estimate["high", "low"] == -fit.contrasts.estimate["low", "high"]


def test_labels_that_differ_in_case_or_outer_spaces_are_one(fit):
    table = simulate()
    table.loc[::7, "t"] = " " + table.t[::7].str.upper()
    again = match(pl.DataFrame(table.to_dict("list")), control="Placebo ")
    pd.testing.assert_frame_equal(again.contrasts, fit.contrasts)


def test_match_points_to_match_arms():
    with pytest.raises(cfmatch.InputError, match="match_arms"):
        cfmatch.match(simulate(), treatment="t", outcome="y", covariates=["a"])


def test_two_arms_agree_with_match():
    table = simulate(n=600).query("t != 'low'")
    row = match(table, **QUICK).contrasts.iloc[0]
    roles = {"treatment": "t", "treated": "high", "outcome": "y", "covariates": list("abc")}
    two = cfmatch.match(table, **roles, **QUICK, estimand="ATE")
    assert row.estimate == pytest.approx(two.estimate, abs=0.5 * two.std_error)
    assert row.std_error == pytest.approx(two.std_error, rel=0.1)
    assert (row.joint_low, row.p_adjusted) == pytest.approx((row.conf_low, row.p_value))


def test_the_propensity_rescues_a_useless_outcome_model():
    fit = match(simulate(n=4000), **QUICK | {"outcome_model": DummyRegressor()})
    assert (np.abs(fit.contrasts.estimate - [2, 1, -1]) < 0.15).all()
    assert fit.means.unadjusted["high"] - fit.means.unadjusted["placebo"] > 2.35


def test_five_numbered_arms_with_a_binary_outcome():
    rng = np.random.default_rng(0)
    table = simulate(n=500).assign(t=rng.choice([0, 5, 10, 20, 100], 500))
    table["y"] = (rng.random(500) < special.expit(table.a)) & (table.t != 100)
    known = dict.fromkeys([0, 5, 10, 20, 100], 0.2)
    fit = match(table, control=10, propensity_model=known)
    assert fit.arms == (10, 0, 5, 20, 100)
    assert len(fit.contrasts) == 10
    risks, row = fit.means.estimate, fit.contrasts.loc[5, 10]
    assert row.risk_ratio == pytest.approx(risks[5] / risks[10])
    assert np.isnan(fit.contrasts.risk_ratio[100, 10])
    assert fit.means.conf_high[100] > 0.02  # no events is no proof of no risk
    assert "Risk differences" in repr(fit)


def test_dropped_rows_keep_their_place():
    table = simulate().set_axis(np.arange(300)[::-1] * 2).assign(w=1.0)
    table.iloc[3, table.columns.get_loc("t")] = None
    table.iloc[5, table.columns.get_loc("y")] = np.nan
    table.iloc[6, table.columns.get_indexer(["w", "t"])] = [0.0, "other"]
    fit = match(table, **QUICK, missing="drop", sampling_weights="w")
    assert (wide(fit, "status")[[3, 5, 6]] == "dropped").all()
    rest = match(table.drop(table.index[[3, 5, 6]]), **QUICK)
    pd.testing.assert_frame_equal(fit.counterfactuals.dropna(how="all"), rest.counterfactuals)
    assert repr(fit).count("Left out") == 3


def test_balance_equals_weighted_means_by_hand(fit):
    table, pairs, row = simulate(), fit.pairs, fit.balance().loc["low", "high", "a"]
    matched = 1 + np.bincount(pairs.match_id, pairs.weight, 300)
    low, high = table.t == "low", table.t == "high"
    scale = np.sqrt((table.a[low].var() + table.a[high].var()) / 2)
    stages = {"before": np.ones(300), "matched": matched, "weighted": wide(fit, "weight").sum(1)}
    for stage, weights in stages.items():
        first, second = (np.average(table.a[arm], weights=weights[arm]) for arm in (low, high))
        assert row[f"smd_{stage}"] == pytest.approx((first - second) / scale)


def test_explain_shows_the_neighbours_behind_each_counterfactual(fit):
    unit = fit.counterfactuals.dropna().index[0]
    shown = fit.explain(unit)
    parts = (shown.weight.fillna(1) * shown.outcome).groupby(shown.arm).sum()
    np.testing.assert_allclose(parts[list(ARMS)], fit.counterfactuals.loc[unit])
    with pytest.raises(cfmatch.InputError, match="No unit has the id"):
        fit.explain(300)


def test_predict_answers_near_the_data_and_abstains_far_from_it(fit):
    new = simulate(seed=1, n=100)
    new.loc[0, "c"] = 30
    predicted = fit.predict(new)
    assert (predicted.status[0] == "abstained").all()
    answered = predicted.status == "matched"
    assert answered.mean() > 0.8
    assert (predicted.mu - new[list(ARMS)].T.to_numpy().ravel())[answered].abs().mean() < 0.2
    assert fit.predict(new[:0]).empty


def test_the_result_is_immutable_names_its_outcome_and_pickles(fit):
    assert "learned from y out of fold" in " ".join(repr(fit).split())
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    with pytest.raises(FrozenInstanceError):
        fit.contrasts = None


def test_an_arm_that_most_units_could_not_have_had_is_named():
    table = simulate(n=900)
    table.loc[(table.t == "low") & (table.c < 0.5), "t"] = "placebo"
    with pytest.raises(cfmatch.OverlapError, match="% in arm 'low', so") as error:
        match(table, outcome_model=LinearRegression())
    assert "'high'" not in str(error.value)
    with pytest.raises(cfmatch.OverlapError, match=r"arm 'high'.*'c' separates"):
        match(table.assign(c=table.t == "high"))


def test_twenty_small_arms_dealt_at_random_are_not_refused():
    table = simulate(n=400).assign(t=np.arange(400) % 20)
    assert len(match(table, control=0, outcome_model=LinearRegression()).arms) == 20


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": lambda t: t.e_low}, {}, "300 values, and the limit is 20 arms"),
        ({"t": "placebo"}, {}, "at least two arms"),
        ({"t": lambda t: t.t.mask(t.index < 2, "lwo")}, {}, "at least 10 rows.*'lwo' has 2"),
        ({"t": lambda t: t.t.mask(t.index < 2)}, {}, "missing='drop'"),
        ({}, {"control": "none"}, "'high', 'low' and 'placebo', but not control='none'"),
        ({"g": lambda t: np.where(t.t == "low", 0, t.index)}, {"cluster": "g"}, "'low' lies in 1"),
        ({}, {"k": "bound"}, "'auto' or a whole number"),
        ({}, {"propensity_model": 0.3}, "each arm has its own"),
        ({}, {"propensity_model": {"low": 0.5, "high": 0.5}}, "Give each arm once"),
        ({}, {"propensity_model": dict.fromkeys(ARMS, 0.5)}, "sum to 1.5"),
        ({}, {"propensity_model": dict.fromkeys(ARMS, 2)}, "strictly between"),
    ],
)
def test_bad_input_is_refused(change, options, message):
    with pytest.raises(cfmatch.InputError, match=message):
        match(simulate().assign(**change), **options)
