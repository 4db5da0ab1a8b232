"""The simulated histories and trials are what they claim to be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cfmatch.datasets import (
    constant_trial,
    noisy_trial,
    nonlinear_trial,
    normalised_pehe,
    policy_value,
    surrogate_trial,
)
from cfmatch.datasets.trials import draw_mechanism

each_process = pytest.mark.parametrize(
    "process", [surrogate_trial, noisy_trial, constant_trial, nonlinear_trial]
)


def linear_fit(x, y):
    design = np.column_stack([np.ones(len(x)), x])
    return design @ np.linalg.lstsq(design, y)[0]


def r_squared(x, y):
    return linear_fit(x, y).var() / y.var()


@each_process
def test_the_history_does_not_depend_on_the_trial_size(process):
    small, large = (process(0, n, 30, 10, d=20) for n in (10, 40))
    assert small.history().equals(large.history())
    assert_array_equal(small.test_cate, large.test_cate)


@each_process
def test_tables_hold_the_named_columns_and_no_truth(process):
    sample = process(0, 10, 30, 5, d=20)
    observed = [*sample.covariates, *sample.surrogates, "outcome"]
    assert list(sample.history()) == observed
    assert list(sample.trial()) == [*observed, "treated"]
    assert list(sample.test()) == sample.covariates
    assert_array_equal(sample.trial()[sample.surrogates], sample.trial_s)
    assert sample.trial()["treated"].sum() == 5


@each_process
def test_a_large_trial_finds_the_stated_average_effect(process):
    sample = process(0, 40_000, 1, 40_000, d=20)
    treated, control = (sample.trial_y[sample.trial_arm == arm] for arm in (1, 0))
    error = np.sqrt((treated.var() + control.var()) / 20_000)
    assert abs(treated.mean() - control.mean() - sample.test_cate.mean()) < 4 * error


def test_violations_leave_the_history_alone():
    kept, broken = (surrogate_trial(0, 10, 30, 5, 20, level, level) for level in (0, 1))
    assert kept.history().equals(broken.history())


def test_alpha_keeps_the_spread_of_effects_and_delta_of_one_doubles_its_variance():
    def variance(alpha, delta):
        mechanism = draw_mechanism(20, alpha, delta, 1)
        return np.sum((mechanism.cate(np.eye(20)) - mechanism.cate(np.zeros((1, 20)))) ** 2)

    assert_allclose([variance(0.5, 0), variance(1, 0), variance(0, 1) / 2], variance(0, 0))


@pytest.mark.parametrize("design_seed", [0, 42])
def test_covariates_explain_half_of_the_noisy_outcome(design_seed):
    sample = noisy_trial(0, 2, 20_000, 1, d=20, design_seed=design_seed)
    assert r_squared(sample.history_x, sample.history_y) == pytest.approx(0.5, abs=0.02)


def test_the_constant_effect_is_constant():
    assert np.ptp(constant_trial(0, 2, 1, 50, d=20).test_cate) == 0


def test_no_line_fits_the_nonlinear_effect():
    sample = nonlinear_trial(0, 2, 1, 5_000)
    assert r_squared(sample.test_x, sample.test_cate) < 0.9


def test_scores_run_from_a_constant_to_the_truth():
    truth = np.random.default_rng(0).normal(size=50)
    constant = np.full(50, truth.mean())
    assert_allclose([normalised_pehe(truth, truth), normalised_pehe(constant, truth)], [0, 1])
    assert_allclose([policy_value(truth, truth), policy_value(constant, truth)], [1, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: surrogate_trial(0, 1), "n_trial"),
        (lambda: surrogate_trial(0, 10, d=5), "d must"),
        (lambda: surrogate_trial(0, 10, alpha=2), "alpha"),
        (lambda: surrogate_trial(0, 10, delta=-1), "delta"),
        (lambda: nonlinear_trial(0, 10, d=2), "d must"),
        (lambda: normalised_pehe([1, 2], [3, 3]), "constant"),
        (lambda: normalised_pehe([1], [3, 4]), "equal-length"),
        (lambda: policy_value([1, np.nan], [3, 4]), "finite"),
        (lambda: policy_value([1, 2], [3, 4], top=1), "top"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
