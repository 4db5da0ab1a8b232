"""Text that must not be taken for categories."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from cfmatch.cohort.levels import Levels, factorize, level_name, read_levels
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
        raise InputError(
            f"Column {name!r} holds dates or times as text: {listed(names)}. "
            f"Convert it, with pandas.to_datetime or pandas.to_timedelta for example. {declare}"
        )
    if mostly(_NUMBER) or (len(names) > _MANY_LEVELS and mostly(_QUANTITY)):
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
    refuse_case_variants(name, names)
    return levels


def refuse_case_variants(name: object, levels: tuple[str, ...]) -> None:
    if variants := _case_variants(levels):
        raise InputError(
            f"Column {name!r} holds {listed(variants)}, which differ only in case. If they are one "
            f"level, spell them alike. If they are not, say so: categorical=[{name!r}]."
        )


def refuse_as_numbers(column: pd.Series) -> NoReturn:
    raise InputError(_not_numbers(column))


def _not_numbers(column: pd.Series) -> str:
    values = [value for value in factorize(column)[1] if level_name(value)]
    odd = (value for value in values if not _CLEAN_NUMBER.fullmatch(level_name(value)))
    if (first := next(odd, None)) is None:
        return (
            f"Column {column.name!r} holds numbers as text: {listed(values)}. "
            "Convert it, with pandas.to_numeric for example."
        )
    return (
        f"Column {column.name!r} holds text where numbers are expected: {first!r} is not a number. "
        "Convert it, or read the file again with its decimal mark, thousands separator and "
        "missing-value markers."
    )


def _case_variants(names: tuple[str, ...]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(name.casefold(), []).append(name)
    return next((group for group in spellings.values() if len(group) > 1), [])
