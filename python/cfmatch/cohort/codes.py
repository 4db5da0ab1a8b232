"""Numbers in a used column that are no measurements: codes for missing, packed dates, totals."""

import re
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import takewhile

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats
from cfmatch.cohort.numbers import numbers_if_any
from cfmatch.cohort.roles import require_used
from cfmatch.cohort.table import Columns
from cfmatch.cohort.wording import located
from cfmatch.errors import InputError

_NINES = re.compile(r"-?9+(\.9+)?")
# Beside 999 for missing, a survey has 998 or 888 for refused, and so on.
_CODE = re.compile(r"-?(9*[6-9](\.9+)?|7+|8+|99\d+|100+0)")
_FAR, _FAR_ON_A_SCALE = 2, 0.5  # times the range of the other values
_SCALE = 10  # distinct values, among which a gap is no accident
_OPEN_DATES = ("0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "2999-12-31", "9999-12-31")
_FAR_DAYS = 5 * 365
_FEWEST_ROWS = 20


def refuse_codes(
    columns: Columns, names: Iterable[Hashable], as_is: Collection[Hashable], outcome: Hashable
) -> None:
    """Refuse the first of `names` that holds something other than measurements, unless `as_is`."""
    require_used(as_is, columns)
    for name in names:
        column = columns[name]
        labelled = isinstance(column.dtype, pd.CategoricalDtype) and name != outcome
        if name in as_is or labelled or column.dtype.kind == "b":
            continue
        if (numbers := numbers_if_any(column)) is None:
            continue
        if numbers.per_unit != 1:
            days = numbers.in_user_units()
            problem = (_missing_code if column.dtype.kind == "m" else _open_date)(column, days)
        elif numbers.origin:
            continue
        else:
            problem = _missing_code(column, numbers.values) or _packed_dates(numbers.values)
            problem = problem or (_total(numbers.values) if name == outcome else "")
        if problem:
            raise InputError(
                f"Column {name!r} holds {problem} If its values are all real, say so: "
                f"as_is=[{name!r}]."
            )


def _spelled(value: float) -> str:
    """Write a number as it was typed, even if a 32-bit float has held it since."""
    single = abs(value) < 1e7 and float(np.float32(value)) == value
    return np.format_float_positional(np.float32(value) if single else value, trim="-")


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(_spelled(value)) is not None


def _far_out(distinct: Floats, far: float) -> Floats:
    """Return the last of some ascending values, if they are codes `far` beyond the others."""
    start = len(list(takewhile(lambda value: value < 0 and _is_code(value), distinct)))
    for cut in takewhile(
        lambda at: _is_code(distinct[at]), range(len(distinct) - 1, start + 1, -1)
    ):
        if distinct[cut] - distinct[cut - 1] > far * (distinct[cut - 1] - distinct[start]):
            return distinct[cut:]
    return distinct[:0]


def _suspects(values: Floats) -> Iterator[float]:
    """Yield the values that look like codes and lie apart from the others, outermost first."""
    if not any(_is_code(end.reduce(values)) for end in (np.fmax, np.fmin)):
        return
    distinct = np.sort(pd.unique(values[~np.isnan(values)]))
    far = _FAR if len(distinct) <= _SCALE else _FAR_ON_A_SCALE
    for sign in (1, -1):
        yield from sign * _far_out(sign * distinct[::sign], far)[::-1]
    # Among amounts that cannot be negative, -99 is a code however large they run.
    if (distinct >= 0).sum() > 1 and all(map(_is_code, distinct[distinct < 0])):
        yield from distinct[distinct < 0]


def _missing_code(column: pd.Series, values: Floats) -> str:
    for value in _suspects(values):
        held, code = values == value, _spelled(value)
        # A 32-bit float rounds eight nines up.
        rounded = column.dtype == np.float32 and abs(value) >= 1e8 and code.strip("-0") == "1"
        if not (rounded or _NINES.fullmatch(code)):
            continue
        if abs(value) < 100:
            rest = np.unique(values[~held & ~np.isnan(values)])
            # One of a few prices or doses may end in nines; a survey's answers count up by one.
            counted = rest[0] in (0, 1) and rest[1] == rest[0] + 1
            listed = len(rest) < _SCALE and held.mean() > 0.2 and not counted
            if held.sum() < 2 or (value > 0 and listed):
                continue
        return _as_missing(code, column, held)
    return ""


def _open_date(column: pd.Series, days: Floats) -> str:
    ends = np.floor([np.fmin.reduce(days), np.fmax.reduce(days)])
    for date in _OPEN_DATES:
        if (day := np.datetime64(date).astype(int)) in ends:
            near = np.abs(days - day) < _FAR_DAYS
            if (np.floor(days[near]) == day).all() and not near.all():
                return _as_missing(date, column, near)
    return ""


def _as_missing(code: str, column: pd.Series, held: Bools) -> str:
    return (
        f"{code} in {located(column, held)}, far beyond its other values, as a code for missing "
        "would be. Make those cells missing."
    )


def _packed_dates(values: Floats) -> str:
    """As numbers, 20201231 and 20210101 are 8,870 days apart."""
    if not np.fmin.reduce(values[:1000], initial=np.inf) > 1.8e7:
        return ""
    found = np.unique(values[~np.isnan(values)])
    month, day = found // 100 % 100, found % 100
    valid = (found % 1 == 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    if len(found) >= 5 and found[0] > 1.8e7 and found[-1] < 2.2e7 and valid.all():
        return (
            f"dates written as yyyymmdd, such as {found[0]:.0f}, whose differences are not days. "
            "Convert it from text with the format '%Y%m%d'."
        )
    return ""


def _total(values: Floats) -> str:
    largest = values[at := int(np.abs(values).argmax())]
    if not np.isclose(largest, values.sum() - largest, rtol=1e-3, atol=0):
        return ""
    rest = np.delete(values, at)
    if np.count_nonzero(rest) < _FEWEST_ROWS or abs(largest) <= 2 * np.abs(rest).max():
        return ""
    return f"{largest:g}, which is the sum of its other values. Drop that row of totals."
