"""Regret and adaptive k, against their formulas written out."""

import numpy as np
import pytest

from cfmatch import InputError, kernels


@pytest.mark.parametrize("seed", range(10))
def test_regret_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    mu0, mu1 = rng.standard_normal((2, 60)).round(1)
    arm, (w0, w1) = np.arange(60) % 3 == 0, rng.random(2)
    chosen, _ = kernels.opposite_arm_knn(rng.random((60, 2)), arm, 4)
    true = w0 * np.abs(mu0[:, None] - mu0) + w1 * np.abs(mu1[:, None] - mu1)
    best = np.sort(np.where(arm[:, None] == arm, np.inf, true))[:, :4]
    to_chosen = np.take_along_axis(true, chosen, axis=1)
    assert kernels.counterfactual_distance(mu0, mu1, chosen, w0, w1) == pytest.approx(to_chosen)
    regret = kernels.neighbor_regret(mu0, mu1, arm, chosen, w0, w1)
    assert regret == pytest.approx((to_chosen - best).mean(axis=1))


@pytest.mark.parametrize("seed", range(10))
def test_adaptive_k_minimises_equation_15(seed):
    rng = np.random.default_rng(seed)
    distances, noise = np.sort(rng.exponential(1, (50, 12))), rng.exponential(2, 50)
    sizes = np.arange(1, 13)
    bound = ((distances.cumsum(axis=1) / sizes + 0.2) / 0.7) ** 2 + noise[:, None] / sizes
    k, rmse, abstains = kernels.adaptive_k(distances, noise, 0.1, 0.7, max_rmse=1.0)
    assert (k == bound.argmin(axis=1) + 1).all()
    assert rmse**2 == pytest.approx(bound.min(axis=1))
    assert (abstains == (bound.min(axis=1) > 1)).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda: kernels.adaptive_k([[2.0, 1.0]], 1.0),
        lambda: kernels.adaptive_k([[np.nan]], 1.0),
        lambda: kernels.adaptive_k([[1.0]], [1.0, 2.0]),
        lambda: kernels.adaptive_k([[1.0]], -1.0),
        lambda: kernels.counterfactual_distance([0, 1], [0, 1], [[1], [2]]),
        lambda: kernels.counterfactual_distance([0, 1], [0, 1], [[1], [-1]]),
        lambda: kernels.counterfactual_distance([0, np.nan], [0, 1], [[1], [0]]),
        lambda: kernels.counterfactual_distance([0, 1], [0], [[1], [0]]),
        lambda: kernels.neighbor_regret([0, 1], [0, 1], [0, 1], [[0], [0]]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
