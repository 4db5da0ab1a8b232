"""The functions of the covariates that the weights balance."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.factors import Factor, outside
from cfmatch.learn import Nuisances
from cfmatch.learn.linear import principal_axes
from cfmatch.learn.training import coarse
from cfmatch.learn.unskew import Unskew

_FREE = 1e-9
_STRATUM = 0.01  # the penalty on a stratum, whose total is then made exact
_ONSET = 1.5  # the bias in doubt, in standard errors, at which the kernel's penalty is 1
_LEAST_PENALTY = 0.005
_SHARPNESS = 1.5  # one over the kernel's length, in SDs of the columns
_LANDMARKS = 400
_KERNEL_WORK, _KERNEL_CELLS = 2e8, 4e6  # bounds on rows x landmarks², and on rows x landmarks
_FEWEST_LANDMARKS = 8


@dataclass(frozen=True)
class Kernel:
    """A low-rank basis of a Gaussian kernel on the columns that bend the surfaces (Nyström)."""

    columns: Ints
    unskew: Unskew
    scales: Floats
    landmarks: Floats
    whitening: Floats
    penalty: float

    @classmethod
    def of(cls, nuisances: Nuisances, rows: int) -> "Kernel | None":
        """Return None where the surfaces are too straight, or the rows too few or too many."""
        from scipy.linalg import lapack

        sizes, data = nuisances.roughness, nuisances.training
        count = min(_LANDMARKS, rows / 4, (_KERNEL_WORK / rows) ** 0.5, _KERNEL_CELLS / rows)
        if sizes is None or count < _FEWEST_LANDMARKS:
            return None
        # AIPW's bias is a product of two models' errors, and its standard error one over this root.
        bias = sizes @ sizes * np.sqrt(4 * rows * data.arm.var())
        # Balancing the kernel widens the interval, so it sets in steeply once bias would matter.
        strength = (bias / _ONSET) ** 6
        if strength * rows < 10:
            return None
        columns, penalty = np.flatnonzero(sizes), max(1 / strength, _LEAST_PENALTY)
        x, scales = data.x[:, columns], _SHARPNESS * sizes[columns] / np.linalg.norm(sizes)
        blank = cls(columns, Unskew.fit(x), scales, np.empty(0), np.empty(0), float(penalty))
        chosen = replace(data.bare(), seed=0).sampled_rows(min(int(count), len(x)))
        points = blank._place(data.x[chosen])
        # Pivoting leaves out the landmarks that add less than the penalty would notice.
        least = np.clip(penalty / rows, 1e-6, 0.5)
        root, order, rank, _ = lapack.dpstrf(_gaussian(points, points), tol=least)
        whitening = np.triu(lapack.dtrtri(root[:rank, :rank])[0])
        return replace(blank, landmarks=points[order[:rank] - 1], whitening=whitening)

    def _place(self, x: Floats) -> Floats:
        return coarse(self.unskew(x[:, self.columns]).clip(-4, 4) * self.scales)

    def __call__(self, x: Floats) -> Floats:
        return _gaussian(self._place(x), self.landmarks) @ self.whitening


def _gaussian(points: Floats, others: Floats) -> Floats:
    logs = points @ others.T
    logs -= np.einsum("ij,ij->i", points, points)[:, None] / 2
    logs -= np.einsum("ij,ij->i", others, others) / 2
    return np.exp(logs, out=logs)


@dataclass(frozen=True)
class Features:
    """The basis at some rows. A vector over it lists the dense columns, and then the levels."""

    dense: Floats
    levels: Any  # a sparse array of indicators

    def __matmul__(self, vectors: Floats) -> Floats:
        width = self.dense.shape[1]
        return np.asarray(self.dense @ vectors[:width] + self.levels @ vectors[width:])

    def take(self, rows: Bools) -> "Features":
        return Features(self.dense[rows], self.levels[rows])

    def sums(self, weights: Floats) -> Floats:
        return np.r_[weights @ self.dense, weights @ self.levels]

    def products(self, weights: Floats) -> dict[str, Any]:
        """Return the weighted cross-products, in blocks that add over rows."""
        root = np.sqrt(weights)[:, None]
        dense, levels = self.dense * root, (self.levels * root).tocsr()
        return {"dense": dense.T @ dense, "cross": levels.T @ dense, "levels": levels.T @ levels}


@dataclass(frozen=True)
class Gram:
    """Penalised cross-products, ready to be solved against."""

    times: Callable[[Floats], Floats]
    root: Floats  # the lower Cholesky factor of the dense block
    sizes: Floats  # the diagonal of the levels' block

    @classmethod
    def of(cls, products: dict[str, Any], penalties: Floats) -> "Gram":
        dense, cross, levels = (products[name] for name in ("dense", "cross", "levels"))
        width = len(dense)

        def times(vector: Floats) -> Floats:
            head, tail = vector[:width], vector[width:]
            plain = np.r_[dense @ head + tail @ cross, cross @ head + levels @ tail]
            return plain + penalties * vector

        root = np.linalg.cholesky(dense + np.diag(penalties[:width] + 1e-12 * dense.diagonal()))
        return cls(times, root, levels.diagonal() + penalties[width:])

    def _by_blocks(self, vector: Floats) -> Floats:
        from scipy.linalg import cho_solve

        head = cho_solve((self.root.T, False), vector[: len(self.root)], check_finite=False)
        return np.r_[head, vector[len(self.root) :] / self.sizes]

    def solve(self, vector: Floats) -> Floats:
        """Solve by conjugate gradients, since factorising crossed factors could fill memory."""
        from scipy.sparse.linalg import LinearOperator, cg

        if not len(self.sizes):
            return self._by_blocks(vector)
        whole, guide = (
            LinearOperator((len(vector),) * 2, each, dtype=float)
            for each in (self.times, self._by_blocks)
        )
        return np.asarray(cg(whole, vector, rtol=1e-11, maxiter=500, M=guide)[0])


@dataclass(frozen=True)
class Basis:
    """Each arm's constant, every column, the kernel, and every level of a factor or stratum."""

    columns: Ints  # those outside the factors
    variables: int  # among them, counting an embedding as one
    axes: Floats | None  # with more columns than rows, their span costs less
    kernel: Kernel | None
    factors: tuple[Factor, ...]
    strata: int

    @classmethod
    def of(cls, cohort: Cohort, nuisances: Nuisances, rows: int) -> "Basis":
        """Make the basis for `rows` units, of which `cohort` may be a sample."""
        factors, axes = cohort.factors, None
        columns = outside(factors, cohort.x.shape[1])
        if len(columns) > rows == len(cohort.x):
            axes = principal_axes(cohort.x[:, columns], np.ones(rows))[1]
        variables = len(columns) - sum(stop - start - 1 for start, stop in cohort.blocks)
        strata = 0 if cohort.strata is None else int(cohort.strata.max()) + 1
        return cls(columns, variables, axes, Kernel.of(nuisances, rows), factors, strata)

    @property
    def sizes(self) -> list[int]:
        """How many functions each part of the basis has."""
        lines = len(self.columns) if self.axes is None else self.axes.shape[1]
        bumps = 0 if self.kernel is None else len(self.kernel.landmarks)
        return [2, lines, bumps, *(factor.levels for factor in self.factors), self.strata]

    def penalties(self, rows: float, unevenness: float = 1.0) -> Floats:
        """Return each function's penalty, in units of the mean weight of `rows` units.

        Balance is all but exact while rows far outnumber the columns and levels. With fewer, it
        would rest on a handful of units, and so it relaxes.
        """
        levels = np.array([factor.levels for factor in self.factors])
        crowding = 2 * (self.variables + levels.sum()) / rows
        kernel = 0.0 if self.kernel is None else self.kernel.penalty * unevenness
        each = [_FREE, 1 + crowding * self.variables, kernel, *(1 / levels + crowding), _STRATUM]
        return np.repeat(each, self.sizes)

    def __call__(self, x: Floats, arm: Bools, strata: Ints | None) -> Features:
        from scipy.sparse import csr_array

        lines = x[:, self.columns] if self.factors else x
        parts = [~arm, arm, lines if self.axes is None else lines @ self.axes]
        dense = np.column_stack(parts if self.kernel is None else [*parts, self.kernel(x)])
        codes = [factor.codes(x) for factor in self.factors] + ([] if strata is None else [strata])
        edges = np.cumsum([0, *self.sizes[3:]])
        places = (np.reshape(codes, (len(codes), len(x))).T + edges[: len(codes)]).ravel()
        held = np.ones(len(places)), places.astype(np.intp), np.arange(len(x) + 1) * len(codes)
        return Features(dense, csr_array(held, (len(x), edges[-1])))
