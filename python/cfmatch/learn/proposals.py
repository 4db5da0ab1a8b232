"""Which terms the product model should try next, and how likely each is beforehand."""

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.learn.terms import (
    ARMS,
    COLUMN,
    LINE,
    NONE,
    SHAPE,
    Vocabulary,
    assemble,
    factors_of,
    first_of_each,
)

_SCANNED_COLUMNS = 32
_PARENTS = 40
_PROPOSED = 48
# By shape: how often it is expected, and into how many distinct forms its knots divide that.
_SHAPE_COUNTS = np.array([0.0, 2.0, 0.5, 0.6, 0.6, 0.8, 0.6])
_SHAPE_FORMS = np.array([1.0, 1.0, 1.0, 8.0, 12.0, 5.0, 6.0])
# The expected number of terms, by arms and by number of factors.
_TERM_COUNTS = np.outer([14.0, 4.0, 1.7, 1.7], [1.0, 1.0, 0.4, 0.06])


def log_odds(vocabulary: Vocabulary, terms: Ints, inclusion: Floats) -> Floats:
    """A term is likelier when the other terms use its columns, its shapes and its form."""
    column, shape = factors_of(terms)[..., COLUMN], factors_of(terms)[..., SHAPE]
    real = shape != NONE
    degree, width = real.sum(axis=1), len(vocabulary.columns)

    def popularity(kind: Ints, counted: Ints, prior: Floats) -> Floats:
        use = inclusion[:, None] * counted
        counts = prior + np.bincount(kind.ravel(), use.ravel(), len(prior))
        return np.log((counts[kind] - use + 1e-9) / (counts.sum() - use.sum(axis=1)[:, None]))

    curved = real & ~vocabulary.binary[column]
    by_shape = popularity(shape, curved, _SHAPE_COUNTS) - np.log(_SHAPE_FORMS[shape])
    by_column = popularity(column, real, np.full(width, 5.0 / width))
    form = 4 * terms[:, 12] + degree
    alike = _TERM_COUNTS.ravel()[form] + 0.7 * (totals(form, inclusion)[form] - inclusion)
    by_factor = real * by_column + np.where(curved, by_shape, real * (degree[:, None] > 1) * -0.7)
    return np.log(alike * np.array([1, 1, 2, 6])[degree]) + by_factor.sum(axis=1)


class Scanner:
    """Scores every extension of many terms by one factor, with three matrix products."""

    def __init__(self, vocabulary: Vocabulary, by_arm: Floats, rng: np.random.Generator) -> None:
        self.vocabulary, self.by_arm, self.rng = vocabulary, by_arm.astype(np.float32), rng

    def choose_columns(self, present: Ints, residual: Floats) -> None:
        """Scan the columns in use, and those that alone explain most of the residual."""
        vocabulary = self.vocabulary
        x, columns = vocabulary.columns, np.arange(len(vocabulary.columns))
        if len(x) > _SCANNED_COLUMNS:
            signals = self.by_arm[[0, 3]] * residual * np.array([[1.0], [2.0]])
            promise = ((x @ signals.T) ** 2 + 2 * (vocabulary.bent @ signals.T) ** 2).max(axis=1)
            promise *= self.rng.uniform(0.3, 1, len(x))
            used = np.unique(
                factors_of(present)[..., COLUMN][factors_of(present)[..., SHAPE] != NONE]
            )
            promise[used] = np.inf
            columns = np.sort(
                np.argsort(-promise, kind="stable")[: max(_SCANNED_COLUMNS, len(used) + 8)]
            )
        self.columns = columns
        self.library = vocabulary.library(columns, self.rng)
        values = vocabulary.values(vocabulary.tidy(assemble(self.library[:, None], 0)))
        values = values.astype(np.float32)
        values -= values.mean(axis=1, keepdims=True)
        # A curve is judged by what it adds to the line, which is usually there already.
        line = x[columns].astype(np.float32)[np.searchsorted(columns, self.library[:, COLUMN])]
        slopes = np.einsum("ij,ij->i", values, line) / (np.einsum("ij,ij->i", line, line) + 1e-9)
        line *= (slopes * (self.library[:, SHAPE] != LINE))[:, None]
        values -= line
        self.values, self.squares = values, values**2

    def _parents(self, present: Ints) -> Ints:
        """Present terms and their parts, then plain columns, as room allows."""
        rng, factors = self.rng, factors_of(present)
        parts = np.concatenate([factors[:, pair] for pair in ([0, 1], [0, 2], [1, 2])])
        singles = factors.reshape(-1, 1, 4)
        lines = np.zeros((len(self.columns), 1, 4), dtype=int)
        lines[:, 0, COLUMN], lines[:, 0, SHAPE] = self.columns, LINE
        own = [
            assemble(parts, np.tile(present[:, 12], 3)),
            assemble(singles, 0),
            assemble(singles, 1),
        ]
        plain = [assemble(lines, 0), assemble(lines, rng.integers(1, len(ARMS), len(lines)))]
        known = self.vocabulary.tidy(np.concatenate(own))
        known = rng.permutation(known[first_of_each(known)])[: _PARENTS * 3 // 4]
        empty = assemble(np.zeros((len(ARMS), 1, 4), dtype=int), np.arange(len(ARMS)))
        parents = np.concatenate([empty, known, rng.permutation(np.concatenate(plain))])
        parents = self.vocabulary.tidy(parents)
        return parents[first_of_each(parents)[:_PARENTS]]

    def propose(self, present: Ints, residual: Floats) -> Ints:
        parents = self._parents(present)
        values = self.vocabulary.values(parents).astype(np.float32) * self.by_arm[parents[:, 12]]
        scaled = (residual / (residual.std() + 1e-300)).astype(np.float32)
        squares = values**2
        size = squares.sum(axis=1, keepdims=True) + 1e-6
        level, score = np.split((self.values @ np.vstack([squares, values * scaled]).T).T, 2)
        energy = (self.squares @ squares.T).T
        score -= (values @ scaled)[:, None] * level / size
        gain = score**2 / (energy - level**2 / size + 1e-3 * energy + 1e-6)
        degree = (factors_of(parents)[..., SHAPE] != NONE).sum(axis=1)
        gain -= 3 * (self.library[:, SHAPE] != LINE) + 4 * degree[:, None]
        # Only the best factor of each column, and a few columns of each parent, go on.
        starts = np.flatnonzero(np.diff(self.library[:, COLUMN], prepend=-1))
        best = np.maximum.reduceat(gain, starts, axis=1)
        rank = np.argsort(np.argsort(-best, axis=1, kind="stable"), axis=1)
        allowed = np.where(rank < np.where(degree == 0, 6, 2)[:, None], best, np.inf)
        sizes = np.diff(starts, append=gain.shape[1])
        parent, factor = np.nonzero(gain == np.repeat(allowed, sizes, axis=1))
        top = np.argsort(-gain[parent, factor], kind="stable")[:_PROPOSED]
        terms = parents[parent[top]]
        terms[:, 8:12] = self.library[factor[top]]
        return terms
