"""Calibrating a propensity score, so that its inverse makes sound weights."""

import numpy as np

from cfmatch._types import Floats, totals
from cfmatch.cohort import Cohort
from cfmatch.learn import Nuisances


def weighting_propensity(cohort: Cohort, nuisances: Nuisances, estimand: str) -> Floats:
    """The propensity behind AIPW's weights: calibrated, unless it is known."""
    propensity = nuisances.own.propensity
    return propensity if nuisances.assignment is None else calibrate(cohort, propensity, estimand)


def calibrate(cohort: Cohort, propensity: Floats, estimand: str) -> Floats:
    """The share treated within runs of similar scores: isotonic regression, ties pooled.

    An end run holds one arm only. Where the estimand counts it, it joins the next run, whose
    other arm then stands in for it.
    """
    from scipy.optimize import isotonic_regression

    # Rounding keeps scores tied that differ only in their last bits.
    _, level = np.unique(propensity.round(12), return_inverse=True)
    mass, treated = totals(level, cohort.weights), totals(level, cohort.weights * cohort.arm)
    share = isotonic_regression(treated / mass, weights=mass).x
    run = np.r_[0, np.cumsum(np.diff(share) > 1e-12)]
    lowest, highest = int(share[0] == 0), int(run[-1] - (share[-1] == 1))
    if lowest > highest:
        return np.full(len(level), treated.sum() / mass.sum())
    if estimand in ("ATE", "ATC"):
        run = np.maximum(run, lowest)
    if estimand in ("ATE", "ATT"):
        run = np.minimum(run, highest)
    return (totals(run, treated)[run] / totals(run, mass)[run])[level]
