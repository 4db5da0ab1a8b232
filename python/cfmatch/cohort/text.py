"""Text that must not be taken for categories."""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pandas as pd

from cfmatch.cohort.levels import Levels, factorize, level_name, read_levels
from cfmatch.cohort.misread import stray_row
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError

_DIGITS = r"(\d+([.,'’_\s]\d+)*\.?|[.,]\d+)(e[-+]?\d+)?"
_MONEY = r"([a-z]{0,2}[$€£¥₹₩₽]|usd|eur|gbp|chf)"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d.*"
_CLEAN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.I)
_NUMBER = re.compile(rf"[-+−(<>≤≥=~\s]*{_MONEY}?[-−\s]*{_DIGITS}\s*({_MONEY}|%)?[-)]?", re.I)
_QUANTITY = re.compile(rf"[-+−]?{_DIGITS}\s*[^\d\s][^\d]{{0,11}}\d?|\d+/\d+", re.I)
_DATE = re.compile(
    rf"([a-z]{{3,9}},?\s)?(\d{{1,4}}([-/.])\d{{1,2}}\3\d{{1,4}}"
    rf"|(19|20)\d\d[-/](0[1-9]|1[0-2])|\d\d?/(19|20)\d\d"
    rf"|(\d{{1,4}}(st|nd|rd|th)?[-/.\s]*){_MONTH}([-/,\s]*\d{{2,4}})?"
    rf"|{_MONTH}[-/\s]+\d{{1,4}}(st|nd|rd|th)?([-/,\s]+\d{{2,4}})?"
    rf"|-?\d+\sdays?(?=,?\s\+?\d))([t,:+\s]+{_CLOCK})?|{_CLOCK}",
    re.I,
)
# Fewer levels than this are plausible as categories: "5 mg" and "10 mg", or a few names.
_MANY_LEVELS = 10
_MARKERS = {".", "n/a", "#n/a"}  # not "NA", which is also Namibia and North America
_YES_NO = {"yes", "y", "true", "t", "1", "no", "n", "false", "f", "0"}
_GRADE = re.compile(
    r"\d{1,2}\s?([a-e]|is|mi)\d?|[<>≤≥]=?\s?[\d.,]+|[\d.,]+\s?(\+|(-|–|to)\s?<?[\d.,]+|or \w+)",
    re.I,
)


def read_text(column: pd.Series) -> Levels:
    """The levels of a column that nobody has called categorical, if it can be nothing else."""
    levels = read_levels(column)
    name, names = column.name, levels.names
    counts = np.bincount(levels.codes[~levels.missing], minlength=len(names))
    declare = f"If these are categories, say so: categorical=[{name!r}]."

    def mostly(pattern: re.Pattern[str]) -> bool:
        # By levels as well as by rows: a lab value may be "not measured" in most rows.
        fits = np.array([pattern.fullmatch(level) is not None for level in names])
        return bool(fits.mean() >= 0.5 or counts[fits].sum() >= counts.sum() / 2)

    if mostly(_DATE):
        raise InputError(f"{_dates(name, names)} {declare}")
    numeric = mostly(_NUMBER) or (len(names) > _MANY_LEVELS and mostly(_QUANTITY))
    if numeric and not _are_grades(names):
        raise InputError(f"{_not_numbers(column)} {declare}")
    if len(names) >= _MANY_LEVELS and len(names) >= 0.8 * counts.sum():
        raise InputError(
            f"Column {name!r} has {len(names):,} different values in {counted(counts.sum())} "
            f"({listed(names)}), so it looks like an identifier. "
            f"Take it out of covariates=; to label the rows with it, pass id={name!r}."
        )
    if others := [value for value in factorize(column)[1] if not isinstance(value, str)]:
        raise InputError(
            f"Column {name!r} mixes text with other values: {listed(others)}. "
            f"Convert it to one type. {declare}"
        )
    refuse_spellings(name, names)
    return levels


def _are_grades(names: Sequence[str]) -> bool:
    """Return whether these are a few whole numbers and labels such as 3a, 3+, <5 or 20-50."""
    labels = [name for name in names if not re.fullmatch(r"\d{1,3}", name)]
    most = _MANY_LEVELS if any(name[0] in "<>≤≥" for name in labels) else 2 * _MANY_LEVELS
    return bool(labels) and len(names) <= most and all(map(_GRADE.fullmatch, labels))


def refuse_spellings(name: object, levels: tuple[str, ...]) -> None:
    """Levels that are probably one value spelled in several ways, or no value at all."""
    if variants := _case_variants(levels):
        raise InputError(
            f"Column {name!r} holds {listed(variants)}, which differ only in case. If they are one "
            f"level, spell them alike. If they are not, say so: categorical=[{name!r}]."
        )
    if _many_spellings(levels):
        raise InputError(
            f"Column {name!r} spells yes and no in several ways: {listed(levels)}. Spell them "
            f"alike. If these are different levels, say so: categorical=[{name!r}]."
        )
    if markers := _markers(levels):
        raise InputError(
            f"Column {name!r} holds {listed(markers)}, which usually marks a missing value. Make "
            f"it missing. If it is a level, say so: categorical=[{name!r}]."
        )


def refuse_as_numbers(column: pd.Series) -> NoReturn:
    names = read_levels(column).names
    raise InputError(_dates(column.name, names) if _half(_DATE, names) else _not_numbers(column))


def _half(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    return 2 * sum(pattern.fullmatch(name) is not None for name in names) >= max(len(names), 1)


def _dates(name: object, names: Sequence[str]) -> str:
    return (
        f"Column {name!r} holds dates or times as text: {listed(names)}. Convert it, with "
        "pandas.to_datetime or pandas.to_timedelta for example, and state the format: "
        "a guess may swap day and month."
    )


def _not_numbers(column: pd.Series) -> str:
    codes, values = factorize(column)
    names = [level_name(value) for value in values]
    odd = np.array([bool(name) and not _CLEAN_NUMBER.fullmatch(name) for name in [*names, ""]])
    if not odd.any():
        return (
            f"Column {column.name!r} holds numbers as text: {listed(filter(level_name, values))}. "
            "A row of units, or another decimal mark, leaves them so. Check that no point "
            "separates thousands, and convert it, with pandas.to_numeric for example."
        )
    return (
        f"Column {column.name!r} holds text where numbers are expected: "
        f"{values[odd.argmax()]!r} is not a number.{stray_row(column, odd[codes])} "
        "Convert it, or read the file again with its decimal mark, thousands separator and "
        "missing-value markers."
    )


def _markers(names: Sequence[str]) -> list[str]:
    return [name for name in names if name.casefold() in _MARKERS]


def _many_spellings(names: Sequence[str]) -> bool:
    # Single letters alone may be codes.
    words = {name.casefold() for name in names}
    return len(names) > 2 and words <= _YES_NO and any(len(word) > 1 for word in words)


def _case_variants(names: tuple[str, ...]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(name.casefold(), []).append(name)
    return next((group for group in spellings.values() if len(group) > 1), [])
