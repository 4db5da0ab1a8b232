"""What users do with a call and its tables: step through it, edit them, rebuild the estimate."""

import inspect
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from conftest import COVARIATES, match

import cfmatch


def plan_of(table):
    return cfmatch.design(table, treatment="t", covariates=COVARIATES)


@pytest.mark.parametrize(("call", "run"), [(cfmatch.match, match), (cfmatch.design, plan_of)])
def test_a_call_survives_a_debugger_that_reads_its_variables(table, call, run):
    seen, before = set(), sys.gettrace()

    def debugger(frame, event, argument):
        if frame.f_code is not inspect.unwrap(call).__code__:
            return None
        seen.update(frame.f_locals)
        return debugger

    sys.settrace(debugger)
    try:
        traced = run(table)
    finally:
        sys.settrace(before)
    assert "settings" in seen
    assert traced.pairs.equals(run(table).pairs)


@pytest.mark.parametrize("make", [match, plan_of])
def test_a_table_can_be_edited_and_the_result_stays(table, make):
    made = make(table)
    for name in ("units", "pairs"):
        before, edited = getattr(made, name).copy(), getattr(made, name)
        edited.loc[0, ["id", "weight"]] = -1
        assert getattr(made, name).equals(before)
    orphans = made.units, made.pairs
    del made  # nothing else holds their arrays now, so pandas writes in place
    for orphan in orphans:
        orphan.loc[0] = orphan.loc[1]
        assert orphan.id[0] == orphan.id[1]


@pytest.mark.parametrize("estimator", ["aipw", "corrected"])
@pytest.mark.parametrize(("estimand", "surface"), [("ATT", "mu0"), ("ATC", "mu1")])
def test_the_weights_give_the_estimate_from_the_residuals(table, estimator, estimand, surface):
    fit = match(table, estimator=estimator, estimand=estimand)
    units, design = fit.units, sm.add_constant(table.t)
    by_hand = sm.WLS(units.outcome - units[surface], design, weights=units.weight).fit()
    assert fit.estimate == pytest.approx(by_hand.params.t)


def test_the_weights_give_the_linear_correction_from_a_fit_to_the_donors(table):
    fit = match(table, geometry="propensity")
    weight, design = fit.units.weight, sm.add_constant(table[COVARIATES])
    line = sm.WLS(table.y, design, weights=weight * (1 - table.t)).fit()
    assert fit.estimate == pytest.approx(np.mean((table.y - line.predict(design))[table.t == 1]))
