"""Linear and logistic regression whose penalties are chosen by the evidence."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, Ints

FREE = -1  # the block of columns that are not penalised
_FREE_PENALTY = 1e-8
_HALVINGS = 30
_NO_VARIANCE = 1e-14  # as a share of the largest; below this lies rounding


def expit(logit: Floats) -> Floats:
    """Return the probabilities. SciPy is imported late, to keep `import cfmatch` quick."""
    from scipy import special

    return np.asarray(special.expit(logit))


def logit(probability: Floats) -> Floats:
    clipped = np.clip(probability, 1e-9, 1 - 1e-9)
    return np.log(clipped) - np.log1p(-clipped)


def with_constant(x: Floats) -> Floats:
    return np.column_stack([np.ones(len(x)), x])


def principal_axes(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted sums of squares of `x` along its axes, largest first, and those axes.

    Axes without variance, such as the sum of a category's levels, are left out.
    """
    x = x * np.sqrt(weights)[:, None]
    wide = x.shape[1] > len(x)
    squares, axes = gram_axes(x @ x.T if wide else x.T @ x)
    return squares, x.T @ axes / np.sqrt(squares) if wide else axes


def gram_axes(gram: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are more than rounding, largest first, and their eigenvectors."""
    squares, axes = np.linalg.eigh(gram)
    kept = np.flatnonzero(squares > _NO_VARIANCE * len(squares) ** 0.5 * squares[-1])[::-1]
    return squares[kept], axes[:, kept]


@dataclass(frozen=True)
class Linear:
    """A column of coefficients per output, the constant first."""

    coefficients: Floats
    probability: bool = False

    def predict(self, x: Floats) -> Floats:
        score = self.coefficients[0] + x @ self.coefficients[1:]
        return (expit(score) if self.probability else score)[..., None]


@dataclass(frozen=True)
class Posterior:
    """Coefficients, their covariance in units of the noise, and the penalties behind them."""

    coefficients: Floats
    covariance: Floats
    penalties: Floats
    noise: float


def _sizes(gram: Floats) -> Floats:
    return np.maximum(np.diag(gram), 1e-4 * np.diag(gram).max())


def posterior(
    gram: Floats, moment: Floats, penalties: Floats, total: float | None = None, rows: float = 0.0
) -> Posterior:
    """`gram` is X'WX, `moment` X'Wy and `total` y'Wy; without `total` the noise variance is 1."""
    from scipy.linalg import cholesky, lapack

    # Penalties differ by many orders, which Cholesky takes in its stride and `inv` warns of.
    upper = lapack.dpotri(cholesky(gram + np.diag(penalties), check_finite=False))[0]
    covariance = upper + np.triu(upper, 1).T
    coefficients, noise = covariance @ moment, 1.0
    if total is not None:
        residual = total - coefficients @ (moment + penalties * coefficients)
        determined = np.sum(1 - penalties * np.diag(covariance))
        noise = max(residual, 1e-10 * total, 1e-300) / max(rows - determined, 1.0)
    return Posterior(coefficients, covariance, penalties, noise)


def next_penalties(fit: Posterior, gram: Floats, blocks: Ints) -> Floats:
    """MacKay's evidence update, of one penalty per block of columns."""
    free, block, size = blocks == FREE, np.maximum(blocks, 0), _sizes(gram)
    used = np.bincount(block, np.where(free, 0, 1 - fit.penalties * np.diag(fit.covariance)))
    length = np.bincount(block, np.where(free, 0, fit.coefficients**2))
    wanted = (fit.noise * used / np.maximum(length, 1e-200))[block]
    return np.where(free, fit.penalties, np.clip(wanted, 1e-8 * size, 1e4 * size))


def shrink(
    gram: Floats,
    moment: Floats,
    blocks: Ints,
    *,
    total: float | None = None,
    rows: float = 0.0,
    penalties: Floats | None = None,
    steps: int = 12,
) -> Posterior:
    """Ridge whose penalties the evidence chooses."""
    if penalties is None:
        penalties = np.where(blocks == FREE, _FREE_PENALTY, 0.05) * _sizes(gram)
    fit = posterior(gram, moment, penalties, total, rows)
    for _ in range(steps):
        fit = posterior(gram, moment, next_penalties(fit, gram, blocks), total, rows)
    return fit


def ridge(design: Floats, y: Floats, weights: Floats, blocks: Ints) -> Posterior:
    weighted = design.T * weights
    return shrink(weighted @ design, weighted @ y, blocks, total=float(weights @ y**2), rows=len(y))


def logistic(
    design: Floats, y: Floats, weights: Floats, blocks: Ints, start: Floats | None = None
) -> Floats:
    """Coefficients of a logistic ridge, alternating Newton steps and evidence updates."""
    coefficients = np.zeros(design.shape[1]) if start is None else start
    score, penalties = design @ coefficients, None

    def loss(coefficients: Floats, score: Floats, penalties: Floats) -> float:
        misfit = weights @ (np.logaddexp(0.0, score) - y * score)
        return float(misfit + penalties @ coefficients**2 / 2)

    for _ in range(12):
        fitted = expit(score)
        curvature = np.maximum(fitted * (1 - fitted), 1e-6)
        weighted = design.T * (weights * curvature)
        working = score + (y - fitted) / curvature
        fit = shrink(weighted @ design, weighted @ working, blocks, penalties=penalties, steps=1)
        # Under separation the evidence would drive the penalty to zero and the fit to infinity.
        penalties = np.where(blocks == FREE, fit.penalties, np.maximum(fit.penalties, 0.5))
        before, last = coefficients, score
        coefficients, score = fit.coefficients, design @ fit.coefficients
        # One far-out row can make a full step overshoot, and each further step the more so.
        ceiling = loss(before, last, fit.penalties) * (1 + 1e-9)
        for _ in range(_HALVINGS):
            if loss(coefficients, score, fit.penalties) <= ceiling:
                break
            coefficients, score = (coefficients + before) / 2, (score + last) / 2
        if np.abs(score - last).mean() < 1e-2:
            break
    return coefficients


def fit_logistic(x: Floats, arm: Floats, weights: Floats) -> Floats:
    return logistic(with_constant(x), arm, weights, np.r_[FREE, np.zeros(x.shape[1], dtype=int)])


def shape_penalty(rows: int, columns: int) -> Floats:
    penalty = 1e-9 * rows + max(0.0, 1 - rows / (5 * max(columns, 1))) * columns
    return np.diag(np.r_[0.0, np.full(columns, penalty)])


def least_squares(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The matrix that turns outcomes into coefficients, the constant first, and the leverages.

    The penalty depends on the shape alone, so no outcome can reach its own prediction. It is
    negligible until there are fewer than five rows to a column.
    """
    design = with_constant(x)
    weighted = design.T * (weights / weights.mean())
    solver = np.linalg.solve(weighted @ design + shape_penalty(*x.shape), weighted)
    return solver, np.minimum(np.einsum("ij,ji->i", design, solver), 1 - 1e-9)


def leave_one_out(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Least-squares coefficients, and each row's prediction from the other rows."""
    solver, leverage = least_squares(x, weights)
    coefficients = solver @ y
    return coefficients, y - (y - with_constant(x) @ coefficients) / (1 - leverage)
