"""A column read as categories."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Ints
from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError

_INVISIBLE = "\ufeff\u200b"
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Levels:
    codes: Ints  # positions in `names`; -1 where missing
    names: tuple[str, ...]  # only those that occur, in an order that depends on them alone

    @property
    def missing(self) -> Bools:
        return self.codes < 0


def read_levels(column: pd.Series) -> Levels:
    codes, values = factorize(column)
    spelled = [level_name(value) for value in values]
    names = sorted(set(spelled) - {""}, key=numbers_first)
    position = {name: i for i, name in enumerate(names)}
    recode = np.array([position.get(name, -1) for name in [*spelled, ""]], dtype=np.int32)
    return Levels(recode[codes], tuple(names))


def level_name(value: object) -> str:
    """One spelling for a level, so that 1, 1.0 and " 1" agree. A blank is the empty string."""
    if isinstance(value, float | np.floating | Decimal) and float(value).is_integer():
        return str(int(value))
    return " ".join(unicodedata.normalize("NFC", str(_as_text(value))).strip(_INVISIBLE).split())


def factorize(column: pd.Series) -> tuple[Ints, list[object]]:
    """Each row's position among the distinct values, and those values; -1 where missing."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise InputError(
            f"Column {column.name!r} holds nested values such as {listed(column.dropna()[:1])}. "
            "Give each number or label a column of its own."
        ) from None
    return codes, [_as_text(value) for value in values.tolist()]


def _as_text(value: object) -> object:
    """SAS and HDF5 files give text as bytes. Bytes that are not UTF-8 stay distinct."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def is_blank(column: pd.Series) -> Bools:
    """Missing, or text that is empty or all spaces."""
    if column.dtype.kind not in "OS":
        # A nullable float column can hold NaN as well as NA.
        return (column.isna() | (column != column)).to_numpy(dtype=bool)
    codes, values = factorize(column)
    blank = [isinstance(value, str) and not level_name(value) for value in values]
    return np.array([*blank, True])[codes]


def numbers_first(name: str) -> tuple[float, str]:
    return (float(name) if _PLAIN_NUMBER.fullmatch(name) else np.inf, name)
