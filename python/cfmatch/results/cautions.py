"""What a user must hear before trusting an interval."""

import warnings
from collections.abc import Iterable, Sequence

from cfmatch.cohort import Cohort
from cfmatch.cohort.wording import listed
from cfmatch.diagnostics.codes import acting_as_categories
from cfmatch.diagnostics.overlap import advice, require_overlap, unsupported_shares
from cfmatch.diagnostics.weights import Strain
from cfmatch.errors import CfmatchWarning
from cfmatch.inference.aipw import tilted_arms
from cfmatch.inference.arms import ArmScores
from cfmatch.learn import Nuisances
from cfmatch.results.analysis import Analysis

_ARMS = ("the controls", "the treated")


def announce(cautions: Iterable[str], stacklevel: int) -> None:
    for caution in cautions:
        warnings.warn(caution, CfmatchWarning, stacklevel=stacklevel + 1)


def _codes(cohort: Cohort, nuisances: Nuisances) -> list[str]:
    names = acting_as_categories(cohort, nuisances.residuals, nuisances.own.propensity)
    caution = (
        f"The values of {listed(names)} were taken as measurements, but each has an effect of its "
        "own, which the estimate does not adjust for. If they are codes, as for hospitals or "
        f"regions, pass categorical={names!r}."
    )
    return [caution] if names else []


def _strains(analysis: Analysis, estimand: str, sampled: bool) -> list[str]:
    kept = analysis.population
    if analysis.settings.estimator != "aipw" or kept.nuisances.assignment is None:
        return []
    scores = analysis.headline if estimand == analysis.settings.estimand else kept.aipw(estimand)
    cohort, weights, found = kept.cohort, scores.weights[kept.kept], []
    for arm in tilted_arms(estimand):
        side = cohort.arm == arm
        if strain := Strain.of(cohort, side, weights, weights * ~side, sampled):
            found.append(strain.sentence(_ARMS[arm], _ARMS[1 - arm]))
            if strain.unbalanced:  # the other arm would only say the same
                break
    return found


def of_analysis(analysis: Analysis, sampled: bool = False) -> tuple[str, ...]:
    """Refuse an estimand without support, and return what else casts doubt on its estimate.

    `sampled` says that the analysis is of a sample, and the estimate of a larger table.
    """
    cohort, nuisances, estimand = analysis.cohort, analysis.nuisances, analysis.settings.estimand
    propensity, kept = nuisances.own.propensity, ~analysis.dropped

    def is_sound(other: str) -> bool:
        return not _strains(analysis, other, sampled)

    require_overlap(cohort, propensity, estimand, kept, is_sound)
    found = _codes(cohort, nuisances)
    if strains := _strains(analysis, estimand, sampled):
        shares = unsupported_shares(cohort, propensity, kept)
        found.append(" ".join([*strains, advice(shares, is_sound)]))
    return tuple(found)


def of_arms(scores: ArmScores, nuisances: Sequence[Nuisances]) -> tuple[str, ...]:
    arms = scores.arms
    found = _codes(arms.cohorts[0], nuisances[0])
    for arm in arms.shown if scores.balanced else ():
        cohort = arms.cohorts[arm]
        if strain := Strain.of(cohort, cohort.arm, scores.weights, cohort.weights):
            way_out = "To compare two arms where they overlap, use match with estimand='ATO'."
            whom = f"the units of arm {arms.labels[arm]!r}"
            found.append(f"{strain.sentence(whom, 'everyone')} {way_out}")
    return tuple(found)
