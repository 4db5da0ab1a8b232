"""Promises about inputs that hold for a whole analysis, not for the cohort alone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import match, simulate
from sklearn.linear_model import LinearRegression

import cfmatch

QUICK = {"outcome_model": LinearRegression(), "propensity_model": "e"}


def answer():
    table = simulate(n=150).assign(d=lambda t: np.where(t.d > 0, "north", "south"))
    fit = match(table, **QUICK)
    return repr((fit.estimate, fit.std_error, fit.pairs.to_numpy().tolist()))


def test_a_new_process_gives_the_same_pairs_and_estimate():
    printed = subprocess.check_output(
        [sys.executable, "-c", f"from {Path(__file__).stem} import answer; print(answer())"],
        cwd=Path(__file__).parent,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        text=True,
    )
    assert printed.strip() == answer()


def test_narrow_types_overflow_in_no_role_and_the_table_is_unchanged(table):
    wide = table.assign(a=40 * table.a, y=10 * table.y, w=100 + 5 * table.c).clip(-127, 127)
    wide[["a", "y", "w"]] = wide[["a", "y", "w"]].round()
    narrow = wide.astype(dict.fromkeys(["a", "y", "w", "t"], "int8"))
    before, options = narrow.copy(), QUICK | {"caliper": {"a": 60}, "sampling_weights": "w"}
    assert match(narrow, **options).estimate == match(wide, **options).estimate
    pd.testing.assert_frame_equal(narrow, before)


def test_text_covariates_alone_are_adjusted_for_and_a_one_arm_level_is_flagged(table):
    table["a"] = np.select([table.a > 0.5, table.a < -0.5], ["high", "low"], "mid")
    table["b"] = np.where(table.b > 0, "north", "south")
    rare = table.index[table.t == 1][:3]
    table.loc[rare, "b"] = "east"
    table["y"] = 2 * table.t + 5 * (table.a == "high") + 0.1 * table.c
    fit = match(table, covariates=["a", "b"])
    assert fit.estimate == pytest.approx(2, abs=0.1)
    assert {"a=high", "b=east"} <= set(fit.balance().index)
    assert (fit.units.status[rare] == "abstained").all()
    assert (fit.units.status[table.t == 1].drop(rare) != "abstained").mean() > 0.9


class Unfittable(LinearRegression):
    def fit(self, *_, **__):
        raise AssertionError("A model was fitted.")


@pytest.mark.parametrize("change", [{"t": 1}, {"y": 2.0}, {"a": "1,5"}, {"b": lambda t: t.t}])
def test_a_refusal_comes_before_any_model_is_fitted(table, change):
    with pytest.raises(cfmatch.InputError, match=f"'{next(iter(change))}'"):
        match(table.assign(**change), outcome_model=Unfittable(), propensity_model=Unfittable())
