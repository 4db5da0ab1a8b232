"""How one covariate becomes columns of numbers between 0 and 1."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.levels import Levels, read_levels
from cfmatch.cohort.numbers import Numbers, numbers_if_any, read_numbers
from cfmatch.cohort.text import read_text
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.errors import InputError
from cfmatch.media import Media

FEW_LEVELS = 20  # a category with more is a factor, whose levels' effects are shrunk together


@dataclass(frozen=True)
class NumberCoding:
    """The value, then an indicator if it is ever missing. Its raw form is `Numbers.values`."""

    name: Hashable
    origin: int
    per_unit: int
    low: float
    span: float  # 0 when the values do not vary
    median: float  # NaN when no value is missing

    @classmethod
    def learn(cls, name: Hashable, numbers: Numbers) -> "NumberCoding":
        missing = numbers.missing
        observed = numbers.values[~missing] if missing.any() else numbers.values
        if not len(observed):
            return cls(name, 0, 1, 0.0, 0.0, 0.0)
        low, span = float(observed.min()) + 0.0, float(np.ptp(observed))
        # 0.3 and 0.1 + 0.2 are one value: standardising would turn the rounding into a signal.
        if span <= min(4 * np.spacing(abs(low)), 1e-6):
            span = 0.0
        median = float(np.median(observed)) if missing.any() else np.nan
        return cls(name, numbers.origin, numbers.per_unit, low, span, median)

    @property
    def has_missing(self) -> bool:
        return not np.isnan(self.median)

    @property
    def names(self) -> list[str]:
        return [str(self.name)] * (self.span > 0) + [f"{self.name} (missing)"] * self.has_missing

    @property
    def units(self) -> list[tuple[float, float]]:
        """For each column, what 0 and a step of 1 are in the user's units."""
        value = ((self.origin + self.low) / self.per_unit, self.span / self.per_unit)
        return [value] * (self.span > 0) + [(0.0, 1.0)] * self.has_missing

    def read(self, column: pd.Series) -> tuple[Floats, Bools]:
        """The raw form of new rows, and which of them are unlike any seen before."""
        numbers = read_numbers(column)
        if numbers.per_unit != self.per_unit and self.span and not numbers.missing.all():
            kind = "numbers" if self.per_unit == 1 else "dates or durations"
            raise InputError(f"Column {self.name!r} held {kind} in the fit. Convert it to {kind}.")
        values = numbers.values + float(numbers.origin - self.origin)
        return values, numbers.missing & (not self.has_missing)

    def write(self, values: np.ndarray, out: Floats) -> None:
        """Fill one row of `out` for each name."""
        if self.has_missing:
            out[-1] = missing = np.isnan(values)
            values = np.where(missing, self.median, values)
        if self.span:
            np.divide(values - self.low, self.span, out=out[0])

    def features(self, column: pd.Series) -> Iterator[tuple[str, Floats]]:
        numbers = read_numbers(column)
        yield str(self.name), numbers.in_user_units()
        if self.has_missing:
            yield f"{self.name} (missing)", numbers.missing.astype(np.float64)


@dataclass(frozen=True)
class ShareCoding(NumberCoding):
    """A category too fine for indicators, as each level's share treated (Mundlak's device)."""

    levels: "LevelCoding"
    shares: Floats

    @property
    def names(self) -> list[str]:
        return [f"{self.name} (share treated)"] * (self.span > 0)

    def read(self, column: pd.Series) -> tuple[Floats, Bools]:
        codes, unseen = self.levels.read(column)
        return np.where(unseen, np.nan, self.shares[codes]), unseen

    def features(self, column: pd.Series) -> Iterator[tuple[str, Floats]]:
        yield f"{self.name} (share treated)", self.read(column)[0]


