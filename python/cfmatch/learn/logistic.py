"""Logistic regression without a penalty."""

from collections.abc import Iterator

import numpy as np

from cfmatch._types import Bools, Floats
from cfmatch.learn.linear import gram_axes, principal_axes, with_constant
from cfmatch.learn.training import row_blocks

_CONVERGED = 1e-10
# Under separation each step moves the logit by about 1. Many more, and rounding would hide that.
_MOST_STEPS = 30
_SAME_CURVATURE = 1e-4  # after a step this small, the last curvature serves again
_LARGEST_LOGIT = 700.0  # `exp` overflows soon after
_BLOCK_CELLS = 2**15  # a block that stays in cache
_THINNING = 16
_ROWS_A_COLUMN = 200  # with fewer, a thinned sample's fit is too rough a start to pay


def maximum_likelihood(x: Floats, arm: Bools, weights: Floats) -> Floats | None:
    """The coefficients, the constant first. None when no maximum exists."""
    # Newton's method runs on whitened columns, which have full rank.
    if x.shape[1] >= len(x):
        squares, axes = principal_axes(with_constant(x), weights)
    else:
        squares, axes = gram_axes(_gram(x, weights))
    whiten = axes * np.sqrt(len(x) / squares)
    found = _newton(x, np.where(arm, 1.0, -1.0), weights, whiten)
    return None if found is None else whiten @ found


def _gram(x: Floats, weights: Floats) -> Floats:
    """Of the columns with a constant before them."""
    gram = np.zeros((x.shape[1] + 1,) * 2)
    for rows in _blocks(x):
        gram[1:, 1:] += (x[rows].T * weights[rows]) @ x[rows]
    gram[0] = gram[:, 0] = np.r_[weights.sum(), weights @ x]
    return gram


def _newton(x: Floats, sign: Floats, weights: Floats, whiten: Floats) -> Floats | None:
    starts = [np.zeros(whiten.shape[1])]
    if len(x) > _THINNING * _ROWS_A_COLUMN * len(whiten):
        # A fit on a few of the rows spares the first passes over all of them.
        few = np.arange(0, len(x), _THINNING)
        if (rough := _newton(x[few], sign[few], weights[few], whiten)) is not None:
            starts.insert(0, rough)
    for coefficients in starts:
        step: np.ndarray = np.ones_like(coefficients)
        for _ in range(_MOST_STEPS):
            if moved := np.abs(step).max() > _SAME_CURVATURE:
                curvature = np.zeros((len(step), len(step)))
            slope = np.zeros(len(step))
            for rows, design, miss in _fitted(x, sign, whiten, coefficients):
                weighted = weights[rows] * miss
                slope += design @ (weighted * sign[rows])
                if moved:
                    curvature += (design * (weighted * (1 - miss))) @ design.T
            try:
                step = np.linalg.solve(curvature, slope)
            except np.linalg.LinAlgError:
                break
            coefficients += step
            if np.abs(step).max() < _CONVERGED * max(1.0, np.abs(coefficients).max()):
                return coefficients
    return None


def _fitted(
    x: Floats, sign: Floats, whiten: Floats, coefficients: Floats
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Blocks of rows, their whitened columns, and each row's chance of the other arm."""
    for rows in _blocks(x):
        design = whiten[1:].T @ x[rows].T
        design += whiten[0][:, None]
        logit = sign[rows] * (coefficients @ design)
        yield rows, design, 1 / (1 + np.exp(np.minimum(logit, _LARGEST_LOGIT)))


def _blocks(x: Floats) -> list[slice]:
    return row_blocks(len(x), max(_BLOCK_CELLS // x.shape[1], 1024))
