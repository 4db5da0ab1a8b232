"""Covariates to a standardised matrix, for the cohort and for new rows."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.coding import Coding, Covariate, LevelCoding
from cfmatch.cohort.levels import read_levels
from cfmatch.cohort.table import Columns, Table
from cfmatch.cohort.threads import in_threads
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import CfmatchWarning, InputError

Blocks = tuple[tuple[int, int], ...]  # where each embedding starts and stops in x

MAX_COLUMNS = 50_000
MAX_CELLS = 2_000_000_000
_BLOCK_CELLS = 2**17  # a block that stays in cache


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns of a matrix in another order, and with other signs."""

    columns: Ints
    signs: Floats

    def __call__(self, x: Floats) -> Floats:
        return x[:, self.columns] * self.signs


@dataclass(frozen=True, eq=False)
class Encoder:
    """`x * scale + center` is in the user's units, under `names`."""

    codings: tuple[Coding, ...]  # of every covariate, redundant ones too
    kept: tuple[Coding, ...]  # in canonical order
    columns: Bools  # which of the kept covariates' columns are in x
    mean: Floats  # of those columns, as coded
    sd: Floats  # negative where that puts the rarer of two values on top

    @property
    def names(self) -> tuple[str, ...]:
        names = [name for coding in self.kept for name in coding.names]
        return tuple(names[j] for j in np.flatnonzero(self.columns))

    @property
    def center(self) -> Floats:
        zero, step = self._units()
        return zero + step * self.mean

    @property
    def scale(self) -> Floats:
        return self._units()[1] * self.sd

    @property
    def embedded(self) -> list[tuple[VectorCoding, int]]:
        """Each embedded covariate that varies, and its first column."""
        return embedded(self.kept, self.columns)

    @property
    def threads(self) -> int | None:
        """The most threads that the embedded covariates were given; 1 if there are none."""
        return next((c.threads for c in self.codings if isinstance(c, VectorCoding)), 1)

    def spans(self) -> Iterator[tuple[Coding, slice]]:
        """Yield each kept covariate and its columns of `x`."""
        edges = np.r_[0, np.cumsum(self.columns)][np.cumsum([0, *map(_width, self.kept)])].tolist()
        return zip(self.kept, map(slice, edges, edges[1:]), strict=True)

    @property
    def as_listed(self) -> "Layout":
        """The way from `x` to the columns as the user listed them, with levels sorted by name."""
        found = {coding.name: (coding, np.arange(at.start, at.stop)) for coding, at in self.spans()}
        parts = [
            at[list(coding.places)] if type(coding) is LevelCoding and coding.places else at
            for coding, at in (found[each.name] for each in self.codings if each.name in found)
        ]
        columns = np.concatenate(parts)
        return Layout(columns, np.sign(self.sd[columns]))

    def transform(self, table: Any) -> tuple[Floats, Bools]:
        """Encode new rows. Flag, and warn of, any level or gap that the cohort never had."""
        columns = Table.read(table, [coding.name for coding in self.codings]).columns
        x, unseen = self.encode_columns(columns)
        if unseen.any():
            found = "; ".join(f"{v} in {name!r}" for name, v in self.unseen(columns).items())
            problem = f"{counted(unseen.sum())} of {len(x):,} cannot be trusted: the fit never saw"
            warnings.warn(f"{problem} {found}.", CfmatchWarning, stacklevel=5)
        return x, unseen

    def unseen(self, columns: Columns) -> dict[Hashable, str]:
        """Return, by covariate, the values in `columns` that the cohort never had."""
        found: dict[Hashable, str] = {}
        for coding in self.codings:
            if isinstance(coding, VectorCoding):  # reading it would run the encoder again
                gaps = not coding.has_missing and columns[coding.name].isna().any()
                found |= {coding.name: "a gap"} if gaps else {}
            elif (new := coding.read(columns[coding.name])[1]).any():
                levels = read_levels(columns[coding.name][new])
                words = [listed(levels.names), "a gap" * bool(levels.missing.any())]
                found[coding.name] = " or ".join(filter(None, words))
        return found or {
            c.name: "a gap or unreadable text" for c in self.codings if isinstance(c, VectorCoding)
        }

    def encode_columns(self, columns: Columns) -> tuple[Floats, Bools]:
        unseen = np.zeros(len(columns[self.codings[0].name]), dtype=bool)
        raw = {}
        for coding in self.codings:
            raw[coding.name], new = coding.read(columns[coding.name])
            unseen |= new
        covariates = [Covariate(coding, raw[coding.name]) for coding in self.kept]
        x = encode(covariates, self.columns, np.arange(len(unseen)))
        x -= self.mean
        x /= self.sd
        x[np.isnan(x)] = 0.0  # a gap in a column that had none
        return x, unseen

    def overshoot(self, x: Floats) -> Floats:
        """How far each value lies outside its column's range, in widths of that range."""
        return np.abs(x * self.sd + self.mean - 0.5) - 0.5

    def _units(self) -> Floats:
        return np.array([unit for coding in self.kept for unit in coding.units])[self.columns].T


