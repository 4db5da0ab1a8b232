"""Trajectories of any length, as a fixed description that needs no fitting."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.media.base import (
    Mapper,
    Media,
    Unusable,
    Vectors,
    in_batches,
    nothing,
    numbers,
    of_one_length,
)

_POINTS = 16  # of the resampled shape
_LAGS = (1, 2, 3, 4, 6, 8, 12)
_BANDS = (0, 1 / 64, 1 / 32, 1 / 16, 3 / 32, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2)  # cycles a step
_DILATIONS = (1, 2, 4, 8)
_KERNELS, _TAPS = 6, 7  # at each dilation
_BATCH = 50_000  # numbers: the working arrays stay in cache


@dataclass(frozen=True)
class Series(Media):
    """A column whose cells are trajectories: a list of numbers, or steps by channels.

    Steps are taken as evenly spaced. NaN or None marks a gap, and an empty cell is missing.
    """

    def embed(self, values: pd.Series, *, jobs: Mapper = map, progress: bool = False) -> Vectors:
        keys, rows, codes = self.distinct(values, _key)
        if not keys:
            return nothing(codes)
        channels = [shape[1] for shape, _ in keys]
        self.require_equal(values, channels, rows, "channels (a cell is steps by channels)")
        paths = [np.frombuffer(data).reshape(shape).T for shape, data in keys]
        # The keys sort by length, so the batches keep their order.
        batches = of_one_length(
            [shape[0] for shape, _ in keys], lambda steps: _BATCH // (steps * channels[0])
        )
        distinct = in_batches(
            lambda batch: _describe(np.array([paths[i] for i in batch], order="C")),
            batches,
            f"Describing {self.column}",
            jobs,
            progress,
        )
        unmeasured = np.array([np.isnan(path).all(axis=1).any() for path in paths])
        notes = []
        if count := unmeasured[codes[codes >= 0]].sum():
            notes.append(
                f"In column {self.column!r}, a channel was never measured in {count:,} of the "
                "rows. It counts as zero there, and is marked as unmeasured."
            )
        return Vectors(distinct, codes, tuple(notes), _scales(distinct, channels[0]))


def _scales(described: np.ndarray, channels: int) -> np.ndarray:
    """Its channel's SD for a number in that channel's unit, and 1 for the others.

    Without them, a channel of large numbers would make the rest pass for rounding.
    """
    probe = np.random.default_rng(0).standard_normal((1, 1, 256))
    in_unit = (_describe(2 * probe) != _describe(probe))[0, :-1]
    starts = len(in_unit) * np.arange(channels)
    means, spreads = (described[:, starts + at].astype(float) for at in (0, 1))
    sizes = np.sqrt(means.var(axis=0) + (spreads**2).mean(axis=0))
    scales = np.where(in_unit & (sizes > 0)[:, None], sizes[:, None], 1.0).ravel()
    return np.r_[scales, np.ones(described.shape[1] - len(scales))]


def _key(value: Any) -> tuple[tuple[int, ...], bytes] | None:
    path = numbers(value, "a trajectory. Give a list of numbers, or an array of steps by channels")
    if np.isnan(path).all():
        return None
    if path.ndim > 2:
        raise Unusable(f"its shape is {path.shape}. Give a list of numbers, or steps by channels.")
    return path.reshape(len(path), -1).shape, path.tobytes()


def _describe(paths: np.ndarray) -> np.ndarray:
    """From units by channels by steps. Every sum runs along one row, so units do not interact."""
    units, channels, steps = paths.shape
    x = paths.reshape(-1, steps)
    gaps, time = np.isnan(x), np.arange(steps)
    for row in np.flatnonzero(gaps.any(axis=1)):
        seen = ~gaps[row]
        x[row] = np.interp(time, time[seen], x[row, seen]) if seen.any() else 0.0
    centred = x - x.mean(axis=1, keepdims=True)
    centred[np.ptp(x, axis=1) == 0] = 0.0  # or rounding would pass for a shape
    spread = np.sqrt((centred**2).mean(axis=1))
    standard = centred / np.where(spread > 0, spread, 1.0)[:, None]
    each = [x.mean(axis=1), spread, gaps.mean(axis=1), *np.quantile(x, [0, 0.1, 0.5, 0.9, 1], 1)]
    each += [(standard**2 * standard).mean(axis=1), x.argmax(1) / steps, x.argmin(1) / steps]
    each += _course(x, centred) + _rhythm(centred, standard) + _patterns(centred, spread)
    by_channel = standard.reshape(units, channels, steps).swapaxes(0, 1)
    together = [(a * b).mean(axis=1) for a, b in combinations(by_channel, 2)]
    length = np.full(units, np.log(steps))
    return np.column_stack([np.column_stack(each).reshape(units, -1), *together, length])


def _course(x: np.ndarray, centred: np.ndarray) -> list[np.ndarray]:
    """Trend, bend, the first and last values, and the mean over each stretch of the whole."""
    steps = x.shape[1]
    time = np.arange(steps) - (steps - 1) / 2
    slope = (centred * time).sum(axis=1) / max((time**2).sum(), 0.5)
    bend = (centred * (time / steps) ** 2).mean(axis=1)
    ends = [x[:, 0], *(x[:, max(steps - back, 0)] for back in (1, 2, 3))]
    starts = np.arange(_POINTS) * steps // _POINTS
    stops = np.maximum(starts + 1, np.append(starts[1:], steps))
    shape = [centred[:, a:b].mean(axis=1) for a, b in zip(starts, stops, strict=True)]
    return [slope, slope * (steps - 1), bend, *ends, *shape]


def _rhythm(centred: np.ndarray, standard: np.ndarray) -> list[np.ndarray]:
    """Size of the changes, autocorrelations, and the amplitude in each band of frequencies."""
    steps = centred.shape[1]
    change = np.diff(centred, axis=1, prepend=centred[:, :1])
    found = [np.abs(change).sum(axis=1) / max(steps - 1, 1), change.max(1), change.min(1)]
    found += [(standard[:, lag:] * standard[:, :-lag]).sum(axis=1) / steps for lag in _LAGS]
    # Row by row: the transform of several rows at once rounds differently.
    power = np.abs([np.fft.rfft(row) for row in centred]) ** 2
    band = np.searchsorted(_BANDS, np.arange(power.shape[1]) / steps)
    edges = np.searchsorted(band, np.arange(1, len(_BANDS) + 1))
    return found + [np.sqrt(part.sum(1)) / steps for part in np.split(power, edges, axis=1)[1:-1]]


def _patterns(centred: np.ndarray, spread: np.ndarray) -> list[np.ndarray]:
    """How strongly and how often each of some fixed random shapes occurs, at any time."""
    steps = centred.shape[1]
    # The legacy generator's stream never changes, and saved models depend on these numbers.
    random = np.random.RandomState(0)
    found = []
    for dilation in _DILATIONS:
        padded = np.pad(centred, ((0, 0), (_TAPS // 2 * dilation,) * 2), mode="edge")
        shifted = [padded[:, tap * dilation :][:, :steps] for tap in range(_TAPS)]
        for weights in random.standard_normal((_KERNELS, _TAPS)):
            weights -= weights.mean()
            response = np.zeros_like(centred)
            for weight, part in zip(weights / np.sqrt((weights**2).sum()), shifted, strict=True):
                response += weight * part
            above = response > random.uniform(0.1, 1) * spread[:, None]
            found += [response.max(axis=1), above.mean(axis=1)]
    return found
