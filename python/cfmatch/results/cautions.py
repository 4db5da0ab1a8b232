"""What a user must hear before trusting an interval."""

from collections.abc import Sequence

import numpy as np

from cfmatch._types import Bools, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.wording import listed
from cfmatch.diagnostics.codes import acting_as_categories
from cfmatch.diagnostics.imbalance import grossly_unbalanced
from cfmatch.diagnostics.overlap import advice, require_overlap, unsupported_shares
from cfmatch.diagnostics.repeats import repeated_rows
from cfmatch.diagnostics.weights import Strain
from cfmatch.inference.arms import ArmScores
from cfmatch.inference.variance import Estimate
from cfmatch.learn import Nuisances
from cfmatch.results.analysis import Analysis
from cfmatch.results.matches import Matches

_ARMS = ("the controls", "the treated")
_NAMED = 4


def _codes(cohort: Cohort, nuisances: Nuisances) -> list[str]:
    names = acting_as_categories(cohort, nuisances.residuals, nuisances.own.propensity)
    caution = (
        f"The values of {listed(names)} were taken as measurements, but each has an effect of its "
        "own, which the estimate does not adjust for. If they are codes, as for hospitals or "
        f"regions, pass categorical={names!r}."
    )
    return [caution] if names else []


def _strains(analysis: Analysis, estimand: Estimand, sampled: bool) -> list[str]:
    kept = analysis.population
    if analysis.settings.estimator != "aipw" or kept.nuisances.assignment is None:
        return []
    scores = analysis.headline if estimand == analysis.settings.estimand else kept.aipw(estimand)
    cohort, weights, found = kept.cohort, scores.weights[kept.kept], []
    for arm in estimand.donor_arms:
        side = cohort.arm == arm
        if strain := Strain.of(cohort, side, weights, weights * ~side, sampled):
            found.append(strain.sentence(_ARMS[arm], _ARMS[1 - arm]))
            if strain.unbalanced:  # the other arm would only say the same
                break
    return found


def _repeats(cohort: Cohort, arm: Bools | Ints) -> list[str]:
    if cohort.cluster is not None:  # the copies of a unit would share its cluster
        return []
    return repeated_rows(np.diff(cohort.twin_group) > 0, arm, cohort.y)


def of_matches(matches: Matches) -> tuple[str, ...]:
    """Return a caution if matches that no outcome shaped leave the arms grossly unlike."""
    found = grossly_unbalanced(matches.cohort, matches.estimand, matches.weights)
    named = [f"{name} ({measure})" for name, measure in found.items()]
    caution = (
        f"The matched arms still differ greatly in {', '.join(named[:_NAMED])}"
        f"{' and more' * (len(named) > _NAMED)}, which can bias the estimate beyond its interval. "
        "Tighten the match with exact= or a caliper, or use geometry='mahalanobis' or the default "
        "geometry of cfmatch.match."
    )
    return (caution,) if found else ()


def of_matched_data(analysis: Analysis) -> tuple[str, ...]:
    settings = analysis.settings
    caution = (
        "The outcome shaped these matches. A regression on the matched rows takes them as fixed, "
        "so its standard errors would be wrong. Report this result's own interval, or match "
        "without the outcome, with cfmatch.design."
    )
    return (caution,) * (settings.geometry.uses_outcomes or isinstance(settings.rules.k, str))


def of_estimate(estimate: Estimate) -> tuple[str, ...]:
    caution = (
        "Every unit that counts shows the same effect, so the data give no measure of its error, "
        "and the interval is unbounded."
    )
    return (caution,) if estimate.std_error == 0 else ()


def of_analysis(analysis: Analysis, sampled: bool = False) -> tuple[str, ...]:
    """Refuse an estimand without support, and return what else casts doubt on its estimate.

    `sampled` says that the analysis is of a sample, and the estimate of a larger table.
    """
    cohort, nuisances, estimand = analysis.cohort, analysis.nuisances, analysis.settings.estimand
    propensity, kept = nuisances.own.propensity, ~analysis.dropped

    def is_sound(other: Estimand) -> bool:
        return not _strains(analysis, other, sampled)

    require_overlap(cohort, propensity, estimand, kept, is_sound)
    found = _codes(cohort, nuisances) + _repeats(cohort, cohort.arm)
    if analysis.settings.estimator != "aipw" and not analysis.settings.geometry.uses_outcomes:
        found += of_matches(analysis.matches)
    if strains := _strains(analysis, estimand, sampled):
        shares = unsupported_shares(cohort, propensity, kept)
        found.append(" ".join([*strains, advice(shares, is_sound)]))
    return tuple(found)


def of_arms(scores: ArmScores, nuisances: Sequence[Nuisances]) -> tuple[str, ...]:
    arms = scores.arms
    found = _codes(arms.cohorts[0], nuisances[0]) + _repeats(arms.cohorts[0], arms.received)
    for arm in arms.shown if scores.balanced else ():
        cohort = arms.cohorts[arm]
        if strain := Strain.of(cohort, cohort.arm, scores.weights, cohort.weights):
            way_out = "To compare two arms where they overlap, use match with estimand='ATO'."
            whom = f"the units of arm {arms.labels[arm]!r}"
            found.append(f"{strain.sentence(whom, 'everyone')} {way_out}")
    return tuple(found)