def _width(coding: Coding) -> int:
    return len(coding.names)


def embedded(codings: Sequence[Coding], columns: Bools) -> list[tuple[VectorCoding, int]]:
    edges = np.cumsum([0, *(len(coding.names) for coding in codings)])
    return [
        (coding, int(columns[:edge].sum()))
        for coding, edge in zip(codings, edges, strict=False)
        if isinstance(coding, VectorCoding)
    ]


def blocks_of(found: Sequence[tuple[VectorCoding, int]]) -> Blocks:
    return tuple((start, start + coding.width) for coding, start in found if coding.width)


def encode(
    covariates: Sequence[Covariate], columns: Bools, order: Ints, threads: int | None = 1
) -> Floats:
    """The chosen coded columns, with the rows in `order`."""
    _check_size(covariates, len(order))
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    edges = np.cumsum([0, *(len(covariate.coding.names) for covariate in covariates)])
    x = np.empty((len(order), columns.sum()))
    row = np.dtype((np.void, x.itemsize * x.shape[1]))  # moved as one item

    # Reading in input order and scattering whole rows misses the cache once a row, not once a cell.
    def write(rows: slice) -> None:
        block = np.empty((edges[-1], len(place[rows])))
        for covariate, start, stop in zip(covariates, edges, edges[1:], strict=False):
            covariate.coding.write(covariate.raw[rows], block[start:stop])
        chosen = block if columns.all() else block[columns]
        x.view(row).put(place[rows], np.ascontiguousarray(chosen.T).view(row))

    in_threads(write, _blocks(x), threads)
    return x


def standardize(x: Floats, signs: Floats, wholes: Blocks = ()) -> tuple[Floats, Floats]:
    """Give every column mean 0 and SD 1 in place, and return what they were, times `signs`.

    Each of `wholes` gets a total variance of 1 instead, and so weighs as much as one column.
    """
    mean = sum(np.einsum("ij->j", x[rows]) for rows in _blocks(x)) / np.float64(len(x))
    squares = np.zeros(x.shape[1])
    for rows in _blocks(x):
        x[rows] -= mean
        squares += np.einsum("ij,ij->j", x[rows], x[rows])
    sd = np.sqrt(squares / len(x))
    for start, stop in wholes:
        sd[start:stop] = np.sqrt(squares[start:stop].sum() / len(x))
    sd *= signs
    x /= sd
    return np.asarray(mean), sd


def _blocks(x: Floats) -> Iterator[slice]:
    size = max(_BLOCK_CELLS // x.shape[1], 1024)
    return (slice(start, start + size) for start in range(0, len(x), size))


def _check_size(covariates: Sequence[Covariate], rows: int) -> None:
    widths = {covariate.coding.name: len(covariate.coding.names) for covariate in covariates}
    width = sum(widths.values())
    if width > MAX_COLUMNS or rows * width > MAX_CELLS:
        widest = max(widths, key=widths.__getitem__)
        vectors = [c.coding.name for c in covariates if isinstance(c.coding, VectorCoding)]
        mergeable = widths[widest] > 2 and widest not in vectors
        merge = f"merge levels of {widest!r}, which takes {widths[widest]:,} columns, or "
        raise InputError(
            f"The covariates encode to {rows:,} rows by {width:,} columns, "
            f"{rows * width * 8 / 1e9:,.1f} GB. The limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells: {merge * mergeable}use fewer rows or covariates."
        )
