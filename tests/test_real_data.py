"""Public cohorts whose answers are known from an experiment or a textbook."""

import pandas as pd
import pytest
from causaldata import cps_mixtape, nhefs_complete, nsw_mixtape

import cfmatch

NSW = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]


def against_cps(arm, **options):
    experiment = nsw_mixtape.load_pandas().data
    rows = [experiment[experiment.treat == arm].assign(treat=1), cps_mixtape.load_pandas().data]
    return cfmatch.match(
        pd.concat(rows), treatment="treat", outcome="re78", covariates=NSW, **options
    )


def test_nsw_against_cps_is_consistent_with_the_experiment():
    fit = against_cps(1)
    assert fit.estimates.estimate["unadjusted"] == pytest.approx(-8498, abs=1)
    assert fit.conf_int[0] < 1794 < fit.conf_int[1]
    assert fit.std_error < 900
    assert fit.balance().smd_matched.abs().max() <= 0.25


def test_nsw_controls_against_cps_show_no_effect():
    low, high = against_cps(0).conf_int
    assert low < 0 < high


def test_nhefs_agrees_with_inverse_probability_weighting():
    columns = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise"]
    fit = cfmatch.match(
        nhefs_complete.load_pandas().data,
        treatment="qsmk",
        outcome="wt82_71",
        covariates=[*columns, "active", "wt71"],
        estimand="ATE",
    )
    assert fit.estimate == pytest.approx(3.44, abs=0.3)
    assert fit.std_error == pytest.approx(0.53, abs=0.1)


def test_the_ate_of_nsw_against_cps_is_refused():
    with pytest.raises(cfmatch.OverlapError, match="can answer estimand='ATT'"):
        against_cps(1, estimand="ATE")
