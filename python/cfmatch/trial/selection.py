"""Which columns explain several responses at once."""

import numpy as np

from cfmatch._types import Floats, Ints

_CANDIDATES = 2000
_LOOK_AHEAD = 12  # columns that matter together can each look weak until the others are in


def residualize(values: Floats, base: Floats) -> Floats:
    return values - base @ np.linalg.lstsq(base, values)[0]


def candidates(x: Floats, responses: Floats) -> Ints | slice:
    """Every column, or as many as can be handled of those that go best with the responses."""
    if x.shape[1] <= _CANDIDATES:
        return slice(None)
    return np.sort(np.argsort(-((x.T @ responses) ** 2).sum(axis=1), kind="stable")[:_CANDIDATES])


def _surprise(share: float, outputs: int, freedom: float) -> float:
    """Minus the log p-value of a column that explains this share (Hotelling's test)."""
    from scipy.special import betainc

    rest = (freedom - outputs) / 2
    return -np.log(max(betainc(rest, outputs / 2, np.clip(1 - share, 0, 1)), 1e-300))


def forward(
    gram: Floats, cross: Floats, total: Floats, freedom: float, alpha: float, most: int
) -> Ints:
    """Forward selection at a Bonferroni `alpha`, from X'X, X'Y and Y'Y; then a backward pass."""
    width, outputs = cross.shape
    cost, padding = np.log(width / alpha), 1e-9 * np.trace(total) * np.eye(outputs) + 1e-300
    left, moments, rest = np.diag(gram).copy(), cross.copy(), total + padding
    chosen: list[int] = []
    basis, merits = np.empty((width, 0)), [0.0]
    while len(chosen) < min(most, width, freedom - outputs - 3):
        shares = np.einsum("ij,ji->i", moments, np.linalg.solve(rest, moments.T))
        shares = np.where(
            left > 1e-8 * np.diag(gram) + 1e-12, shares / np.maximum(left, 1e-300), -1
        )
        if shares[best := int(shares.argmax())] <= 0:
            break
        merits.append(merits[-1] + _surprise(shares[best], outputs, freedom - len(chosen)) - cost)
        direction = (gram[best] - basis @ basis[best]) / np.sqrt(left[best])
        loading = moments[best] / np.sqrt(left[best])
        chosen.append(best)
        basis, left = np.column_stack([basis, direction]), left - direction**2
        moments, rest = moments - np.outer(direction, loading), rest - np.outer(loading, loading)
        if len(chosen) - np.argmax(merits) >= _LOOK_AHEAD:
            break
    kept = chosen[: np.argmax(merits)]
    while kept:
        inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
        slopes = inverse @ cross[kept]
        rest = total + padding - cross[kept].T @ slopes
        ratios = np.einsum("ij,ji->i", slopes, np.linalg.solve(rest, slopes.T)) / np.diag(inverse)
        weakest = int(ratios.argmin())
        share = ratios[weakest] / (1 + ratios[weakest])
        if _surprise(share, outputs, freedom - len(kept) + 1) >= cost:
            break
        del kept[weakest]
    return np.sort(np.array(kept, dtype=np.intp))


def select(x: Floats, responses: Floats, base: Floats, alpha: float = 0.05) -> Ints:
    """The columns of `x` that explain `responses` beyond `base`."""
    freedom = len(x) - np.linalg.matrix_rank(base)
    responses = residualize(responses, base)
    if freedom < 8 or not responses.any():
        return np.empty(0, dtype=np.intp)
    # The test needs many more rows than responses, so their leading components stand for them.
    axes, sizes, _ = np.linalg.svd(responses, full_matrices=False)
    axes = axes[:, : min(max(freedom // 6, 1), np.count_nonzero(sizes > 1e-7 * sizes[0]))]
    columns = np.arange(x.shape[1])[candidates(x, axes)]
    alpha *= len(columns) / x.shape[1]  # the columns screened out were tried too
    x = residualize(x[:, columns], base)
    return columns[forward(x.T @ x, x.T @ axes, axes.T @ axes, freedom, alpha, most=40)]
