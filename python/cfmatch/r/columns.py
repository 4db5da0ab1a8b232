"""Columns to and from R, as doubles and codes: nothing else crosses with its missing values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.media.base import is_missing

Packed = dict[str, Any]

_NA_INT64 = np.iinfo(np.int64).min  # bit64's NA, and NumPy's NaT
_R_INTEGER = 2**31 - 1
_MICROSECONDS = 1e6


def as_list(values: Any) -> list[Any]:
    """A vector of length one arrives as a scalar."""
    return [] if values is None else values if isinstance(values, list) else [values]


def unpack_column(packed: Packed) -> pd.Series:
    if packed["kind"] == "cells":
        return _unpack_cells(packed)
    # A copy: data.table changes R's memory in place.
    kind, values = packed["kind"], np.array(packed["values"], dtype=np.float64).ravel()
    if kind == "integer64":
        whole = values.view(np.int64)
        return _masked(whole, whole == _NA_INT64, pd.arrays.IntegerArray)
    missing = np.isnan(values)
    if kind == "double":
        values[missing] = np.nan  # R's NA is a signalling NaN, which NumPy warns of
        return pd.Series(values, copy=False)
    values[missing] = 0
    if kind == "logical":
        return _masked(values != 0, missing, pd.arrays.BooleanArray)
    if kind == "integer":
        return _masked(values.astype(np.int64), missing, pd.arrays.IntegerArray)
    if kind in ("character", "factor"):
        labels, codes = as_list(packed["labels"]), values.astype(np.intp) - 1
        if kind == "factor":
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels, dtype="str")))
        return pd.Series(np.array([*labels, None], dtype=object)[codes], dtype="str")
    ticks = np.where(missing, _NA_INT64, np.round(values * _MICROSECONDS).astype(np.int64))
    if kind == "duration":
        return pd.Series(ticks.view("m8[us]"))
    return pd.Series(ticks.view("M8[us]"))


def _unpack_cells(packed: Packed) -> pd.Series:
    """A list column: each cell is bytes, or the shape of its share of the values."""
    values = unpack_column(packed | {"kind": "double"}).to_numpy()
    cells, start = np.full(len(packed["cells"]), None), 0
    for row, (cell, whole) in enumerate(zip(packed["cells"], packed["whole"], strict=True)):
        if not isinstance(cell, list):
            cells[row] = bytes(cell)
            continue
        part = values[start : (start := start + int(np.prod(cell)))].reshape(cell, order="F")
        if not np.isnan(part).all():
            cells[row] = part.astype(np.int64) if whole and not np.isnan(part).any() else part
    return pd.Series(cells)


def _pack_cell(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return bytearray(cell)
    if is_missing(cell):
        return None
    array = np.asarray(cell)
    shape = [float(size) for size in array.shape] if array.ndim > 1 else None
    return pack_column(pd.Series(array.ravel(order="F"))) | {"shape": shape}


def _masked(values: Any, missing: Any, nullable: Any) -> pd.Series:
    return pd.Series(nullable(values, missing) if missing.any() else values, copy=False)


def unpack_table(packed: Packed) -> pd.DataFrame:
    """Unused columns come as names alone, so that a refusal can suggest them."""
    unread = pd.Series(np.broadcast_to(np.array({}), int(packed["rows"])), copy=False)
    columns = [unread if each is None else unpack_column(each) for each in packed["columns"]]
    table = pd.DataFrame(dict(enumerate(columns)), index=unread.index, copy=False)
    table.columns = pd.Index(as_list(packed["names"]), dtype=object)
    return table


def pack_column(column: pd.Series) -> Packed:
    if column.dtype == object:
        if any(isinstance(cell, np.ndarray | list | bytes) for cell in column):
            return {"kind": "cells", "cells": [*map(_pack_cell, column)]}
        column = column.infer_objects()
    kind = column.dtype.kind
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _coded("factor", column.cat.codes.to_numpy(), column.cat.categories)
    if kind in "Mm":
        zone = getattr(column.dtype, "tz", None)
        seconds = column - pd.Timestamp(0, tz=zone and "UTC") if kind == "M" else column
        name = "time" if kind == "M" else "duration"
        return {"kind": name, "values": seconds.dt.total_seconds().to_numpy()}
    if kind not in "biuf":
        return _coded("character", *pd.factorize(column))
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if kind in "iu" and np.fmax.reduce(np.abs(values), initial=0) > _R_INTEGER:
        bits = column.to_numpy(dtype=np.int64, na_value=_NA_INT64).view(np.float64)
        return {"kind": "integer64", "values": bits}
    return {"kind": {"b": "logical", "f": "double"}.get(kind, "integer"), "values": values}


def _coded(kind: str, codes: Any, labels: Any) -> Packed:
    values = np.where(codes < 0, np.nan, codes + 1.0)
    return {"kind": kind, "values": values, "labels": list(map(str, labels))}


def _row_names(index: pd.Index) -> Sequence[str] | None:
    """R puts back the names of the user's own rows, which it never sends."""
    return list(map(str, index)) if index.dtype.kind == "O" and index.is_unique else None


def pack_table(table: pd.DataFrame) -> Packed:
    """A named index becomes the first columns."""
    index = table.index
    named = [(name, index.get_level_values(at)) for at, name in enumerate(index.names)]
    named = [(name, pd.Series(values)) for name, values in named if name is not None]
    columns = [*named, *table.items()]
    return {
        "kind": "table",
        "rows": float(len(table)),
        "names": [str(name) for name, _ in columns],
        "columns": [pack_column(column) for _, column in columns],
        "row_names": None if named else _row_names(index),
    }


def pack_series(series: pd.Series) -> Packed:
    return pack_column(series) | {"names": _row_names(series.index)}
