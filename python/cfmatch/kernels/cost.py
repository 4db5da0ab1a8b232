"""The limits on a search's work and on its answer, judged before it starts.

Both count operations, not seconds or free memory, so every machine refuses the same requests.
"""

import numpy as np

from cfmatch import _core
from cfmatch._types import Floats, Ints
from cfmatch.errors import InputError
from cfmatch.kernels.eligibility import Eligibility

MAX_WORK = 6e13  # coordinates compared: ten minutes on two cores
MAX_ENTRIES = 500_000_000  # donors listed because they tie

# Measured on one core of an AMD EPYC, on Gaussian points.
_PER_SECOND = 5e10
_SLOWER = {"search": 1, "greedy": 4, "optimal": 20}
_SLOWER_IN_CALIPER = 15
_PILOT_QUERIES, _PILOT_DONORS, _PILOT_K, _THINNING = 256, 5_000, 10, 16


def require_affordable(
    queries: Floats, donors: Floats, eligible: Eligibility | None, method: str = "search"
) -> None:
    """`method` is `"search"`, which keeps ties, or `"greedy"` or `"optimal"`."""
    if method == "search" and eligible is not None:
        _require_few_ties(queries, donors, eligible)
    columns, slower = donors.shape[1], _SLOWER[method]
    scanned = min(len(donors) * _SLOWER_IN_CALIPER, _unpruned(columns))
    if len(queries) * scanned * columns * slower <= MAX_WORK:
        return
    if (work := slower * search_work(queries, donors, eligible)) > MAX_WORK:
        quicker = {"search": "", "greedy": "replace=True, ", "optimal": "method='nearest', "}
        raise InputError(
            f"Matching {len(queries):,} units among {len(donors):,} donors on {columns:,} "
            f"coordinates would take about {work / _PER_SECOND / 60:,.0f} minutes of CPU time; the "
            f"limit is {MAX_WORK / _PER_SECOND / 60:,.0f}. In many dimensions an exact search "
            f"compares nearly every pair. Use geometry='auto' or 'propensity', {quicker[method]}"
            "fewer coordinates (geometry=PCA(components=6)), or split the rows with exact=."
        )


def search_work(queries: Floats, donors: Floats, eligible: Eligibility | None) -> float:
    """About how many coordinates a search compares. Identical rows are searched once."""
    ours, theirs = (np.zeros(len(z), np.intp) for z in (queries, donors))
    rules = eligible or Eligibility(ours, theirs, queries[:, :0], donors[:, :0], np.empty(0))
    asking = _distinct(queries, rules.query_strata, rules.query_values)
    giving = _distinct(donors, rules.donor_strata, rules.donor_values)
    strata = np.r_[rules.query_strata[asking], rules.donor_strata[giving]]
    names, strata = np.unique(strata, return_inverse=True)
    within = np.bincount(strata[len(asking) :], minlength=len(names))[strata[: len(asking)]]
    scanned = np.minimum(within * _caliper_factor(rules), _unpruned(_dimension(donors, giving)))
    return float(scanned.sum()) * donors.shape[1]


def _require_few_ties(queries: Floats, donors: Floats, eligible: Eligibility) -> None:
    """Donors at one point that differ in a caliper's column tie, and each must be listed."""
    if len(queries) * len(donors) <= MAX_ENTRIES or not len(eligible.widths):
        return

    def ties(asking: Ints, step: int) -> float:
        few = _spaced(asking, _PILOT_QUERIES)
        sides = (
            (queries[few], eligible.query_strata[few], eligible.query_values[few]),
            (donors[::step], eligible.donor_strata[::step], eligible.donor_values[::step]),
        )
        rules = (*(tuple(map(np.ascontiguousarray, s)) for s in sides), eligible.widths.tolist())
        _, start, stop, _, _ = _core.search_eligible(rules, 1, "l1", 0.0, 0.0, 1)
        return float(np.maximum(stop - start - 1, 0).mean()) * step * len(asking)

    # A thinned pilot clears most searches cheaply, but cannot see identical rows collapse.
    if ties(np.arange(len(queries)), _THINNING) <= MAX_ENTRIES / 2:
        return
    entries = ties(_distinct(queries, eligible.query_strata, eligible.query_values), 1)
    if entries > MAX_ENTRIES:
        raise InputError(
            f"So many donors tie within the calipers that the matches would list about "
            f"{entries / 1e6:,.0f} million of them, {entries * 12e-9:,.0f} GB; the limit is "
            f"{MAX_ENTRIES / 1e6:,.0f} million. Add the caliper's column to covariates=, so that "
            "it breaks the ties, or round it, or use replace=False."
        )


def _unpruned(dimension: float) -> float:
    """The most donors that a k-d tree leaves for a query to scan."""
    return float(100 * 2.3 ** min(dimension, 50))


def _spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: len(rows) // most + 1]


def _distinct(points: Floats, strata: Ints, values: Floats) -> Ints:
    """One row of each kind, told apart by a random projection."""
    rng, blocks = np.random.default_rng(0), (points, strata[:, None], values)
    key = sum(np.einsum("ij,j->i", block, 1 + rng.random(block.shape[1])) for block in blocks)
    return np.sort(np.unique(key, return_index=True)[1])


def _dimension(points: Floats, rows: Ints) -> float:
    """The dimensions that the points fill, from how fast their neighbours recede."""
    sample = np.ascontiguousarray(points[_spaced(rows, _PILOT_DONORS)], dtype=float)
    asking, giving = sample[:_PILOT_QUERIES], sample[_PILOT_QUERIES:]
    if len(giving) < _PILOT_K:
        return points.shape[1]
    _, start, stop, _, distances = _core.search(asking, giving, _PILOT_K, "l2", 0.0, 0.0, 1)
    nearest, furthest = distances[start], distances[stop - 1]
    if not (apart := nearest > 0).any():
        return 0.0
    # In d dimensions, the mean log ratio of the k-th distance to the first is H(k - 1) / d.
    harmonic, growth = np.sum(1 / np.arange(1, _PILOT_K)), np.log(furthest[apart] / nearest[apart])
    return float(harmonic / max(growth.mean(), harmonic / points.shape[1]))


def _caliper_factor(rules: Eligibility) -> float:
    """Calipers leave fewer pairs, but each is compared on its own."""
    if not len(rules.widths):
        return 1.0
    asking, giving = (_spaced(v, 1000) for v in (rules.query_values, rules.donor_values))
    inside = (np.abs(asking[:, None] - giving) <= rules.widths).all(axis=2)
    return _SLOWER_IN_CALIPER * float(inside.mean())
