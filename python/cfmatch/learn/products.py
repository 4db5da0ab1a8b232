"""A Bayesian average of sums of products, each optionally times the arm.

Each round proposes terms, then samples which of them belong. Beneath them lie dense
effects, whose size the evidence sets, for signal that is spread thinly over many columns.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.kernels import average_models, evaluate_terms, predict_terms
from cfmatch.learn.linear import FREE, next_penalties, posterior
from cfmatch.learn.proposals import Scanner, log_odds
from cfmatch.learn.terms import ARMS, COLUMN, SHAPE, Vocabulary, first_of_each
from cfmatch.learn.training import Training, in_arm

_AVERAGED_ROUNDS = 3
_VARIED_TERMS = 20
_MOST_TERMS = 200
_LEAST_SUPPORT = 5  # effective rows under a term
_BLOCK = 1024  # rows whose terms stay in cache


@dataclass(frozen=True)
class Products:
    factors: Floats
    coefficients: Floats  # terms x arms
    inclusion: Floats  # how often each term was sampled; zero for a dense effect

    def predict(self, x: Floats) -> Floats:
        return predict_terms(*map(np.ascontiguousarray, (x, self.factors, self.coefficients)))

    def importance(self, x: Floats) -> Floats:
        """Roughly, how much of the surfaces' spread involves each column."""
        sizes = term_values(x[:_BLOCK], self.factors).std(axis=0) * np.abs(self.coefficients).max(1)
        used = sizes[:, None] * (self.factors[..., SHAPE] > 0)
        return totals(self.factors[..., COLUMN].astype(int).ravel(), used.ravel(), x.shape[1])

    def beyond(self, columns: Ints) -> "Products":
        """The terms that involve some other column."""
        other = ~np.isin(self.factors[..., COLUMN], columns) & (self.factors[..., SHAPE] > 0)
        return self.only(other.sum(axis=1) > 0)

    def only(self, kept: Bools) -> "Products":
        return Products(self.factors[kept], self.coefficients[kept], self.inclusion[kept])


def term_values(x: Floats, factors: Floats) -> Floats:
    return evaluate_terms(np.ascontiguousarray(x.T), factors).T


@dataclass(frozen=True)
class _Design:
    """Weighted rows: the target, what each choice of arms multiplies by, and the dense effects."""

    blocks: list[tuple[Floats, Floats, Floats]]  # columns, multipliers, dense effects and target
    gram: Floats  # of the dense effects and the target
    rows: int
    size: float  # the effective number of rows
    with_base: dict[bytes, Floats] = field(default_factory=dict)  # of each term met so far

    @classmethod
    def of(cls, data: Training, factors: Floats, arms: Ints) -> "_Design":
        root, blocks = np.sqrt(data.information), []
        for start in range(0, len(root), _BLOCK):
            rows = slice(start, start + _BLOCK)
            columns = np.ascontiguousarray(data.x[rows].T)
            by_arm = ARMS[:, data.arm[rows].astype(int)] * root[rows]
            dense = evaluate_terms(columns, factors) * by_arm[arms]
            blocks.append((columns, by_arm, np.vstack([dense, data.y[rows] * root[rows]])))
        return cls(
            blocks,
            np.sum([base @ base.T for *_, base in blocks], axis=0),
            len(root),
            float(root @ root),
        )

    def cross_products(self, factors: Floats, arms: Ints) -> tuple[Floats, Floats, Floats, Floats]:
        """Of the terms, scaled to unit SD: with each other, with the base; scales and support."""
        spelled = np.column_stack([factors.reshape(len(arms), 12), arms])
        keys = spelled.view(f"V{spelled.itemsize * 13}").ravel().tolist()
        new = [at for at, key in enumerate(keys) if key not in self.with_base]
        own, mixed = np.zeros((len(arms),) * 2), np.zeros((len(new), len(self.gram)))
        sums, squares, fourths = np.zeros((3, len(arms)))
        for columns, by_arm, base in self.blocks:
            values = evaluate_terms(columns, factors)
            sums += values.sum(axis=1)
            squares += np.einsum("ij,ij->i", values, values)
            values *= by_arm[arms]
            own += values @ values.T
            mixed += values[new] @ base.T
            values *= values
            fourths += np.einsum("ij,ij->i", values, values)
        self.with_base.update(zip((keys[at] for at in new), mixed, strict=True))
        mixed = np.array([self.with_base[key] for key in keys]).reshape(len(keys), len(self.gram))
        variances = squares / self.rows - (sums / self.rows) ** 2
        support = np.diag(own) ** 2 / (fourths + 1e-300) * (variances > 1e-9)
        scales = np.sqrt(np.maximum(variances, 1e-9))
        return own / np.outer(scales, scales), mixed / scales[:, None], scales, support


@dataclass(frozen=True)
class _State:
    """The candidate terms, and where the sampler stands."""

    terms: Ints
    variances: Floats
    inclusion: Floats
    penalties: Floats  # of the dense effects

    def with_terms(self, fresh: Ints) -> "_State":
        """Keep the terms that were in use, and add `fresh`."""
        merit = self.inclusion + (self.variances > 0)
        kept = np.argsort(-merit, kind="stable")[: min(np.count_nonzero(merit), _MOST_TERMS)]
        terms = np.concatenate([self.terms[kept], fresh])
        terms = terms[first_of_each(terms)]
        new = np.zeros(len(terms) - len(kept))
        return _State(
            terms,
            np.r_[self.variances[kept], new],
            np.r_[self.inclusion[kept], new],
            self.penalties,
        )


