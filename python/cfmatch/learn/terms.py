"""The terms of the product model.

A term is a row of integers: three factors, each (column, shape, knot, slope), and the arms
that it applies to. Knots and slopes are positions in tables, so that equal terms are equal rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.kernels import evaluate_terms
from cfmatch.learn.linear import FREE

NONE, LINE, SQUARE, HINGE, STEP, SIGMOID, BUMP = range(7)
COLUMN, SHAPE, KNOT, SLOPE = range(4)
# What a term is multiplied by in each arm: shared, treated only, control only, a contrast.
ARMS = np.array([[1.0, 1.0], [0.0, 1.0], [1.0, 0.0], [-0.5, 0.5]])
CONTRAST = 3
DENSE_COLUMNS = 100  # the lines of any further columns belong to the background
_KNOTS = 256
_WIDTHS = np.geomspace(0.6, 3.6, 8)
_SLOPES = np.r_[_WIDTHS, -_WIDTHS]


def factors_of(terms: Ints) -> Ints:
    return terms[:, :12].reshape(-1, 3, 4)


def assemble(factors: Ints, arms: Ints | int) -> Ints:
    terms = np.zeros((len(factors), 13), dtype=np.int32)
    terms[:, : 4 * factors.shape[1]] = factors.reshape(len(factors), 4 * factors.shape[1])
    terms[:, 12] = arms
    return terms


def first_of_each(terms: Ints) -> Ints:
    """The position at which each distinct term first appears, in order."""
    keys = np.ascontiguousarray(terms).view(f"V{terms.itemsize * 13}").ravel()
    return np.sort(np.unique(keys, return_index=True)[1])


@dataclass(frozen=True)
class Vocabulary:
    """The factors that a set of columns allows."""

    columns: Floats  # one row per covariate
    two_arms: bool

    @cached_property
    def _cuts(self) -> tuple[Floats, Ints]:
        """Knots halfway between neighbouring values, and the first position of each."""
        rows = self.columns.shape[1]
        knots, first = np.zeros((2, len(self.columns), _KNOTS))
        places = ((np.arange(_KNOTS) + 0.5) * rows / _KNOTS).astype(int)
        for j, values in enumerate(np.sort(self.columns)):
            distinct = values[np.r_[True, np.diff(values) > 1e-9]]
            below = np.searchsorted(distinct, values[places], side="right") - 1
            below = np.minimum(below, len(distinct) - 2)
            knots[j] = (distinct[np.maximum(below, 0)] + distinct[below + 1]) / 2
            first[j] = np.searchsorted(below, below)
        return knots, first.astype(int)

    @cached_property
    def bent(self) -> Floats:
        """Centred absolute values, which show a column that matters only by its curve."""
        sizes = np.abs(self.columns)
        return sizes - sizes.mean(axis=1, keepdims=True)

    @cached_property
    def binary(self) -> Bools:
        return self._cuts[1][:, -1] == 0

    @cached_property
    def _crowding(self) -> Floats:
        """How much closer than normal the values lie at each knot; curves there are sharper."""
        knots, at = self._cuts[0], np.arange(_KNOTS)
        spans = knots[:, np.minimum(at + 40, _KNOTS - 1)] - knots[:, np.maximum(at - 40, 0)]
        return 1 / np.clip(spans / 0.7, 0.05, 1)

    def numbers(self, terms: Ints) -> Floats:
        """The factors with their knots and slopes written out, as the kernel takes them."""
        factors = factors_of(terms)
        numbers = factors.astype(float)
        knots = self._cuts[0][factors[..., COLUMN], factors[..., KNOT]]
        numbers[..., KNOT] = np.where(factors[..., SHAPE] > SQUARE, knots, 0.0)
        crowding = self._crowding[factors[..., COLUMN], factors[..., KNOT]]
        smooth = factors[..., SHAPE] >= SIGMOID
        numbers[..., SLOPE] = _SLOPES[factors[..., SLOPE]] * np.where(smooth, crowding, 1)
        return numbers

    def values(self, terms: Ints) -> Floats:
        return evaluate_terms(self.columns, self.numbers(terms))

    def tidy(self, terms: Ints) -> Ints:
        """One spelling for each term."""
        factors = factors_of(terms).copy()
        column, shape, knot, slope = np.moveaxis(factors, 2, 0)
        shape[self.binary[column] & (shape != NONE)] = STEP
        column[shape == NONE] = 0
        knot[:] = self._cuts[1][column, np.clip(knot, 0, _KNOTS - 1)] * (shape > SQUARE)
        alone = ((shape != NONE).sum(axis=1) == 1)[:, None]
        signed = (shape == HINGE) | (~alone & ((shape == STEP) | (shape == SIGMOID)))
        slope[:] = slope % 8 * (shape >= SIGMOID) + slope // 8 * 8 * signed
        key = ((column * 8 + shape).astype(np.int64) * _KNOTS + knot) * 16 + slope
        order = np.argsort(-key)
        return assemble(
            np.take_along_axis(factors, order[..., None], axis=1), terms[:, 12] * self.two_arms
        )

    def dense_effects(self, y: Floats) -> tuple[Ints, Ints]:
        """The terms that are always present, and the block whose penalty each shares.

        They are the constants; a line in each column, and its contrast; a bump in each number.
        """
        ranked = np.argsort(-np.abs(self.columns @ (y - y.mean())), kind="stable")
        lines, bumps = ranked[:DENSE_COLUMNS], ranked[~self.binary[ranked]][: DENSE_COLUMNS // 2]
        kinds = [(lines[:1] * 0, NONE, 0, FREE), (lines, LINE, 0, 0), (bumps, BUMP, 0, 1)]
        if self.two_arms:
            kinds += [(lines[:1] * 0, NONE, CONTRAST, FREE), (lines, LINE, CONTRAST, 2)]
        terms, blocks = [], []
        for columns, shape, arms, block in kinds:
            factors = np.broadcast_arrays(
                columns, shape, _KNOTS // 2 * (shape == BUMP), 2 * (shape == BUMP)
            )
            terms.append(assemble(np.stack(factors, axis=1)[:, None], arms))
            blocks.append(np.full(len(columns), block))
        return np.concatenate(terms), np.concatenate(blocks)

    def library(self, columns: Ints, rng: np.random.Generator) -> Ints:
        """Factors to scan: for each column a line, a square, and others at jittered knots."""
        shapes = np.array([LINE, SQUARE] + [STEP] * 5 + [HINGE] * 3 + [SIGMOID] * 2 + [BUMP] * 3)
        places = np.concatenate([[0, 0]] + [np.arange(m) / m for m in (5, 3, 2, 3)])
        spans = np.r_[0, 0, np.repeat(1 / np.array([5, 3, 2, 3]), [5, 3, 2, 3])]
        size = (len(columns), len(shapes))
        knots = (_KNOTS * (0.03 + 0.94 * (places + spans * rng.random(size)))).astype(int)
        parts = np.broadcast_arrays(columns[:, None], shapes, knots, rng.integers(16, size=size))
        factors = np.stack(parts, axis=2)
        return factors[~self.binary[columns][:, None] | (shapes == LINE)]

    def variations(self, terms: Ints, rng: np.random.Generator) -> Ints:
        """Neighbours of each term: other knots, widths, shapes and arms, or a factor fewer."""
        varied = np.repeat(terms, 8, axis=0)
        count, move = len(varied), np.tile(np.arange(8), len(terms))
        factors = factors_of(varied).copy()
        degree = (factors[..., SHAPE] != NONE).sum(axis=1)
        chosen = (np.arange(count), (rng.random(count) * degree).astype(int))
        factor = factors[chosen]
        reach = np.array([3, 10, 25, 10, 10, 0, 0, 0])[move]
        factor[:, KNOT] += np.rint(reach * rng.standard_normal(count)).astype(int)
        width = np.clip(factor[:, SLOPE] % 8 + rng.integers(-2, 3, count) * (move < 3), 0, 7)
        factor[:, SLOPE] = factor[:, SLOPE] // 8 * 8 + width
        reshaped = (move == 3) | (move == 4) | ((move < 3) & (factor[:, SHAPE] <= SQUARE))
        unknotted = reshaped & (factor[:, SHAPE] <= SQUARE)
        factor[unknotted, KNOT] = rng.normal(_KNOTS / 2, _KNOTS / 5, unknotted.sum())
        factor[reshaped, SHAPE] = rng.integers(LINE, BUMP + 1, reshaped.sum())
        factor[reshaped, SLOPE] = rng.integers(16, size=reshaped.sum())
        factor[(move == 5) & (degree > 1), SHAPE] = NONE
        flipped = rng.random(count) < 0.25
        factor[flipped, SLOPE] ^= 8
        factors[chosen] = factor
        arms = (varied[:, 12] + (move > 5) * rng.integers(1, len(ARMS), count)) % len(ARMS)
        return assemble(factors, arms)
