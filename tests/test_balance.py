"""The balance table, and the sorting and fitting that a design rests on, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from cfmatch import InputError
from cfmatch.cohort import Cohort, Roles
from cfmatch.cohort.coding import Covariate
from cfmatch.cohort.estimand import ESTIMANDS
from cfmatch.cohort.matrix import build_matrix
from cfmatch.cohort.order import canonical_order
from cfmatch.cohort.sorting import dense_ranks
from cfmatch.diagnostics.balance import balance_table
from cfmatch.diagnostics.ecdf import ks_distances
from cfmatch.learn.logistic import maximum_likelihood

COVARIATES = ["age", "income", "married", "race"]
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "whole": lambda rng, n: rng.integers(-5, 40, n) * 1.0,
    "whole at first": lambda rng, n: np.where(np.arange(n) < 1500, 1.0, rng.random(n)),
    "mostly zero": lambda rng, n: rng.lognormal(size=n) * (rng.random(n) < 0.003),
    "signed zeros": lambda rng, n: rng.choice([0.0, -0.0, 0.5], n),
    "last digits": lambda rng, n: np.r_[-3.0, 1 + rng.integers(0, 999, n - 1) * 2.0**-52],
    "extremes": lambda rng, n: rng.choice([-1e300, -5e-324, 0.0, 5e-324, 1e300], n),
}


@pytest.fixture
def people():
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n),
            "income": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
            "married": rng.integers(0, 2, n),
            "race": rng.choice(["a", "b", "c"], n),
            "s": rng.uniform(0.5, 3, n),
            "m": rng.integers(0, 3, n),
        }
    )
    return table.assign(t=(rng.random(n) < table.age / 120).astype(int))


def balance(table, estimand="ATT", covariates=COVARIATES, **options):
    cohort = Cohort.from_table(table, Roles("t", None, covariates, sampling_weights="s"))
    matched = table.m.to_numpy()[cohort.rows] * cohort.weights
    return balance_table(cohort, ESTIMANDS[estimand], {"matched": matched}, **options)


def plain_ks(values, arm, weights):
    below = values[:, None] <= np.unique(values)
    cdfs = [np.average(below[arm == a], axis=0, weights=weights[arm == a]) for a in (0, 1)]
    return np.abs(cdfs[1] - cdfs[0]).max()


def plain_row(values, table, estimand):
    table, values = table[values.notna()], values.dropna().to_numpy(dtype=float)
    binary, arm, row = set(values) <= {0, 1}, table.t.to_numpy(), {}
    for stage, suffix, w in (("before", "", table.s), ("matched", "_matched", table.s * table.m)):
        sides = [(values[arm == a], w.to_numpy()[arm == a]) for a in (0, 1)]
        m0, m1 = (np.average(v, weights=u) for v, u in sides)
        v0, v1 = (np.cov(v, aweights=u, ddof=0 if binary else 1) for v, u in sides)
        if stage == "before":
            sd = np.sqrt({"ATT": v1, "ATC": v0, "ATE": (v0 + v1) / 2}[estimand])
        row |= {
            f"mean_treated{suffix}": m1,
            f"mean_control{suffix}": m0,
            f"smd_{stage}": (m1 - m0) / sd,
            f"variance_ratio_{stage}": np.nan if binary else v1 / v0,
            f"ks_{stage}": plain_ks(values, arm, w.to_numpy()),
        }
    return row


@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
def test_every_figure_equals_brute_force(people, estimand):
    age, income, gap, married = people.age, people.income, people.income.isna(), people.married
    races = {f"race={level}": people.race == level for level in "abc"}
    later = {"married": married, **races}
    terms = {"age": age, "income": income, "income (missing)": gap, **later}
    terms |= {"age²": age**2} | {f"age × {name}": age * terms[name] for name in list(terms)[1:]}
    terms |= {"income²": income**2} | {f"income × {k}": income * v for k, v in later.items()}
    terms |= {f"income (missing) × {name}": gap * 1 * v for name, v in later.items()}
    terms |= {f"married × {name}": married * v for name, v in races.items()}
    expected = pd.DataFrame({name: plain_row(v, people, estimand) for name, v in terms.items()}).T
    found = balance(people, estimand, squares=True, interactions=True)
    assert found.index.tolist() == list(terms)
    np.testing.assert_allclose(found[expected.columns], expected, rtol=1e-10, atol=1e-12)


def test_squares_and_products_are_asked_for_apart(people):
    assert balance(people, squares=True).index[7:].tolist() == ["age²", "income²"]
    assert all("×" in name for name in balance(people, interactions=True).index[7:])


def test_a_column_constant_among_the_treated_is_scaled_within_arms(people):
    people = people.assign(s=1.0, dose=people.age * (1 - people.t) * people.married + 0.1)
    apart = people.dose - people.groupby("t").dose.transform("mean")
    gap = people.groupby("t").dose.mean().diff()[1]
    row = balance(people, covariates=["dose"]).loc["dose"]
    assert row.smd_before == pytest.approx(gap / apart.std(), rel=1e-12)
    assert row.variance_ratio_before == 0


def test_an_arm_without_weight_has_no_figures(people):
    table = balance(people.assign(m=people.t))
    assert table[["smd_matched", "ks_matched", "mean_control_matched"]].isna().all(axis=None)
    assert table[["smd_before", "ks_before", "mean_treated_matched"]].notna().all(axis=None)


def test_row_order_and_threads_change_no_figure(people):
    one = balance(people, interactions=True, threads=1)
    other = balance(people.sample(frac=1, random_state=0), interactions=True, threads=3)
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_an_offset_costs_no_precision(people):
    shifted = balance(people.assign(age=people.age + 1e14)).loc["age"]
    np.testing.assert_allclose(shifted[4:], balance(people).loc["age"][4:], rtol=1e-12)


def test_too_many_products_are_refused(people):
    wide = people.assign(a=pd.Categorical(people.index % 80), b=pd.Categorical(people.index % 71))
    with pytest.raises(InputError, match=r"5,680 rows.*limit is 5,000"):
        balance(wide, covariates=["a", "b"], interactions=True)


def test_a_square_that_overflows_is_refused(people):
    with pytest.raises(InputError, match="'age' and 'age' is too large"):
        balance(people.assign(age=people.age * 1e100), squares=True)


@pytest.mark.parametrize("shape", SHAPES)
def test_binning_leaves_the_ks_distance_exact(shape):
    rng = np.random.default_rng(1)
    for n in (2, 3, 50, *rng.integers(100, 2500, 8)):
        values, split = SHAPES[shape](rng, n), rng.integers(1, n)
        arm, weights = np.arange(n) >= split, rng.exponential(size=n) ** 3
        shares = tuple(part / part.sum() for part in np.split(weights, [split]))
        (found,) = ks_distances(values, [shares])
        assert found == pytest.approx(plain_ks(values, arm, weights), abs=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("missing", [0, 0.2, 1])
def test_ranks_are_positions_among_the_distinct_values(shape, missing):
    rng = np.random.default_rng(2)
    values = np.where(rng.random(4096) < missing, np.nan, SHAPES[shape](rng, 4096))
    np.testing.assert_array_equal(dense_ranks(values), np.unique(values, return_inverse=True)[1])


def test_hashes_that_differ_only_in_their_last_bits_are_ordered_too():
    rng = np.random.default_rng(3)
    hashes = rng.integers(0, 2**64, 900, dtype=np.uint64)[rng.integers(0, 900, 2048)]
    hashes ^= rng.integers(0, 3, 2048, dtype=np.uint64)
    key = rng.integers(0, 2, 2048)
    np.testing.assert_array_equal(canonical_order(hashes, [key], None), np.lexsort([key, hashes]))


def test_threads_change_nothing_in_the_matrix():
    x = np.random.default_rng(4).normal(size=(40_000, 12))
    covariates = [Covariate.read(j, pd.Series(column), False) for j, column in enumerate(x.T)]
    one, many = (build_matrix(covariates, None, np.argsort, threads) for threads in (1, 4))
    np.testing.assert_array_equal(one.x, many.x)
    np.testing.assert_allclose(
        one.encoder.as_listed(one.x), ((x - x.mean(0)) / x.std(0))[one.order], atol=1e-12
    )


@pytest.mark.parametrize("rare_rows", [400, 6])  # the thinned sample has no fit with 6
def test_a_fit_started_from_some_rows_is_the_maximum_for_all(rare_rows):
    rng, n = np.random.default_rng(5), 30_000
    x = np.column_stack([rng.normal(size=(n, 3)), np.arange(n) < rare_rows])
    x[:, 2] = x[:, 1] + 0.01 * x[:, 2]
    arm, weights = rng.logistic(size=n) < x[:, 0] - 1, rng.uniform(0.5, 1.5, n)
    arm[:2] = True, False
    model = sm.GLM(arm * 1.0, sm.add_constant(x), sm.families.Binomial(), var_weights=weights)
    expected = model.fit(tol=1e-13, tol_criterion="params", maxiter=12).params
    np.testing.assert_allclose(maximum_likelihood(x, arm, weights), expected, rtol=0, atol=1e-10)


def test_a_few_separated_rows_among_many_leave_no_fit():
    rng, n = np.random.default_rng(6), 30_000
    x = np.column_stack([rng.normal(size=n), np.arange(n) < 3])
    arm = (rng.random(n) < 0.3) | (x[:, 1] > 0)
    assert maximum_likelihood(x, arm, np.ones(n)) is None
