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
    names = acting_as_categories(cohort, nuisances.residuals)
    caution = (
        f"The values of {listed(names)} were taken as measurements, but each has an effect of its "
        "own, which the estimate does not adjust for. If they are codes, as for hospitals or "
        f"regions, pass categorical={names!r}."
    )
    return [caution] if names else []


def _strains(analysis: Analysis, estimand: str) -> list[str]:
    kept = analysis.population
    if analysis.settings.estimator != "aipw" or kept.nuisances.assignment is None:
        return []
    scores = analysis.headline if estimand == analysis.settings.estimand else kept.aipw(estimand)
    cohort, weights, found = kept.cohort, scores.weights[kept.kept], []
    for arm in tilted_arms(estimand):
        # Under the other estimands it is the other arm, as weighted, that an arm must resemble.
        side = cohort.arm == arm
        target = cohort.weights if estimand == "ATE" else weights * ~side
        if strain := Strain.of(cohort, side, weights, target):
            found.append(strain.sentence(_ARMS[arm]))
    return found


def of_analysis(analysis: Analysis) -> tuple[str, ...]:
    """Refuse an estimand without support, and return what else casts doubt on its estimate."""
    cohort, nuisances, estimand = analysis.cohort, analysis.nuisances, analysis.settings.estimand
    propensity, kept = nuisances.own.propensity, ~analysis.dropped

    def is_sound(other: str) -> bool:
        return not _strains(analysis, other)

    require_overlap(cohort, propensity, estimand, kept, is_sound)
    found = _codes(cohort, nuisances)
    if strains := _strains(analysis, estimand):
        found.append(
            f"{strains[0]} {advice(unsupported_shares(cohort, propensity, kept), is_sound)}"
        )
    return tuple(found)


def of_arms(scores: ArmScores, nuisances: Sequence[Nuisances]) -> tuple[str, ...]:
    arms = scores.arms
    found = _codes(arms.cohorts[0], nuisances[0])
    for arm in arms.shown if scores.balanced else ():
        cohort = arms.cohorts[arm]
        if strain := Strain.of(cohort, cohort.arm, scores.weights, cohort.weights):
            advice = "To compare two arms where they overlap, use match with estimand='ATO'."
            found.append(f"{strain.sentence(f'the units of arm {arms.labels[arm]!r}')} {advice}")
    return tuple(found)
