"""A column read as numbers, without loss of precision."""

import datetime as dt
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats
from cfmatch.cohort.levels import factorize, is_blank, level_name
from cfmatch.cohort.text import refuse_as_numbers
from cfmatch.cohort.wording import listed, located
from cfmatch.errors import InputError

_SECONDS_A_DAY = 86_400
_TRUTHS = {"false": 0.0, "true": 1.0}
EXACT_IN_FLOAT = 2**53
_AS_GOOD_AS_INFINITE = 1e300  # differences beyond this could overflow


@dataclass(frozen=True)
class Numbers:
    """`origin + values`, held apart so that a huge offset costs no digits."""

    values: Floats  # NaN where missing; may be a view of the user's data
    origin: int = 0
    per_unit: int = 1  # times are held in seconds and shown in days

    @property
    def missing(self) -> Bools:
        return np.isnan(self.values)

    def in_user_units(self) -> Floats:
        return (self.values + float(self.origin)) / self.per_unit


def read_numbers(column: pd.Series) -> Numbers:
    numbers = numbers_if_any(column)
    return refuse_as_numbers(column) if numbers is None else numbers


def numbers_if_any(column: pd.Series) -> Numbers | None:
    """The column's numbers, or None if it holds text."""
    numbers = _convert(column)
    if numbers is not None and _magnitude(numbers.values) > _AS_GOOD_AS_INFINITE:
        infinite = np.abs(numbers.values) > _AS_GOOD_AS_INFINITE
        raise InputError(
            f"Column {column.name!r} holds {listed(column[infinite].unique())}, infinite or too "
            f"large to use, in {located(column, infinite)}. Correct them, or make them missing."
        )
    return numbers


def _magnitude(values: Floats) -> float:
    """The largest absolute value that is not missing, found without copying the column."""
    return float(max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0)))


def _convert(column: pd.Series) -> Numbers | None:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    kind = column.dtype.kind
    if kind in "fb":
        return Numbers(column.to_numpy(dtype=np.float64, na_value=np.nan))
    present = ~is_blank(column)
    if not present.any():
        return Numbers(np.full(len(column), np.nan))
    observed = column if present.all() else column[present]
    if kind in "iu":
        numbers: Numbers | None = _from_exact(observed.to_numpy(dtype=f"{kind}8"))
    elif kind in "Mm":
        numbers = _from_times(observed)
    else:
        numbers = _from_objects(observed.astype(object))
    if numbers is None or present.all():
        return numbers
    values = np.full(len(column), np.nan)
    values[present] = numbers.values
    return Numbers(values, numbers.origin, numbers.per_unit)


def _from_exact(values: np.ndarray) -> Numbers:
    """Integers or decimals, which may have more digits than a float."""
    rounded = values.astype(np.float64)
    if not EXACT_IN_FLOAT <= _magnitude(rounded) < np.inf:
        return Numbers(rounded)
    origin = int(values.min())
    shifted = values - origin
    # A difference that overflowed int64 is still right when read as unsigned.
    exact = shifted.view(np.uint64) if shifted.dtype == np.int64 else shifted
    return Numbers(exact.astype(np.float64), origin)


def _from_times(column: pd.Series) -> Numbers:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    # Whole seconds and a fraction are the same numbers at every resolution.
    per_second = np.timedelta64(1, "s") // np.timedelta64(1, column.dt.unit)
    seconds, ticks = np.divmod(column.to_numpy().view(np.int64), per_second)
    origin = int(seconds.min())
    return Numbers((seconds - origin) + ticks / per_second, origin, _SECONDS_A_DAY)


def _from_words(column: pd.Series) -> Numbers | None:
    """Read "True" and "False", as Dask leaves booleans that have gaps. Other text gives None."""
    if level_name(column.iloc[0]).casefold() not in _TRUTHS:
        return None
    codes, values = factorize(column)
    truths = np.array([_TRUTHS.get(level_name(value).casefold(), np.nan) for value in values])
    return None if np.isnan(truths).any() else Numbers(truths[codes])


def _from_objects(column: pd.Series) -> Numbers | None:
    values = column.to_numpy()
    types = set(map(type, values))

    def all_are(*wanted: Any) -> bool:
        return all(issubclass(found, wanted) for found in types)

    if any(issubclass(found, str | bytes) for found in types):
        return _from_words(column)
    if all_are(dt.timedelta, np.timedelta64):
        return _from_times(pd.to_timedelta(column))
    if all_are(int, Decimal):
        return _from_exact(values)
    if all_are(Real, Decimal, np.bool_):
        return Numbers(values.astype(np.float64))
    if all_are(dt.time):
        return _from_times(pd.to_timedelta(column.map(lambda time: f"{time:%H:%M:%S.%f}")))
    if all_are(dt.date, np.datetime64):
        if len({getattr(value, "tzinfo", None) is None for value in values}) > 1:
            raise InputError(
                f"Column {column.name!r} mixes times with and without a time zone. "
                "Give every value a zone, or none."
            )
        return _from_times(pd.to_datetime(column, utc=True))
    examples = {type(value): value for value in values}.values()
    raise InputError(
        f"Column {column.name!r} holds values such as {listed(examples)}. "
        "Convert it to one type: numbers, dates or text."
    )
