"""Any supported table, as pandas columns."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from cfmatch.cohort.misread import why_absent
from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError

Columns = dict[Hashable, pd.Series]
_COPIED_ROWS = 500_000
_SAS_ZERO = 16.0**-65  # what pandas reads for 0 in a SAS transport file


@dataclass(frozen=True)
class Table:
    """The named columns, indexed by row position. They may be views of the user's data."""

    columns: Columns
    index: pd.Index

    @classmethod
    def read(cls, data: Any, names: Sequence[Hashable], start: int = 0) -> "Table":
        """Read the columns `names`. The rows of a pandas table are numbered from `start`."""
        if isinstance(data, pd.DataFrame):
            positions, numbered = column_positions(list(data.columns), names, data), snapshot(data)
            numbered.index = pd.RangeIndex(start, start + len(data))
            every = [column for _, column in numbered.items()]
            columns = [_with_zeros(_without_arrow(every[i])) for i in positions]
            return cls(dict(zip(names, columns, strict=True)), data.index)
        if nw.dependencies.is_pyarrow_table(data := _whole(data)):
            # narwhals rejects a repeated name even among the columns that are not used.
            data = data.select(column_positions(data.column_names, names))
        frame = _frame(data)
        present = frame.collect_schema().names()
        positions = column_positions(present, names)
        if isinstance(frame, nw.LazyFrame):
            return cls.read(frame.select(nw.nth(*positions)).collect().to_native(), names)
        columns = [_with_zeros(_to_pandas(frame.get_column(present[i]))) for i in positions]
        return cls(dict(zip(names, columns, strict=True)), pd.RangeIndex(len(frame)))


def is_dask(data: Any) -> bool:
    return bool(nw.dependencies.is_dask_dataframe(data))


def _whole(data: Any) -> Any:
    """Return an Arrow record batch as a table, and anything else as it is."""
    arrow = nw.dependencies.get_pyarrow()
    return arrow.table(data) if arrow and isinstance(data, arrow.RecordBatch) else data


def _frame(data: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any]:
    if is_dask(data):
        raise InputError(
            "This is a Dask table, which only cfmatch.match and cfmatch.design can distribute. "
            "If it fits in memory, pass data.compute()."
        )
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            f"The data must be a pandas, polars or Arrow table, not a {type(data).__name__}. "
            "Read or convert it first, with pandas.read_csv, pandas.DataFrame or pyarrow.table."
        )
    return frame


def snapshot(data: Any) -> Any:
    """The table as it is now, without copying its values."""
    return data.copy(deep=False) if isinstance(data, pd.DataFrame) else copy(_whole(data))


def private(column: pd.Series) -> pd.Series:
    """The column, safe from later edits of its table.

    From pandas 3 an edit copies the column first, so a long one need not be held twice. That
    does not stop a write to the array under a table, so a column that costs little is copied.
    """
    shared = len(column) > _COPIED_ROWS and int(pd.__version__.partition(".")[0]) >= 3
    return column.copy(deep=not shared)


def column_names(data: Any) -> set[Hashable]:
    if isinstance(data, pd.DataFrame):
        return set(data.columns)
    if nw.dependencies.is_pyarrow_table(data := _whole(data)):
        return set(data.column_names)
    return set(_frame(data).collect_schema().names())


def column_positions(
    present: Sequence[Hashable], names: Sequence[Hashable], data: Any = None
) -> list[int]:
    places: dict[Hashable, list[int]] = {}
    for position, name in enumerate(present):
        places.setdefault(name, []).append(position)
    for name in names:
        if name not in places:
            advice = why_absent(name, present, data) or _suggestion(name, present)
            raise InputError(f"Column {name!r} is not in the table. {advice}")
        if len(places[name]) > 1:
            raise InputError(
                f"The table has {len(places[name])} columns named {name!r}. "
                "Rename or drop all but one."
            )
    return [places[name][0] for name in names]


def _suggestion(name: Hashable, present: Sequence[Hashable]) -> str:
    spelled = {str(other).casefold(): other for other in present}
    if nearest := get_close_matches(str(name).casefold(), spelled, n=1):
        return f"Did you mean {spelled[nearest[0]]!r}?"
    return f"Choose among its columns: {listed(present)}."


def _without_arrow(column: pd.Series) -> pd.Series:
    """Arrow-backed and sparse columns take the same road as every other library's."""
    if isinstance(column.dtype, pd.ArrowDtype):
        chunks = column.array.__arrow_array__()
        plain = _to_pandas(nw.from_native(chunks, series_only=True))
        return plain.rename(column.name).set_axis(column.index)
    return column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column


def _with_zeros(column: pd.Series) -> pd.Series:
    if column.dtype == np.float64 and (zeros := column.to_numpy() == _SAS_ZERO).any():
        return column.mask(zeros, 0.0)
    return column


def _to_pandas(column: nw.Series[Any]) -> pd.Series:
    """The libraries' own `to_pandas` needs pyarrow, and rounds integers that have nulls."""
    dtype = column.dtype
    values: Any
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        values = column.fill_null(False if dtype == nw.Boolean else 0).to_numpy()
        if column.null_count():
            values = pd.array(values)
            values[column.is_null().to_numpy()] = pd.NA
    elif dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        values = column.to_numpy()
        if isinstance(dtype, nw.Datetime) and dtype.time_zone:
            values = pd.DatetimeIndex(values, tz="UTC").tz_convert(dtype.time_zone)
    else:
        values = np.fromiter(column.to_list(), dtype=object, count=len(column))
        if dtype in (nw.Categorical, nw.Enum):
            values = pd.Categorical(values)
            # Only a polars Categorical has no order of its own.
            if dtype == nw.Enum or column.implementation.is_pyarrow():
                own = column.cat.get_categories().to_list()
                values = values.set_categories([*dict.fromkeys([*own, *values.categories])])
    return pd.Series(values, name=column.name, copy=False)
