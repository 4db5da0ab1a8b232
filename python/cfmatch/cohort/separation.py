"""Covariates that give the arm or the outcome away, for every unit or for a few."""

from collections.abc import Sequence
from math import lgamma, log

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.coding import Covariate, LevelCoding, NumberCoding
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError

_FALSE_ALARM = 1e-4  # the most that an innocent table risks being refused
_GLANCE = slice(1000)  # enough rows to clear nearly every column


def refuse_separation(covariates: Sequence[Covariate], arm: Bools) -> None:
    for covariate in covariates:
        how, log_chance = _separation(covariate, arm)
        if log_chance < log(_FALSE_ALARM / len(covariates)):
            raise InputError(
                f"Column {covariate.coding.name!r} separates the arms: {how}. No unit has a "
                "counterpart in the other arm. If it copies or follows from the treatment, take it "
                "out of covariates=; if it decided the treatment, matching cannot adjust for it."
            )


def refuse_outcome_copy(x: Floats, y: Floats, names: Sequence[str], outcome: object) -> None:
    """Adjusting for the outcome itself would report no effect, with a tiny error."""
    centered = y - y.mean()
    correlations = np.abs(centered @ x) / (len(y) * centered.std())
    if len(y) >= 30 and correlations.max() > 1 - 1e-9:  # fewer rows could agree by chance
        raise InputError(
            f"Column {names[int(correlations.argmax())]!r} is a copy of the outcome {outcome!r}. "
            "Take it out of covariates=, which must all be measured before the treatment."
        )


def one_arm_levels(covariates: Sequence[Covariate], arm: Bools) -> tuple[Bools, list[str]]:
    """The units at a level that the other arm never has, and a note naming those levels."""
    flagged = np.zeros(len(arm), dtype=bool)
    names: list[str] = []
    for covariate in covariates:
        for codes, levels in _groupings(covariate):
            control, treated = _count_by_arm(codes, arm, len(levels))
            lonely = (control > 0) != (treated > 0)
            if lonely.any():
                flagged |= lonely[codes]
                names += [levels[i] for i in np.flatnonzero(lonely)]
    note = (
        f"Found in one arm only: {listed(names)}. The other arm has no counterpart there for "
        f"{counted(flagged.sum(), 'unit')}."
    )
    return flagged, [note] if names else []


def _separation(covariate: Covariate, arm: Bools) -> tuple[str, float]:
    """How the covariate separates the arms, and a bound on the log chance of that by luck."""
    raw, coding = covariate.raw, covariate.coding
    if coding.has_missing:
        missing = covariate.missing
        if (missing == arm).all() or (missing != arm).all():
            return "it is missing in one whole arm and never in the other", _log_chance(arm, 1)
        if missing.mean() > 0.5:
            return "", 0.0
        raw, arm = raw[~missing], arm[~missing]
    if arm.all() or not arm.any() or isinstance(coding, VectorCoding):
        return "", 0.0
    if isinstance(coding, LevelCoding):
        control, treated = _count_by_arm(raw, arm, len(coding.levels))
        if ((control > 0) & (treated > 0)).any():
            return "", 0.0
        levels = listed(coding.levels[i] for i in np.flatnonzero(treated))
        return f"only the treated hold {levels}", _log_chance(arm, len(coding.levels))
    if _ranges_meet(raw[_GLANCE], arm[_GLANCE]) or _ranges_meet(raw, arm):
        return "", 0.0
    shown = (raw + float(coding.origin)) / coding.per_unit
    ranges = [f"from {side.min():g} to {side.max():g}" for side in (shown[arm], shown[~arm])]
    return "it runs {} in the treated and {} in the controls".format(*ranges), _log_chance(arm, 1)


def _ranges_meet(values: np.ndarray, arm: Bools) -> bool:
    treated, control = values[arm], values[~arm]
    if not len(treated) or not len(control):
        return False
    return bool(treated.min() <= control.max() and control.min() <= treated.max())


def _log_chance(arm: Bools, free_choices: int) -> float:
    """Of all the ways to deal the arms, at most 2 ** free_choices separate them."""
    n, treated = len(arm), int(arm.sum())
    return free_choices * log(2) - lgamma(n + 1) + lgamma(treated + 1) + lgamma(n - treated + 1)


def _count_by_arm(codes: Ints, arm: Bools, levels: int) -> Ints:
    return np.bincount(2 * codes + arm, minlength=2 * levels).reshape(-1, 2).T


def _groupings(covariate: Covariate) -> list[tuple[Ints, list[str]]]:
    """The covariate's levels; for a number, its two values if it has just two, and its gaps."""
    raw, coding = covariate.raw, covariate.coding
    if isinstance(coding, LevelCoding):
        return [(raw, coding.level_names)]
    gap = f"{coding.name} (missing)"
    if isinstance(coding, NumberCoding) and _has_two_values(raw, coding):
        ends = (coding.origin + coding.low + np.array([0, coding.span])) / coding.per_unit
        codes = np.where(covariate.missing, 2, raw > coding.low)
        return [(codes, [*(f"{coding.name}={end:g}" for end in ends), gap])]
    if coding.has_missing:
        return [(covariate.missing.astype(np.int8), [f"{coding.name} (not missing)", gap])]
    return []


def _has_two_values(raw: np.ndarray, coding: NumberCoding) -> bool:
    return bool(coding.span) and _is_binary(raw[_GLANCE], coding) and _is_binary(raw, coding)


def _is_binary(values: np.ndarray, coding: NumberCoding) -> bool:
    above = values - coding.low
    return not ((above > 0) & (above < coding.span)).any()
