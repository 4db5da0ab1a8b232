"""The balancing routine, against a general optimiser and against what it promises."""

import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match, simulate
from scipy.optimize import LinearConstraint, minimize
from sklearn.dummy import DummyClassifier, DummyRegressor

BLIND = {"outcome_model": DummyRegressor(), "propensity_model": DummyClassifier()}


def weighted_gaps(table, columns, weights, target):
    arms = (table.t == arm for arm in (0, 1))
    wanted = np.average(table[columns], axis=0, weights=target)
    return np.array([np.average(table[columns], 0, weights * side) - wanted for side in arms])


def test_the_weights_solve_the_penalised_entropy_problem():
    table = simulate(n=500).groupby("t").head(150)
    fit = match(table, **BLIND)
    x = table[COVARIATES].to_numpy()
    x, control = (x - x.mean(axis=0)) / x.std(axis=0), (table.t == 0).to_numpy()
    penalty = 1 + 2 * 4**2 / 150

    def loss(weights):
        gap = weights @ x[control] - x[~control].sum(axis=0)
        value = weights @ np.log(weights) + gap @ gap / penalty / 2
        return value, np.log(weights) + 1 + x[control] @ gap / penalty

    total = LinearConstraint(np.ones(150), 150, 150)
    given = {"jac": True, "bounds": [(1e-6, None)] * 150, "constraints": total, "tol": 1e-12}
    expected = minimize(loss, np.ones(150), **given).x
    assert fit.units.weight[control].to_numpy() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimand", ["ATT", "ATE", "ATC"])
def test_weights_meet_the_targets_means_from_any_start(seed, estimand):
    rng, table = np.random.default_rng(seed), simulate(seed, 1500)
    table["w"] = rng.uniform(0.2, 3, len(table))
    table["ward"] = pd.qcut(table.a + rng.normal(0, 2, len(table)), 30, labels=False).astype(str)
    table["bay"] = rng.integers(25, size=len(table)).astype(str)
    table["old"] = table.b > 0.3
    options = {"covariates": [*COVARIATES, "ward", "bay"], "categorical": ["ward", "bay"]}
    fit = match(table, **options, **BLIND, estimand=estimand, sampling_weights="w", exact=["old"])
    target = table.w * {"ATT": table.t, "ATE": 1, "ATC": 1 - table.t}[estimand]
    flags = pd.get_dummies(table[["ward", "bay"]]).astype(float)
    table, weights = pd.concat([table, flags], axis=1), fit.units.weight
    assert (weights > 0).all()
    assert abs(weighted_gaps(table, COVARIATES, weights, target)).max() < 0.01
    assert abs(weighted_gaps(table, list(flags), weights, target)).max() < 0.001
    assert abs(weighted_gaps(table, ["old"], weights, target)).max() < 1e-12


def test_the_error_leaves_out_what_balancing_cancels():
    rng, table = np.random.default_rng(0), simulate(n=2000)
    table["y"] = 5 * table.a + 5 * table.b + table.t + rng.standard_normal(len(table))
    fit = match(table, **BLIND, estimand="ATE")
    # With unit noise and a linear outcome, the variance is the sum of the squared shares.
    assert fit.std_error == pytest.approx(np.linalg.norm(fit.units.weight) / 2000, rel=0.07)
    assert fit.estimate == pytest.approx(1, abs=3 * fit.std_error)


def test_a_group_of_everyone_has_the_headline_estimate(table):
    fit = match(table.assign(all=1))
    (row,) = fit.by("all").itertuples()
    assert (row.estimate, row.std_error) == pytest.approx((fit.estimate, fit.std_error))


def test_a_known_propensity_is_not_tilted(table):
    weights = match(table, propensity_model="e").units.weight[table.t == 0]
    odds = (table.e / (1 - table.e))[table.t == 0]
    assert (weights / weights.sum()).to_numpy() == pytest.approx((odds / odds.sum()).to_numpy())
