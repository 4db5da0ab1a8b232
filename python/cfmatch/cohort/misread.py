"""What reading a file with the wrong settings leaves in a table's names, index and rows."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats
from cfmatch.cohort.levels import level_name
from cfmatch.errors import InputError

_SEPARATORS = {";": "semicolons", "\t": "tabs", ",": "commas", "|": "bars"}
_UNNAMED = re.compile(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+|(_duplicated_\d+)?")
_MARK = re.compile(r"^(\ufeff|ï»¿|ï\.\.|X\.U\.FEFF\.|X\.\.\.)")  # as each reader spells it
_FEWEST_ROWS = 20
_SAMPLE = 1_000


def why_absent(name: Hashable, present: Sequence[Hashable], data: Any = None) -> str | None:
    """The fault in reading that hid a column, if the table shows one."""
    wanted, names = str(name), [str(other) for other in present]
    for other in names:
        if other != wanted and level_name(_MARK.sub("", other)) == wanted:
            extra = "a byte-order mark" if _MARK.match(other) else "extra spaces"
            return f"Did you mean {other!r}? That name has {extra}: rename it."
        for mark, called in _SEPARATORS.items():
            parts = [part.strip(' "') for part in _MARK.sub("", other).split(mark)]
            if len(parts) > 2 and wanted in parts:
                return (
                    f"One column's name holds {called}: {other[:60]!r}. "
                    f"Read the file again with sep={mark!r}, and with its decimal mark."
                )
    if isinstance(data, pd.DataFrame):
        # Under a title with no separators, pandas takes most of each row for the index.
        for row, (label, *cells) in enumerate(data.head(10).itertuples(name=None)):
            cells += label if isinstance(label, tuple) else [label]
            words = [cell.strip() for cell in cells if isinstance(cell, str)]
            if wanted in words and len(words) >= max(3, len(cells) - 2):
                return (
                    f"The real header is in row {row + 2} of the file, not counting empty lines. "
                    "Read the file again, skipping the title above it."
                )
    if len(names) == 1:
        return (
            f"The table has one column only, {names[0][:60]!r}. Read the file again with its own "
            "separator (semicolons, commas or tabs), skipping any title above the header."
        )
    if len(names) > 2 and all(map(_UNNAMED.fullmatch, names[1:])):
        return (
            f"No column but {names[0][:60]!r} has a name, so the real header is in a lower row. "
            "Read the file again, skipping the title above it."
        )
    return None


def refuse_shifted(data: Any, labelled: bool = False) -> None:
    """Given more fields than names, pandas and R make row labels of the first and shift the rest.

    `labelled` says that the rows had such labels, which are not in the index.
    """
    if not isinstance(data, pd.DataFrame) or len(data) < _FEWEST_ROWS or data.shape[1] < 2:
        return
    index = data.index
    positions = index.dtype.kind in "iu" and index.min() == 0 and index.max() > 1
    if not labelled and (any(index.names) or (positions and index.is_unique)):
        return
    if any(dtype.kind == "u" for dtype in data.dtypes):
        return  # computed, not read: the sample of a Dask table, with its hashes
    rows, last = data.iloc[:: max(len(data) // _SAMPLE, 1)], data.columns[-1]
    numbers = [c.dropna().to_numpy(float) for _, c in rows.items() if c.dtype.kind in "if"]
    empty = data.dtypes.iloc[-1] == np.float64 and data.iloc[:, -1].isna().all()
    if empty and not _UNNAMED.fullmatch(str(last)):
        sign, fix = f"the last column, {last!r}, is empty", "a trailing delimiter on each line"
    elif index.dtype.kind in "iu" and index.is_unique and np.ptp(index) >= len(index):
        return  # the gaps that a filter leaves; whole numbers alone are too weak a sign
    elif all((each == np.round(each)).all() for each in numbers) and any(
        map(_like_decimal_places, numbers[1:])
    ):
        sign, fix = "one column looks like another's decimal places", "unquoted decimal commas"
    else:
        return
    raise InputError(
        f"The columns seem to have shifted under their names: the rows have labels, and {sign}. "
        f"A file with {fix} is read so: correct it, and read it again. If the columns are right, "
        "remove the row labels (pandas: reset_index(drop=True); R: row.names(data) <- NULL)."
    )


def _like_decimal_places(values: Floats) -> bool:
    """Spread evenly over 0 to 9, or 0 to 99, as few measurements are."""
    if len(values) < _FEWEST_ROWS or values.min() < 0 or not 9 <= values.max() < 1e15:
        return False
    fifths = values * 5 // 10 ** len(str(int(values.max())))
    return bool(np.bincount(fifths.astype(np.intp), minlength=5).min() >= 0.08 * len(values))


def stray_row(column: pd.Series, odd: Bools) -> str:
    """A sentence on the `odd` cells, if they lie where a file has rows that are not units."""
    at = np.flatnonzero(odd)
    if not len(at):
        return ""
    if all(level_name(value) == level_name(column.name) for value in column.iloc[at[:20]]):
        return f" The header is repeated at position {column.index[at[0]]}: drop such rows."
    if len(at) == 1 and at[0] in (0, len(column) - 1) and len(column) >= _FEWEST_ROWS:
        place, kind = ("last", "totals") if at[0] else ("first", "units")
        return f" Only the {place} row differs: if it is a row of {kind}, drop it."
    return ""


def refuse_total(name: Hashable, values: Floats) -> None:
    last, rest = values[-1], values[:-1]
    if (
        np.isclose(last, rest.sum(), rtol=1e-3, atol=0)
        and np.count_nonzero(rest) >= _FEWEST_ROWS
        and abs(last) > 2 * np.abs(rest).max()
    ):
        raise InputError(
            f"The last value of {name!r}, {last:g}, is the sum of the others. "
            "Drop that row of totals."
        )


def refuse_packed_dates(name: Hashable, values: Floats) -> None:
    """As numbers, 20201231 and 20210101 are 8,870 days apart."""
    if not np.fmin.reduce(values[:_SAMPLE], initial=np.inf) > 1.8e7:
        return
    found = np.unique(values[~np.isnan(values)])
    month, day = found // 100 % 100, found % 100
    valid = (found % 1 == 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    if len(found) >= 5 and found[0] > 1.8e7 and found[-1] < 2.2e7 and valid.all():
        raise InputError(
            f"Column {name!r} holds dates written as yyyymmdd, such as {found[0]:.0f}, whose "
            "differences are not days. Convert it from text with the format '%Y%m%d'. "
            "If these are numbers, subtract the smallest."
        )
