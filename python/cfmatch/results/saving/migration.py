"""Results saved with calibrated weights keep them, so that they print the estimate they hold."""

from dataclasses import replace

import numpy as np

from cfmatch._types import Floats, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.inference.aipw import by_stratum
from cfmatch.inference.scores import weighted_residuals
from cfmatch.results.arms_result import ArmsResult
from cfmatch.results.result import Result
from cfmatch.results.saving import check

_NOTE = (
    "This file was saved with calibrated weights, which today's balanced weights have replaced. "
    "Its AIPW estimate and subgroups keep the saved weights, and its sensitivity uses today's "
    "method. Run the analysis again: the estimate may change."
)


def calibrate(cohort: Cohort, propensity: Floats, estimand: Estimand) -> Floats:
    """Return the share treated within runs of similar scores: isotonic regression, ties pooled.

    An end run holds one arm only. Where the estimand counts it, it joins the next run.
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
    if 0 in estimand.arms and not estimand.by_overlap:
        run = np.maximum(run, lowest)
    if 1 in estimand.arms and not estimand.by_overlap:
        run = np.minimum(run, highest)
    return (totals(run, treated)[run] / totals(run, mass)[run])[level]


@check.register
def _restore_scores(result: Result) -> None:
    """A file with balanced weights holds its AIPW scores; the others are given theirs here."""
    analysis = result._analysis
    kept, estimand = analysis.population, analysis.settings.estimand
    if "_aipw" in vars(analysis) or kept.nuisances.assignment is None:
        return
    cohort, own = kept.cohort, kept.nuisances.own
    propensity = calibrate(cohort, own.propensity, estimand)
    target = estimand.efficient_target(cohort, propensity)
    weights = estimand.inverse_weights(cohort, propensity)
    if cohort.strata is not None:  # calibration may leave an arm of a stratum with no weight
        weights += 1e-9 * estimand.inverse_weights(cohort, own.propensity)
    scores = weighted_residuals(cohort, own.mu, target, by_stratum(cohort, target, weights))
    noted = replace(analysis.cohort, notes=(*analysis.cohort.notes, _NOTE))
    vars(analysis).update(_aipw=kept.in_cohort(scores), cohort=noted, calibrated=True)


@check.register
def _mark_arms(result: ArmsResult) -> None:
    """The scores of several arms were always saved, and only their description needs telling."""
    for analysis in result._analyses:
        fitted = analysis.nuisances.assignment is not None
        vars(analysis)["calibrated"] = fitted and not result._scores.balanced