def _sample(
    state: _State,
    design: _Design,
    vocabulary: Vocabulary,
    blocks: Ints,
    sweeps: tuple[int, int],
    seed: int,
) -> tuple[_State, Floats, Floats]:
    """Run the sampler on; return the new state and the mean term and dense coefficients."""
    from scipy.linalg import cho_factor, cho_solve

    terms, gram, rows = state.terms, design.gram, design.size
    own, mixed, scales, support = design.cross_products(vocabulary.numbers(terms), terms[:, -1])
    joint = np.block([[own, mixed[:, -1:]], [mixed[:, -1:].T, gram[-1:, -1:]]])
    cross = np.column_stack([mixed[:, :-1].T, gram[:-1, -1]])
    solved = cho_solve(cho_factor(gram[:-1, :-1] + np.diag(state.penalties)), cross)
    odds = np.where(support > _LEAST_SUPPORT, log_odds(vocabulary, terms, state.inclusion), -1e9)
    slabs = np.geomspace(6 / rows, 30, 6)[[0, 1, 1, 2, 3, 5]].tolist()
    beta, inclusion, variances = average_models(
        joint - cross.T @ solved, odds, slabs, max(rows - 2, 1), state.variances, sweeps, seed
    )
    on = np.flatnonzero(variances)
    both = np.block([[gram[:-1, :-1], cross[:, on]], [cross[:, on].T, own[np.ix_(on, on)]]])
    moment, held = np.r_[gram[:-1, -1], mixed[on, -1]], np.r_[state.penalties, 1 / variances[on]]
    fit = posterior(both, moment, held, gram[-1, -1], rows)
    penalties = next_penalties(fit, both, np.r_[blocks, np.full(len(on), FREE)])[: len(blocks)]
    dense = solved[:, -1] - solved[:, :-1] @ beta
    return _State(terms, variances, inclusion, penalties), beta / scales, dense


class ProductSearch:
    """A search that can go on under new weights, and end on more rows than it searched."""

    def __init__(self, data: Training) -> None:
        self.rng = np.random.default_rng(data.seed)
        self.vocabulary = Vocabulary(np.ascontiguousarray(data.x.T), bool(np.ptp(data.arm * 1)))
        self.dense, self.blocks = self.vocabulary.dense_effects(data.y)
        penalties = np.where(self.blocks == FREE, 1e-8, len(data.y))
        self.state = _State(self.dense[:0], np.zeros(0), np.zeros(0), penalties)
        self.fitted = np.full(len(data.y), data.y.mean())

    def _design(self, data: Training) -> _Design:
        return _Design.of(data, self.vocabulary.numbers(self.dense), self.dense[:, -1])

    def _advance(self, design: _Design, settled: bool) -> Products:
        sweeps, seed = (2, 8) if settled else (1, 2), int(self.rng.integers(2**63))
        state, beta, lines = _sample(self.state, design, self.vocabulary, self.blocks, sweeps, seed)
        self.state, used = state, state.inclusion > 0
        terms = np.concatenate([self.dense, state.terms[used]])
        coefficients = np.r_[lines, beta[used]][:, None] * ARMS[terms[:, -1]]
        inclusion = np.r_[np.zeros(len(lines)), state.inclusion[used]]
        return Products(self.vocabulary.numbers(terms), coefficients, inclusion)

    def run(self, data: Training, rounds: int, averaged: int = _AVERAGED_ROUNDS) -> Products:
        """Search the rows that it began with, weighted as in `data`; average the last rounds."""
        design, vocabulary, rng = self._design(data), self.vocabulary, self.rng
        by_arm = np.hstack([multipliers for _, multipliers, _ in design.blocks])
        scanner, models = Scanner(vocabulary, by_arm, rng), []
        for step in range(rounds):
            before, residual = self.state, (data.y - self.fitted) * by_arm[0]
            present = before.terms[before.variances > 0]
            if step % 3 == 0:
                scanner.choose_columns(present, residual)
            varied = vocabulary.variations(rng.permutation(present)[:_VARIED_TERMS], rng)
            fresh = np.concatenate([scanner.propose(present, residual), varied])
            self.state = before.with_terms(vocabulary.tidy(fresh))
            models.append(self._advance(design, settled=step >= rounds - averaged))
            if not len(before.terms):  # dense effects would take what single terms will explain
                self.state = replace(self.state, penalties=before.penalties)
            self.fitted = in_arm(models[-1].predict(data.x), data.arm)
        return _average(models[-max(averaged, 1) :])

    def weigh(self, data: Training) -> Products:
        """Average over the terms found so far, on any rows."""
        return self._advance(self._design(data), settled=True)


def _average(models: list[Products]) -> Products:
    """Terms that several models share are held once."""
    factors = np.concatenate([model.factors for model in models])
    factors, position = np.unique(factors, axis=0, return_inverse=True)
    sums = np.zeros((len(factors), 3))
    np.add.at(sums, position, np.vstack([np.c_[m.coefficients, m.inclusion] for m in models]))
    sums /= len(models)
    return Products(factors, sums[:, :2], sums[:, 2])
