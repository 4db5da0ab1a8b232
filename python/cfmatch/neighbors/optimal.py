"""Matching without replacement at the least total distance."""

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.errors import InputError
from cfmatch.kernels import Eligibility, Pairs
from cfmatch.kernels.optimal import match_on_line
from cfmatch.neighbors.transport import PENALTY, Side, Transport

PRECISION = 1e-9  # the most that whole-number costs may add to the total, as a share of it
LARGEST = 1e100


def optimal(
    queries: Floats,
    donors: Floats,
    k: int,
    *,
    metric: str = "l1",
    eligible: Eligibility | None = None,
    threads: int | None = None,
) -> Pairs:
    """Give each query up to `k` donors, and use no donor twice.

    In order of priority: the most queries with a donor, the most pairs, the least total distance.
    """
    if metric not in ("l1", "l2"):
        raise InputError(f"`metric` is {metric!r}. Use 'l1' or 'l2'.")
    if k < 1:
        raise InputError(f"`k` is {k!r}. Use a whole number, 1 or more.")
    count, dim, k = len(queries), queries.shape[1], min(k, len(donors))
    if count == 0 or k == 0:
        return Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    units, widths = _table(queries, donors, eligible)
    found = _on_line(units, count, widths, k) if dim == 1 else None
    query, donor = found or _in_space(units, count, widths, k, metric, threads)
    distance = _lengths(units[query, :dim] - units[donor, :dim], metric)
    order = np.lexsort((donor, distance, query))
    return Pairs(query[order], donor[order] - count, distance[order])


def _table(
    queries: Floats, donors: Floats, eligible: Eligibility | None
) -> tuple[Floats, list[float]]:
    """Queries above donors: coordinates, the stratum as a caliper of width 0, then calipers."""
    points = np.vstack([queries, donors], dtype=np.float64)
    rules, widths = [np.zeros(len(points))], [0.0]
    if eligible is not None:
        rules = [
            np.concatenate([eligible.query_strata, eligible.donor_strata]),
            np.vstack([eligible.query_values, eligible.donor_values]),
        ]
        widths += eligible.widths.tolist()
    units = np.ascontiguousarray(np.column_stack([points, *rules]))
    stray = ~(np.abs(units) <= LARGEST)
    if stray.any():
        raise InputError(
            f"A coordinate or caliper value is {units[stray][0]}. "
            f"Optimal matching needs finite numbers within ±{LARGEST:g}: fill or rescale them."
        )
    return units, widths


def _on_line(units: Floats, count: int, widths: list[float], k: int) -> tuple[Ints, Ints] | None:
    """The pairs in one dimension, unless a caliper's column goes both up and down along it."""
    position, stratum, *values = units.T
    order = np.lexsort((*values, position, stratum))
    line = units[order]
    steps = np.diff(line[:, 2:], axis=0)[np.diff(line[:, 1]) == 0]
    if ((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any():
        return None
    query, donor = match_on_line(line, order < count, widths, k)
    return order[query], order[donor]


def _in_space(
    units: Floats, count: int, widths: list[float], k: int, metric: str, threads: int | None
) -> tuple[Ints, Ints]:
    queries, query_members = _distinct(units[:count], k)
    donors, donor_members = _distinct(units[count:], 1)
    turned = count * k > len(donor_members)
    sides = (donors, queries) if turned else (queries, donors)
    dim = units.shape[1] - len(widths)
    # The penalty for an empty place must exceed the least total, of which this is a bound.
    ceiling = min(count * k, len(donor_members)) * np.ptp(units[:, :dim], axis=0).sum()
    while True:
        scale = 2.0 ** np.floor(np.log2(PENALTY / 1.5 / max(ceiling, 1 / LARGEST**2)))
        rounded = [_on_grid(side, scale) for side in sides] if dim == 1 else sides
        edges, flow, *_ = Transport(metric, widths, scale, threads).solve(*rounded)
        used = flow > 0
        gaps = sides[0].points[edges.row[used], :dim] - sides[1].points[edges.column[used], :dim]
        total = (flow[used] * _lengths(gaps, metric)).sum()
        error = flow.sum() * (4 if dim == 1 else 1) / scale
        # An outlier makes the first bound loose, and so the costs coarse.
        if total == 0 or error <= PRECISION * total or total > ceiling / 2:
            break
        ceiling = total
    query, donor = (edges.column, edges.row) if turned else (edges.row, edges.column)
    return (
        query_members[_deal(np.repeat(query, flow), queries.first)],
        donor_members[_deal(np.repeat(donor, flow), donors.first)] + count,
    )


def _lengths(gaps: Floats, metric: str) -> Floats:
    return np.linalg.norm(gaps, ord=1 if metric == "l1" else 2, axis=1)


def _on_grid(side: Side, scale: float) -> Side:
    """A line has many tied matchings. Whole positions keep rounding from telling them apart."""
    points = side.points.copy()
    points[:, 0] -= np.fmod(points[:, 0], 1 / scale)
    return Side(points, side.first, side.spare)


def _distinct(units: Floats, k: int) -> tuple[Side, Ints]:
    """Identical units as one point, and the units in the order of their points."""
    members = np.lexsort(units.T)
    ordered = units[members]
    starts = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1)))
    sizes = np.diff(starts, append=len(units))
    return Side(ordered[starts], sizes, sizes * (k - 1)), members


def _deal(point: Ints, sizes: Ints) -> Ints:
    """Hand each point's pairs to its members in turn, so that all have one before any has two."""
    order = np.argsort(point, kind="stable")
    turn = np.empty_like(point)
    turn[order] = np.arange(len(point)) - np.searchsorted(point[order], point[order])
    return (np.cumsum(sizes) - sizes)[point] + turn % sizes[point]
