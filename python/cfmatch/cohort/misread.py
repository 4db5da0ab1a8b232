"""Causes for a refusal that is already certain: what a misread file leaves in a table."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools
from cfmatch.cohort.levels import level_name

_SEPARATORS = {";": "semicolons", "\t": "tabs", ",": "commas", "|": "bars"}
_UNNAMED = re.compile(r"Unnamed: \d+|X(\.\d+)?|\.\.\.\d+|(_duplicated_\d+)?")
_MARK = re.compile(r"^(\ufeff|ï»¿|ï\.\.|X\.U\.FEFF\.|X\.\.\.)")  # as each reader spells it
_FEWEST_ROWS = 20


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


def stray_row(column: pd.Series, odd: Bools) -> str:
    """A sentence on the `odd` cells, if they lie where a file has rows that are not units."""
    at = np.flatnonzero(odd)
    if not len(at):
        return ""
    if odd.all() and len(at) > 1 and column.isna().all():
        return " If each line of the file ends in a delimiter, its columns may have shifted."
    if all(level_name(value) == level_name(column.name) for value in column.iloc[at[:20]]):
        return f" The header is repeated at position {column.index[at[0]]}: drop such rows."
    if len(at) == 1 and at[0] in (0, len(column) - 1) and len(column) >= _FEWEST_ROWS:
        place, kind = ("last", "totals") if at[0] else ("first", "units")
        return f" Only the {place} row differs: if it is a row of {kind}, drop it."
    return ""
