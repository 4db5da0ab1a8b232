"""What must not move a number."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import match, simulate
from sklearn.neighbors import KNeighborsRegressor


def assert_same(left, right):
    assert left.estimate == right.estimate
    assert left.std_error == right.std_error
    for name in ("units", "pairs"):
        a, b = (getattr(fit, name).sort_values("id", kind="stable") for fit in (left, right))
        pd.testing.assert_frame_equal(
            a.reset_index(drop=True), b.reset_index(drop=True), check_exact=True
        )


@pytest.mark.parametrize("seed", range(2))
def test_shuffling_rows_changes_nothing(seed):
    table = simulate(seed).assign(who=range(400), d=lambda t: t.d.round())
    shuffled = table.sample(frac=1, random_state=seed)
    assert_same(match(table, id="who"), match(shuffled, id="who"))


def test_shuffling_heavily_tied_rows_changes_nothing():
    table = simulate().assign(who=range(400))
    table[list("abcd")] = table[list("abcd")] > 0
    assert_same(match(table, id="who"), match(table[::-1], id="who"))


def test_the_thread_count_changes_nothing():
    table = simulate(0, 3000)
    assert_same(match(table, threads=1), match(table, threads=4))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_the_table_library_changes_nothing(fit, table, convert):
    assert_same(fit, match(convert(table), estimand="ATE"))


@pytest.mark.parametrize(("scale", "shift"), [(1000.0, 0.0), (1e-9, 0.0), (1.8, 32.0), (1.0, 1e6)])
def test_the_outcomes_unit_only_rescales(fit, table, scale, shift):
    other = match(table.assign(y=scale * table.y + shift), estimand="ATE")
    assert other.estimate / scale == pytest.approx(fit.estimate, rel=1e-6)
    assert other.std_error / scale == pytest.approx(fit.std_error, rel=1e-6)
    assert other.pairs.match_id.equals(fit.pairs.match_id)
    assert other.units.status.equals(fit.units.status)


def test_a_covariates_unit_changes_nothing(fit, table):
    other = match(table.assign(a=table.a * 2.54, b=table.b + 1e4), estimand="ATE")
    assert other.estimate == pytest.approx(fit.estimate, rel=1e-6)
    assert other.pairs.match_id.equals(fit.pairs.match_id)


def test_text_labels_agree_with_zero_and_one(fit, table):
    labelled = table.assign(t=np.where(table.t, "drug", "placebo"))
    assert_same(fit, match(labelled, treated="drug", estimand="ATE"))


def test_redundant_columns_change_nothing(fit, table):
    more = table.assign(one=1.0, total=table.a + table.b)
    other = match(more, covariates=[*"abcd", "one", "total"], estimand="ATE")
    assert_same(fit, other)
    assert "total" in str(other)


@pytest.mark.parametrize(
    "options", [{}, {"repeats": 2, "folds": 3}, {"outcome_model": KNeighborsRegressor()}]
)
@pytest.mark.parametrize("row", [0, 7])
def test_an_outcome_never_moves_its_own_surfaces(table, row, options):
    before = match(table, **options).units[["mu0", "mu1"]]
    table.loc[row, "y"] += 25
    after = match(table, **options).units[["mu0", "mu1"]]
    assert after.loc[row].equals(before.loc[row])
    assert not after.equals(before)


def test_an_outcome_never_moves_its_own_surfaces_in_a_tiny_sample(table):
    table = table[:14].copy()
    before = match(table, geometry="euclidean").units.loc[0, ["mu0", "mu1"]]
    table.loc[0, "y"] += 25
    after = match(table, geometry="euclidean").units.loc[0, ["mu0", "mu1"]]
    assert after.tolist() == pytest.approx(before.tolist())
