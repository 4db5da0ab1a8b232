from functools import partial

import numpy as np
import pytest

from cfmatch import InputError, datasets

NAMES = ("nuisance", "equal_effect", "misspecified", "hidden_confounding", "rotated", "noisy")
SIMULATIONS = {name: getattr(datasets, name) for name in NAMES} | {
    setting: partial(datasets.coverage, setting=setting) for setting in datasets.SETTINGS
}
every_simulation = pytest.mark.parametrize("draw", SIMULATIONS.values(), ids=SIMULATIONS)


@every_simulation
def test_the_seed_fixes_the_sample(draw):
    assert draw(0, n=50).table().equals(draw(0, n=50).table())
    assert not draw(0, n=50).table().equals(draw(1, n=50).table())


@every_simulation
def test_what_is_observed_follows_the_truth(draw):
    sample = draw(0, n=5000)
    np.testing.assert_array_equal(sample.y, np.where(sample.arm == 1, sample.y1, sample.y0))
    pairs = (sample.y0, sample.mu0), (sample.y1, sample.mu1), (sample.arm, sample.propensity)
    for drawn, mean in pairs:
        error = drawn - mean
        assert abs(error.mean()) < 4 * error.std() / np.sqrt(len(error))


def test_the_table_holds_no_truth_and_shares_no_memory():
    sample = datasets.misspecified(0, n=20)
    table = sample.table()
    assert list(table) == [*sample.covariates, "treated", "outcome"]
    np.testing.assert_array_equal(table[sample.covariates], sample.x)
    table.iloc[0] = 9
    assert 9 not in (sample.x[0, 0], sample.arm[0], sample.y[0])


def test_nuisance_columns_move_no_arm_or_outcome():
    few, many = (datasets.nuisance(0, n=50, nuisance_dims=dims) for dims in (0, 20))
    assert (len(few.covariates), len(many.covariates)) == (3, 23)
    assert few.table().equals(many.table()[list(few.table())])


def test_rotation_keeps_lengths_and_outcomes():
    plain, turned = datasets.misspecified(0, n=50), datasets.rotated(0, n=50)
    np.testing.assert_allclose(plain.x @ plain.x.T, turned.x @ turned.x.T, atol=1e-9)
    np.testing.assert_array_equal(plain.y, turned.y)


def test_an_unknown_setting_lists_the_known_ones():
    with pytest.raises(InputError, match=r"'fine'.*'good'"):
        datasets.coverage(0, 50, "fine")
