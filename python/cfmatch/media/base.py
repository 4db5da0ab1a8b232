"""What every kind of column shares: its distinct values, their numbers, and work in batches."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfmatch.errors import InputError

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # `map`, or it in threads

_LARGEST = 1e30  # sums of these still fit in single precision
_FAINT = 1e-3  # of the widest range; the heads begin to lose a dimension below this


class Vectors(NamedTuple):
    """Row `i` has the vector `distinct[codes[i]]`, or none if its code is -1.

    If every row is missing, nothing tells the width, and `distinct` is 0 by 0.
    """

    distinct: np.ndarray
    codes: np.ndarray
    notes: tuple[str, ...] = ()
    scales: np.ndarray | float = 1.0  # divides each dimension, where their units differ
    pinned: "Media | None" = None  # gives these vectors again, whatever the hub holds by then
    unread: np.ndarray | None = None  # marks the distinct values that the encoder could not read
    ready_made: bool = False


class Unusable(Exception):
    """What is wrong with one value. Whoever knows its row turns this into an InputError."""


@dataclass(frozen=True)
class Media:
    column: Hashable

    def __post_init__(self) -> None:
        if not isinstance(self.column, Hashable):
            raise InputError(
                f"{type(self).__name__} was given a {type(self.column).__name__}. "
                "Give the name of one column of the table."
            )

    def embed(self, values: pd.Series, *, jobs: Mapper = map, progress: bool = False) -> Vectors:
        """Return a vector for each distinct value. Row order and threads change no bit of it.

        Args:
            values: The column.
            jobs: Runs the batches, as `map` does. No other thread does any of the work.
            progress: Whether to show a bar.
        """
        raise NotImplementedError

    def refusal(self, values: pd.Series, row: int, problem: object) -> InputError:
        """The index holds each row's position in the user's table, before any was left out."""
        return InputError(f"Column {self.column!r}, at position {values.index[row]}: {problem}")

    def distinct(
        self, values: pd.Series, key: Callable[[Any], Any]
    ) -> tuple[list[Any], list[int], np.ndarray]:
        """The sorted keys, the first row of each, and each row's code. A None key is missing."""
        first: dict[Any, int] = {}
        leaders = np.full(len(values), len(values))
        for row, value in enumerate(values):
            try:
                found = None if is_missing(value) else key(value)
            except Unusable as problem:
                raise self.refusal(values, row, problem) from problem.__cause__
            if found is not None:
                leaders[row] = first.setdefault(found, row)
        keys = sorted(first)
        rows = [first[found] for found in keys]
        codes = np.full(len(values) + 1, -1)
        codes[rows] = np.arange(len(rows))
        return keys, rows, codes[leaders]

    def as_given(self, values: pd.Series) -> Vectors:
        """Return the column's ready-made vectors."""
        keys, rows, codes = self.distinct(values, _vector)
        if not keys:
            return nothing(codes)
        self.require_equal(values, [len(key) // 4 for key in keys], rows, "numbers in its vector")
        distinct, notes = np.stack([np.frombuffer(key, "<f4") for key in keys]), []
        ranges = np.ptp(distinct, axis=0)
        if faint := np.count_nonzero((ranges > 0) & (ranges < _FAINT * ranges.max())):
            notes.append(
                f"In column {self.column!r}, {faint:,} of the {len(ranges):,} numbers in a vector "
                "vary under a thousandth as much as the widest, and may not be adjusted for. If "
                "they are measurements in different units, standardise each first."
            )
        return Vectors(distinct, codes, tuple(notes), ready_made=True)

    def require_equal(
        self, values: pd.Series, sizes: list[int], rows: list[int], what: str
    ) -> None:
        usual = np.bincount(sizes).argmax()
        if odd := [(row, size) for row, size in zip(rows, sizes, strict=True) if size != usual]:
            row, size = min(odd)
            raise self.refusal(
                values, row, f"it has {size} {what}, and others have {usual}. Make them equal."
            )


def nothing(codes: np.ndarray) -> Vectors:
    return Vectors(np.empty((0, 0), np.float32), codes)


def is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def holds_vectors(values: pd.Series) -> bool:
    """Whether the first value that is there is a flat list."""
    for value in values:
        if isinstance(value, list | tuple):
            if len(value):
                return pd.api.types.is_scalar(value[0]) and not isinstance(value[0], str | bytes)
        elif not is_missing(value):
            if getattr(value, "ndim", None) != 1:
                return False
            if len(value):
                return True
    return False


def numbers(value: Any, wanted: str) -> np.ndarray:
    """A list or an array as doubles, with one spelling of zero and one of a gap."""
    try:
        array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else np.array(value)
        if array.dtype == object and array.ndim:
            if array.ndim == 1 and any(np.ndim(step) for step in array):
                return _steps(array, wanted)
            array = np.array(np.where(pd.isna(array), np.nan, array).tolist())
    except ValueError:  # rows of unequal length
        return _steps(value, wanted)
    if array.ndim == 0 or array.dtype.kind not in "biuf":
        raise Unusable(f"{value!r:.60} is not {wanted}.")
    array = array.astype(float) + 0.0
    if (np.abs(array) > _LARGEST).any():
        raise Unusable("it holds an infinite or huge number. Correct it, or make it missing.")
    return np.where(np.isnan(array), np.nan, array)


def _steps(value: Any, wanted: str) -> np.ndarray:
    """A list of lists, of which some may be missing altogether."""
    steps = [None if is_missing(step) else numbers(step, wanted) for step in value]
    shapes = {step.shape for step in steps if step is not None}
    if len(shapes) != 1:
        raise Unusable("its inner lists differ in length. Fill the short ones with NaN.")
    gap = np.full(shapes.pop(), np.nan)
    return np.stack([gap if step is None else step for step in steps])


def _vector(value: Any) -> bytes | None:
    wanted = "a vector of numbers, as the column's first value is. Give one kind of value"
    vector = numbers(value, wanted)
    if np.isnan(vector).all():
        return None
    if vector.ndim != 1:
        raise Unusable(f"an array of shape {vector.shape} is not {wanted}.")
    if np.isnan(vector).any():
        raise Unusable("its vector has gaps. Fill them, or make the whole value missing.")
    return (vector.astype("<f4") + np.float32(0)).tobytes()


def in_batches(
    work: Callable[[Any], np.ndarray],
    batches: Sequence[Sequence[Any]],
    label: str,
    jobs: Mapper,
    progress: bool,
) -> np.ndarray:
    """Return the batches' rows, in order. Threads take whole batches, so they change no sum."""
    from tqdm import tqdm

    total = sum(map(len, batches))
    with tqdm(total=total, desc=label, disable=not progress, delay=1, leave=False) as bar:

        def counted(batch: Sequence[Any]) -> np.ndarray:
            rows = work(batch).astype(np.float32, copy=False)
            bar.update(len(rows))
            return rows

        return np.concatenate(list(jobs(counted, batches)))


def of_one_length(lengths: Sequence[int], most: Callable[[int], int]) -> list[list[int]]:
    """Batches of positions that need no padding, shortest first."""
    batches: list[list[int]] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[position]
        if not batches or lengths[batches[-1][0]] != length or len(batches[-1]) >= most(length):
            batches.append([])
        batches[-1].append(position)
    return batches