@dataclass(frozen=True)
class LevelCoding:
    """An indicator for each level. Its raw form is the position in `levels`."""

    name: Hashable
    levels: tuple[str | None, ...]  # None, last, stands for missing
    places: tuple[int, ...] = ()  # of the levels among the columns, if not in that order

    @classmethod
    def learn(cls, name: Hashable, levels: Levels) -> "LevelCoding":
        return cls(name, (*levels.names, None) if levels.missing.any() else levels.names)

    @property
    def has_missing(self) -> bool:
        return self.levels[-1] is None

    @property
    def level_names(self) -> list[str]:
        return [f"{self.name}{' (missing)' if v is None else '=' + v}" for v in self.levels]

    @property
    def names(self) -> list[str]:
        # With every level kept, none is singled out as the reference.
        names = self.level_names
        return [names[level] for level in np.argsort(self._places)][len(names) <= 2 :]

    @property
    def _places(self) -> Ints:
        return np.array(self.places or range(len(self.levels)))

    @property
    def units(self) -> list[tuple[float, float]]:
        return [(0.0, 1.0)] * len(self.names)

    def read(self, column: pd.Series) -> tuple[np.ndarray, Bools]:
        codes = self.recode(read_levels(column))
        return codes, codes < 0

    def recode(self, levels: Levels) -> np.ndarray:
        position = {level: i for i, level in enumerate(self.levels)}
        known = [position.get(level, -1) for level in (*levels.names, None)]
        return np.array(known, dtype=np.int32)[levels.codes]

    def write(self, codes: np.ndarray, out: Floats) -> None:
        out[:] = codes == np.argsort(self._places)[len(self.levels) - len(out) :, None]

    def features(self, column: pd.Series) -> Iterator[tuple[str, Floats]]:
        codes, _ = self.read(column)
        for code, name in enumerate(self.level_names):
            yield name, (codes == code).astype(np.float64)


@dataclass(frozen=True)
class CodeCoding(LevelCoding):
    """A factor as one column of codes, for analyses in which nothing needs its indicators."""

    @property
    def names(self) -> list[str]:
        return [str(self.name)]

    @property
    def units(self) -> list[tuple[float, float]]:
        return [(0.0, len(self.levels) - 1.0)]

    def write(self, codes: np.ndarray, out: Floats) -> None:
        out[0] = np.append(self._places, -1)[codes] / (len(self.levels) - 1)


Coding = NumberCoding | LevelCoding | VectorCoding


@dataclass(frozen=True)
class Covariate:
    coding: Coding
    raw: np.ndarray
    ranks: Ints | None = None  # of the rows, where `raw` has several columns
    notes: tuple[str, ...] = ()

    @classmethod
    def embed(
        cls, media: Media, column: pd.Series, threads: int | None, progress: bool
    ) -> "Covariate":
        return cls(*VectorCoding.learn(media, column, threads, progress))

    @property
    def key(self) -> np.ndarray:
        """One number a row, which orders the rows."""
        return self.raw if self.ranks is None else self.ranks.astype(np.float64)

    @classmethod
    def read(
        cls, name: Hashable, column: pd.Series, categorical: bool, as_codes: bool = False
    ) -> "Covariate":
        if categorical or isinstance(column.dtype, pd.CategoricalDtype):
            levels = read_levels(column)
        elif (numbers := numbers_if_any(column)) is not None:
            return cls(NumberCoding.learn(name, numbers), numbers.values)
        else:
            levels = read_text(column)
        coding = LevelCoding.learn(name, levels)
        if as_codes and len(coding.levels) > FEW_LEVELS:
            coding = CodeCoding(name, coding.levels)
        return cls(coding, coding.recode(levels))

    @classmethod
    def as_shares(cls, name: Hashable, column: pd.Series, arm: Bools) -> "Covariate":
        found = read_levels(column)
        levels = LevelCoding.learn(name, found)
        codes = levels.recode(found)
        shares = np.bincount(codes, arm) / np.bincount(codes)
        span = float(np.ptp(shares))
        return cls(
            ShareCoding(name, 0, 1, shares.min(), span, np.nan, levels, shares), shares[codes]
        )

    @property
    def missing(self) -> Bools:
        if isinstance(self.coding, VectorCoding):
            return self.key < 0
        if isinstance(self.coding, NumberCoding):
            return np.isnan(self.raw)
        return self.raw == len(self.coding.levels) - self.coding.has_missing

    @property
    def varies(self) -> bool:
        if isinstance(self.coding, NumberCoding) and not self.coding.span:
            return 0 < self.missing.sum() < len(self.raw)
        return bool(self.coding.names)
