"""Lists and counts as they appear in refusals and notes."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd

from cfmatch._types import Bools

_SHOWN = 6


def listed(values: Iterable[object]) -> str:
    """The first few values: `'a', 'b' and 'c'`."""
    first = islice(values, _SHOWN + 1)
    words = [repr(v.item() if isinstance(v, np.number | np.bool_) else v)[:60] for v in first]
    if len(words) > _SHOWN:
        words[-1] = "more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int | np.integer, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def located(column: pd.Series, flagged: Bools) -> str:
    """How many rows are flagged, and where the first are in the user's table."""
    return f"{counted(flagged.sum())} (at position {listed(column.index[flagged])})"
