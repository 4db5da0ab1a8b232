"""Intervals, counted over seeded draws. The full study is in `benchmarks/`."""

import numpy as np
import pytest
from conftest import match, simulate


@pytest.mark.heavy
def test_intervals_cover_and_are_no_wider_than_they_need_to_be():
    fits = [match(simulate(seed, 300), estimand="ATE") for seed in range(150)]
    low, high = np.array([fit.conf_int for fit in fits]).T
    assert np.mean((low < 2) & (high > 2)) >= 0.91  # 95%, less two Monte Carlo errors
    assert np.mean(high - low) < 1.25 * 2 * 1.96 * np.std([fit.estimate for fit in fits])
