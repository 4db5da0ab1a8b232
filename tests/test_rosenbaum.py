"""Rosenbaum's bounds, against closed forms, enumeration and simulated hidden bias."""

from itertools import product

import numpy as np
import pytest
from conftest import match, simulate
from scipy.stats import norm, rankdata, wilcoxon
from sklearn.linear_model import LinearRegression, LogisticRegression
from statsmodels.stats.contingency_tables import StratifiedTable

from cfmatch.inference.rosenbaum import SetTest

pytestmark = pytest.mark.filterwarnings("ignore::cfmatch.errors.CfmatchWarning")


def quick(table, **options):
    models = {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()}
    design = {"geometry": "propensity", "replace": False, "propensity_caliper": 0.3, "threads": 1}
    return match(table, **models | design | options)


def differences(fit, table):
    return table.y[fit.pairs.id].to_numpy() - table.y[fit.pairs.match_id].to_numpy()


def of_sets(outcomes, binary=False):
    """Each set's first outcome is its head's."""
    sizes = np.array([len(part) for part in outcomes])
    starts = np.cumsum(sizes) - sizes
    donors = np.setdiff1d(np.arange(sizes.sum()), starts)
    return SetTest.of(np.concatenate(outcomes), np.repeat(starts, sizes - 1), donors, binary)


@pytest.mark.parametrize("rounded", [False, True])
def test_pairs_have_the_closed_form_of_the_signed_rank_bound(table, rounded):
    table["y"] = (table.y - table.t).round(0 if rounded else 12)
    fit = quick(table)
    found, gaps = fit.sensitivity(benchmarks=[]), differences(fit, table)
    ranks = rankdata(np.abs(gaps)) * (gaps != 0)

    def bound(gamma):
        p = gamma / (1 + gamma)
        deviate = (ranks[gaps > 0].sum() - p * ranks.sum()) / np.sqrt(p * (1 - p) * ranks @ ranks)
        return min(2 * norm.sf(deviate), 1)

    p_values = found.gamma_bounds.p_value
    assert p_values.tolist() == pytest.approx([bound(g) for g in p_values.index], rel=1e-9, abs=0)
    usual = wilcoxon(gaps, zero_method="pratt", method="approx").pvalue
    assert p_values[1.0] == pytest.approx(usual, rel=1e-9, abs=0)
    assert bound(found.gamma) == pytest.approx(0.05)
    assert f"{found.gamma:.2f}" in str(found)


def test_binary_pairs_have_mcnemars_bound(table):
    table["y"] = (table.y > 1.5).astype(int)
    fit = quick(table, level=0.9)
    gamma, gaps = fit.sensitivity(benchmarks=[]).gamma, differences(fit, table)
    p, discordant = gamma / (1 + gamma), np.count_nonzero(gaps)
    deviate = ((gaps > 0).sum() - 0.5 - discordant * p) / np.sqrt(discordant * p * (1 - p))
    assert deviate == pytest.approx(norm.ppf(0.95))


def test_binary_sets_have_the_mantel_haenszel_test(table):
    table["y"] = (table.y - table.t > 1.5).astype(int)
    fit = quick(table, k=3)
    cells = [
        [[table.y[head], 1 - table.y[head]], [table.y[ids].sum(), (1 - table.y[ids]).sum()]]
        for head, ids in fit.pairs.groupby("id").match_id
    ]
    expected = StratifiedTable(cells).test_null_odds(correction=True).pvalue
    assert fit.pairs.groupby("id").size().nunique() == 3
    assert fit.sensitivity(benchmarks=[]).gamma_bounds.p_value[1.0] == pytest.approx(expected)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("gamma", [1, 2, 3.7])
