"""Labels, columns and indexes as tagged parts, in terms that no pandas version changes.

`split` takes a value apart into simpler ones, and `BUILDERS[tag](*parts)` puts it together.
"""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from cfmatch.errors import InputError

Split = tuple[Any, ...]  # a tag, then the parts

_MASKED = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
_TEXT = {"object": object, "str": "str", "string": "string"}


class Texts(list[str | None]):
    """Written as they are, without a visit to each."""


def split(value: Any) -> Split:
    if value is pd.NA or value is pd.NaT:
        return ("na" if value is pd.NA else "nat",)
    for kind, parts in _SPLITTERS:
        if isinstance(value, kind):
            return parts(value)
    raise InputError(
        f"A value of type {type(value).__name__}, {value!r:.60}, cannot be saved. Make labels, "
        "ids, column names and the index text, numbers, dates or tuples of them, and fit again."
    )


def _zone(zone: dt.tzinfo | None) -> str | float | None:
    """Its name in the time zone database, or a fixed offset in seconds."""
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    for attribute in ("key", "zone", "_filename"):  # zoneinfo, pytz, dateutil
        if name := getattr(zone, attribute, None):
            return str(name).rpartition("zoneinfo/")[2]
    raise InputError(f"The time zone {zone!r} has no name. Use one such as 'Europe/Paris'.")


def _tzinfo(zone: str | float | None) -> dt.tzinfo | None:
    if isinstance(zone, str):
        return ZoneInfo(zone)
    return None if zone is None else dt.timezone(dt.timedelta(seconds=zone))


def _in_zone(utc: Any, zone: str | float | None) -> Any:
    if zone is None:
        return utc
    # A name is checked, then left to pandas: version 2 makes a pytz zone of it, and 3 a ZoneInfo.
    checked = _tzinfo(zone)
    return utc.tz_localize("UTC").tz_convert(zone if isinstance(zone, str) else checked)


def _clock(tag: str, value: Any) -> Split:
    return tag, value.replace(tzinfo=None).isoformat(), _zone(value.tzinfo), value.fold


def _from_clock(kind: Any) -> Callable[..., Any]:
    return lambda text, zone, fold: kind.fromisoformat(text).replace(
        tzinfo=_tzinfo(zone), fold=fold
    )


def _objects(values: np.ndarray, dtype: str = "object") -> Split:
    items = values.tolist()
    if not set(map(type, items)) <= {str, type(None)}:
        return "objects", items
    levels = {text: code for code, text in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(levels.__getitem__, items), np.min_scalar_type(len(levels)), len(items))
    return "text", Texts(levels), codes, dtype


