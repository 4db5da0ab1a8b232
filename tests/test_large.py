"""What only a large cohort sets off, tried on small ones by lowering the thresholds."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from conftest import match, simulate

import cfmatch
from cfmatch.cohort import table as tables
from cfmatch.kernels import evaluate_terms, predict_terms
from cfmatch.learn import Workers, crossfit, outcome
from cfmatch.learn.propensity import PROPENSITY_LEARNER
from cfmatch.learn.training import Training
from cfmatch.neighbors import neighborhoods


def test_summed_terms_equal_their_table_times_the_coefficients():
    rng = np.random.default_rng(0)
    x, coefficients = rng.standard_normal((300, 4)), rng.standard_normal((30, 2))
    factors = rng.standard_normal((30, 3, 4))
    factors[..., :2] = rng.integers([4, 7], size=(30, 3, 2))
    expected = evaluate_terms(np.ascontiguousarray(x.T), factors).T @ coefficients
    assert predict_terms(x, factors, coefficients) == pytest.approx(expected)


def test_a_propensity_fitted_to_a_sample_keeps_a_rare_arm_rare():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((20_000, 2))
    truth = 1 / (1 + np.exp(3.5 - 0.7 * x[:, 0]))
    arm = rng.random(len(x)) < truth
    data, folds = Training(x, arm, arm * 1.0, np.ones(len(x)), 0), np.arange(len(x)) % 3
    learner = replace(PROPENSITY_LEARNER, most_rows=1500)
    found = crossfit.cross_fit(learner, data, [folds], Workers(), "").out_of_fold.mean[:, 0]
    assert np.abs(found - truth).mean() < 0.008


def test_a_large_cohort_s_fits_keep_each_outcome_from_its_own_surfaces(monkeypatch):
    monkeypatch.setattr(crossfit, "_MANY_ROWS", 0)
    monkeypatch.setattr(crossfit, "_STACKED_ROWS", 400)
    monkeypatch.setattr(outcome, "_MANY_ROWS", 0)
    monkeypatch.setattr(outcome, "_START_ROWS", 150)
    rng = np.random.default_rng(0)
    x, arm, folds = rng.standard_normal((900, 2)), rng.random(900) < 0.5, rng.integers(4, size=900)
    truth = np.column_stack([x[:, 0] ** 2, x[:, 0] ** 2 + x[:, 1]])
    y = truth[np.arange(900), arm * 1] + 0.3 * rng.standard_normal(900)

    def fit(y, threads):
        data, learner = Training(x, arm, y, np.ones(900), 0), outcome.OUTCOME_LEARNER
        return crossfit.cross_fit(
            replace(learner, most_rows=400), data, [folds], Workers(threads), ""
        )

    clean, spoilt = fit(y, 1), fit(y + 5 * (folds == 0), 2).out_of_fold.mean
    assert np.array_equal(clean.out_of_fold.mean[folds == 0], spoilt[folds == 0])
    assert np.abs(clean.out_of_fold.mean - spoilt).mean() > 0.5
    assert np.abs(clean.predict(x).mean - truth).mean() < 0.08


@pytest.mark.parametrize("geometry", ["auto", "euclidean"])
def test_lists_without_their_distances_give_the_same_tables(monkeypatch, tmp_path, geometry):
    table = simulate(0, 150).round(0).assign(y=simulate(0, 150).y)
    options = {"geometry": geometry, "estimand": "ATE", "repeats": 1, "folds": 3}
    whole = match(table, **options)
    units, pairs = whole.units, whole.pairs
    monkeypatch.setattr(neighborhoods, "_KEPT_DISTANCES", 0)
    light = match(table, **options)
    assert not len(light._analysis.found.lists.distances)
    light.save(tmp_path / "light.cfmatch")
    for fit in (light, cfmatch.load(tmp_path / "light.cfmatch")):
        pd.testing.assert_frame_equal(fit.units, units)
        pd.testing.assert_frame_equal(fit.pairs, pairs)
    kept = np.arange(150) % 4 > 0
    with np.errstate(invalid="ignore"):
        parts = [fit._analysis.found.take(kept).distance for fit in (whole, light)]
    np.testing.assert_allclose(*parts)


def test_shared_covariates_ignore_later_edits_of_the_table(monkeypatch):
    monkeypatch.setattr(tables, "_COPIED_ROWS", 0)
    table = simulate(0, 100)
    before = table[list("abcd")].copy()
    found = cfmatch.design(table, treatment="t", covariates=list("abcd"))
    covariates = found._matches.cohort.covariates
    del found  # it holds the table too
    table.iloc[:, table.columns.get_loc("a")] = 0.0
    table.loc[3, "b"] = 9.0
    table *= 2
    pd.testing.assert_frame_equal(covariates, before, check_column_type=False)
