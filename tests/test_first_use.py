"""What a new user meets first: wrong keywords, labels and summaries."""

import warnings

import numpy as np
import pytest
from conftest import COVARIATES, match, simulate

import cfmatch

ROLES = {"treatment": "t", "covariates": COVARIATES}


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("ratio", "Did you mean k="),
        ("distance", "Did you mean geometry="),
        ("m.order", "method='optimal'"),
        ("random_state", "Did you mean seed="),
        ("estimad", "Did you mean estimand="),
        ("outcome", "analyze"),
    ],
)
def test_an_unknown_keyword_is_told_what_to_write(table, name, advice):
    with pytest.raises(cfmatch.InputError, match=f"no argument '{name}'.*{advice}"):
        cfmatch.design(table, **ROLES, **{name: 1})


def test_every_entry_refuses_an_unknown_keyword(table):
    analyze = cfmatch.design(table, **ROLES).analyze
    entries = [cfmatch.match, cfmatch.match_arms, cfmatch.pretrain, cfmatch.trial_cate, analyze]
    for entry in [*entries, cfmatch.compare_geometries]:
        with pytest.raises(cfmatch.InputError, match=r"no argument '(random_state|covariates)'"):
            entry(table, random_state=1, **ROLES, outcome="y")


def test_a_warning_points_at_the_users_line(table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cfmatch.design(table, **ROLES, caliper={"a": 0.005}).analyze(table, "y")
    assert [each.filename for each in caught] == [__file__] * 2


def test_arms_held_as_floats_are_written_as_whole_numbers(table):
    with pytest.raises(cfmatch.InputError, match=r"holds 1 and 2\. .* treated=1 or treated=2\.$"):
        match(table.assign(t=table.t + 1.0))
    chart = cfmatch.design(table.astype({"t": float}), **ROLES)._chart("overlap")
    assert any(layer.label.startswith("Treated (1):") for layer in chart.layers)


def test_a_summary_says_that_abstentions_and_matchings_bias_leave_the_estimate(table):
    def words(**options):
        return " ".join(str(match(table, **options)).split())

    for phrase in ("still count in the estimate", "not a bound on the reported estimate"):
        assert phrase in words(abstain=0.2)
        assert phrase not in words(abstain=None, estimator="matching")


def test_a_trial_explains_predictions_that_all_miss_its_average():
    def table(seed, n, slope):
        rows = simulate(seed, n)
        rows["t"] = (rows.a + rows.d > 0).astype(int)  # unlucky arms, which differ in `a`
        noise = 0.3 * np.random.default_rng(seed + 9).standard_normal((2, n))
        return rows.assign(s=slope * rows.a + noise[0], y=slope * rows.a + noise[1])

    roles = {"covariates": ["a", "b"], "surrogates": ["s"], "outcome": "y", "method": "linear"}
    past = cfmatch.pretrain(table(1, 500, 1.0), **roles)
    result = cfmatch.trial_cate(table(2, 200, 0.85), past, treatment="t")
    assert result.units.cate.quantile(0.1) > result.estimate
    assert f"Their mean is {result.units.cate.mean():.3f}"[:-1] in " ".join(str(result).split())
    varied = table(2, 200, 1.0).eval("y = y + t * a")
    assert "Their mean" not in str(cfmatch.trial_cate(varied, past, treatment="t"))