def _object_array(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _text(levels: list[str | None], codes: np.ndarray, dtype: str) -> Any:
    return _values(pd.Series(_object_array(levels), dtype=_TEXT[dtype])).take(codes.astype(np.intp))


def _values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _extension(values: Any) -> Split:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if not dtype.ordered:  # a filtered table still lists the ids of the rows that it lost
            values = values.remove_unused_categories()
        return "categorical", values.codes, values.categories, bool(values.ordered)
    if isinstance(dtype, pd.StringDtype):
        name = "string" if dtype.na_value is pd.NA else "str"
        return _objects(values.to_numpy(object, na_value=None), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "zoned", values.tz_convert(None).to_numpy(), _zone(dtype.tz)
    if isinstance(dtype, pd.PeriodDtype):
        return "periods", values.asi8, values.freqstr
    if isinstance(dtype, pd.IntervalDtype):
        return "intervals", values.left, values.right, values.closed
    if isinstance(
        values, pd.arrays.BooleanArray | pd.arrays.FloatingArray | pd.arrays.IntegerArray
    ):
        return "masked", values.to_numpy(dtype.numpy_dtype, na_value=0), values.isna()
    return _objects(values.to_numpy(object))


def _index(index: pd.Index) -> Split:
    if isinstance(index, pd.RangeIndex):
        return "range", index.start, index.stop, index.step, index.name
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()  # which name rows that were filtered out
        return "multi", list(index.levels), list(index.codes), list(index.names)
    regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None
    return "index", _values(index), index.name, regular


def _from_index(values: Any, name: Any, regular: bool) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, copy=False, tupleize_cols=False)
    return type(index)(index, freq="infer") if regular else index


def _frame(frame: pd.DataFrame) -> Split:
    return "frame", [_values(column) for _, column in frame.items()], frame.columns, frame.index


def _from_frame(columns: list[Any], names: pd.Index, index: pd.Index) -> pd.DataFrame:
    series = [pd.Series(values, dtype=values.dtype, copy=False) for values in columns]
    frame = pd.DataFrame(dict(enumerate(series)), copy=False)
    if series:
        frame.index = index
    frame.columns = names
    return frame


# A subclass comes before its base.
_SPLITTERS: tuple[tuple[Any, Callable[[Any], Split]], ...] = (
    (tuple, lambda v: ("tuple", *v)),
    (list, lambda v: ("list", *v)),
    (dict, lambda v: ("dict", list(v), list(v.values()))),
    (frozenset, lambda v: ("frozenset", *sorted(v, key=repr))),
    (np.str_, lambda v: ("str", str(v))),
    (bytes, lambda v: ("bytes", v.hex())),
    (np.generic, lambda v: ("scalar", np.array([v]))),
    (float, lambda v: ("float", repr(float(v)))),
    (np.ndarray, _objects),
    (pd.Index, _index),
    (pd.DataFrame, _frame),
    (pd.api.extensions.ExtensionArray, _extension),
    (pd.Timestamp, lambda v: ("timestamp", v.to_datetime64(), _zone(v.tzinfo))),
    (pd.Timedelta, lambda v: ("duration", v.to_timedelta64())),
    (pd.Period, lambda v: ("period", v.ordinal, v.freqstr)),
    (pd.Interval, lambda v: ("interval", v.left, v.right, v.closed)),
    (dt.datetime, lambda v: _clock("datetime", v)),
    (dt.time, lambda v: _clock("time", v)),
    (dt.date, lambda v: ("date", v.isoformat())),
    (dt.timedelta, lambda v: ("timedelta", v.days, v.seconds, v.microseconds)),
    (Decimal, lambda v: ("decimal", str(v))),
    (Fraction, lambda v: ("fraction", v.numerator, v.denominator)),
    (UUID, lambda v: ("uuid", v.hex)),
)

BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "frozenset": lambda *items: frozenset(items),
    "str": np.str_,
    "bytes": bytes.fromhex,
    "scalar": lambda array: array[0],
    "float": float,
    "na": lambda: pd.NA,
    "nat": lambda: pd.NaT,
    "objects": _object_array,
    "text": _text,
    "categorical": lambda codes, levels, ordered: pd.Categorical.from_codes(codes, levels, ordered),
    "zoned": lambda utc, zone: _in_zone(pd.DatetimeIndex(utc), zone).array,
    "periods": lambda ordinals, freq: pd.arrays.PeriodArray(ordinals, pd.PeriodDtype(freq)),
    "intervals": pd.arrays.IntervalArray.from_arrays,
    "masked": lambda data, mask: _MASKED.get(data.dtype.kind, pd.arrays.IntegerArray)(data, mask),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": _from_index,
    "frame": _from_frame,
    "timestamp": lambda utc, zone: _in_zone(pd.Timestamp(utc), zone),
    "duration": pd.Timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
    "datetime": _from_clock(dt.datetime),
    "time": _from_clock(dt.time),
    "date": dt.date.fromisoformat,
    "timedelta": dt.timedelta,
    "decimal": Decimal,
    "fraction": lambda top, bottom: Fraction(int(top), int(bottom)),
    "uuid": UUID,
}
