"""Numbers in a used column that are no measurements: codes for missing, packed dates, totals."""

import re
from collections.abc import Collection, Hashable, Iterable
from itertools import takewhile

import numpy as np
import pandas as pd

from cfmatch._types import Floats
from cfmatch.cohort.numbers import numbers_if_any
from cfmatch.cohort.roles import require_used
from cfmatch.cohort.table import Columns
from cfmatch.cohort.wording import located
from cfmatch.errors import InputError

_NINES = re.compile(r"-?9+(\.9+)?")
# Beside 999 for missing, a survey has 998 or 888 for refused, and so on.
_CODE = re.compile(r"-?(9*[6-9](\.9+)?|7+|8+)")
_FAR = 2  # times the range of the other values
_FEWEST_ROWS = 20


def refuse_codes(
    columns: Columns, names: Iterable[Hashable], as_is: Collection[Hashable], outcome: Hashable
) -> None:
    """Refuse the first of `names` that holds something other than measurements, unless `as_is`."""
    require_used(as_is, columns)
    for name in names:
        column = columns[name]
        labelled = isinstance(column.dtype, pd.CategoricalDtype) and name != outcome
        if name in as_is or labelled or column.dtype.kind in "bMm":
            continue
        if (numbers := numbers_if_any(column)) is None or numbers.origin or numbers.per_unit != 1:
            continue
        values = numbers.values
        problem = _missing_code(column, values) or _packed_dates(values)
        if problem := problem or (_total(values) if name == outcome else ""):
            raise InputError(
                f"Column {name!r} holds {problem} If its values are all real, say so: "
                f"as_is=[{name!r}]."
            )


def _spelled(value: float) -> str:
    """Write a number with no more digits than a 32-bit float keeps, unless it is whole."""
    return f"{value:.0f}" if value % 1 == 0 else f"{value:.7g}"


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(_spelled(value)) is not None


def _ends_far_out(distinct: Floats) -> bool:
    """Return whether the last of some ascending values are codes, far beyond the others."""
    start = len(list(takewhile(lambda value: value < 0 and _is_code(value), distinct)))
    for cut in takewhile(
        lambda at: _is_code(distinct[at]), range(len(distinct) - 1, start + 1, -1)
    ):
        if distinct[cut] - distinct[cut - 1] > _FAR * (distinct[cut - 1] - distinct[start]):
            return True
    return False


def _missing_code(column: pd.Series, values: Floats) -> str:
    for sign, end in ((1, np.fmax.reduce(values)), (-1, np.fmin.reduce(values))):
        if not _NINES.fullmatch(code := _spelled(end)):
            continue
        held, distinct = values == end, np.sort(pd.unique(values[~np.isnan(values)]))
        if held.sum() < 2 and code.count("9") < 3:
            continue
        # Among amounts that cannot be negative, -99 is a code however large they run.
        signed = (
            end < 0 and (distinct >= 0).sum() > 1 and all(map(_is_code, distinct[distinct < 0]))
        )
        if signed or _ends_far_out(sign * distinct[::sign]):
            return (
                f"{code} in {located(column, held)}, far beyond its other values, as a code for "
                "missing would be. Make those cells missing."
            )
    return ""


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