def test_each_set_takes_the_worst_of_all_hidden_values(binary, gamma):
    rng = np.random.default_rng(0)
    outcomes = [rng.integers(0, 2 if binary else 5, n) * 1.0 for n in rng.integers(2, 6, 60)]
    scores = outcomes
    if not binary:
        aligned = np.concatenate([y - y.mean() for y in outcomes]).round(9)
        ranks = np.sign(aligned) * (rankdata(np.abs(aligned)) + 0.5)
        scores = np.split(ranks, np.cumsum([len(y) for y in outcomes])[:-1])

    def moments(q, odds):
        mean = np.average(q, weights=odds)
        return round(mean, 9), np.average((q - mean) ** 2, weights=odds)

    worst = [max(moments(q, odds) for odds in product([1, gamma], repeat=len(q))) for q in scores]
    mean, variance = np.sum(worst, axis=0)
    expected = (sum(q[0] for q in scores) - 0.5 * binary - mean) / np.sqrt(variance)
    assert of_sets(outcomes, binary).deviate(gamma) == pytest.approx(expected)


def test_the_bound_holds_its_level_under_a_hidden_bias_of_that_size():
    rng, p_values = np.random.default_rng(1), []
    for _ in range(400):
        y = rng.standard_normal((100, 3))
        odds = np.where(y > y.mean(axis=1, keepdims=True), 2.0, 1.0)
        order = np.argsort(rng.exponential(size=y.shape) / odds, axis=1)
        test = of_sets(np.take_along_axis(y, order, axis=1))
        p_values.append([test.p_value(1), test.p_value(2)])
    naive, bounded = np.mean(np.array(p_values) < 0.05, axis=0)
    assert naive > 0.7
    assert 0 < bounded < 0.04


def test_gamma_ignores_the_sign_the_units_and_which_arm_is_called_treated(table):
    table["y"], plain = table.y.round(1), {"k": 2, "propensity_model": None}
    expected = quick(table, **plain).sensitivity(benchmarks=[]).gamma
    assert expected > 2
    for fit in (
        quick(table.assign(y=7 - table.y / 3), **plain),
        quick(table.assign(t=1 - table.t), **plain, estimand="ATC"),
    ):
        assert fit.sensitivity(benchmarks=[]).gamma == pytest.approx(expected)


def test_gamma_is_one_without_an_effect(table):
    table["y"] = np.random.default_rng(0).standard_normal(len(table))
    found = quick(table).sensitivity(benchmarks=[])
    assert found.gamma == 1
    assert "does not reject" in str(found)


@pytest.mark.parametrize("binary", [False, True])
def test_sets_whose_outcomes_all_agree_reject_nothing(binary):
    test = of_sets([np.ones(2), np.zeros(3)], binary)
    assert (test.p_value(1), test.largest_gamma(0.95)) == (1, 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"replace": True}, ""),
        ({"sampling_weights": "e"}, "sampling weights"),
        ({"cluster": "site"}, "share a cluster"),
        ({"geometry": "occ_raw"}, "own outcome"),
    ],
)
def test_gamma_is_declined_where_its_test_is_not_valid(table, options, reason):
    found = quick(table.assign(site=table.index % 40), **options).sensitivity(benchmarks=[])
    assert np.isnan(found.gamma)
    assert found.gamma_bounds.empty
    assert reason in " ".join(found.notes)


@pytest.mark.parametrize("estimator", ["matching", "corrected", "aipw"])
@pytest.mark.parametrize("replace", [False, True])
def test_the_bounds_start_from_the_interval_of_the_units_that_were_kept(table, estimator, replace):
    fit = quick(table, estimator=estimator, replace=replace, propensity_caliper=0.02)
    found = fit.sensitivity(0, 0)
    assert found.estimand == fit.estimand != "ATT"
    assert found.conf_bounds == pytest.approx(fit.conf_int)


def test_unused_donors_do_not_widen_the_limits_as_if_they_were_one_set():
    table = simulate(0, 6000).query("t == 0 or index % 4 == 0")
    margins = []
    for replace in (False, True):
        found = quick(table, replace=replace).sensitivity(0.5, 0.5, benchmarks=[])
        margins.append(found.conf_bounds[1] - found.bounds[1])
    assert margins[0] < 1.3 * margins[1]
