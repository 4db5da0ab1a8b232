"""Cutting space into cells, and giving each one every donor that its units can reach.

A cell's own donors bound how far each of its units must look. Only the cells within that distance
are asked for their nearest. A search of what the cell then holds is a search of the whole cohort.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.order import Hashes
from cfmatch.distributed.embedding import Space
from cfmatch.distributed.tasks import Cluster, Lazy, Rows, join, take, task
from cfmatch.kernels import Neighbors, search

Tree = int | tuple[int, float, "Tree", "Tree"]  # a cell, or an axis, a cut and the two sides
Request = tuple[bool, int, Floats, Floats]  # the donors' arm, k, points, and how far each looks


@dataclass(frozen=True)
class Plan:
    """Who looks for whom."""

    space: Space
    givers: tuple[bool, ...]  # the arms that give donors
    k: int
    checks: Hashes | None  # in each arm, the highest key of the units that calibrate the limits

    def checked(self, rows: Rows) -> Bools:
        assert self.checks is not None
        return np.isin(rows["arm"], self.givers) & (rows["key"] <= self.checks[rows["arm"] * 1])

    def searches(self, rows: Rows) -> Iterator[tuple[bool, int, Bools]]:
        """A unit that looks in its own arm finds itself too."""
        for arm in self.givers:
            yield arm, self.k, rows["arm"] != arm
            if self.checks is not None:
                yield arm, 2, rows["arm"] == arm
                yield arm, self.k + 1, (rows["arm"] == arm) & self.checked(rows)

    def nearest(self, queries: Floats, donors: Floats, k: int) -> Neighbors:
        metric, tolerance = self.space.metric, self.space.tolerance
        return search(queries, donors, k, metric=metric, tolerance=tolerance, threads=1)


def _grow(z: Floats, wanted: int, first: int = 0) -> tuple[Tree, int]:
    """A k-d tree with at most `wanted` cells, and the next free number. Ties stay together."""
    if wanted == 1 or not np.ptp(z, axis=0).any():
        return first, first + 1
    axis = int(z.std(axis=0).argmax())
    values = np.sort(z[:, axis])
    cut = max(values[len(z) * (wanted // 2) // wanted], values[values > values[0]][0])
    below = z[:, axis] < cut
    share = int(np.clip(round(wanted * below.mean()), 1, wanted - 1))
    left, middle = _grow(z[below], share, first)
    right, end = _grow(z[~below], wanted - share, middle)
    return (axis, float(cut), left, right), end


def _descend(
    tree: Tree, z: Floats, reach: Floats, rows: Ints, norm: int, gaps: Floats | None = None
) -> Iterator[tuple[int, Ints]]:
    """Each cell, with those of `rows` that lie within their reach of it."""
    if isinstance(tree, int):
        yield tree, rows
        return
    axis, cut, *sides = tree
    for side, sign in zip(sides, (1, -1), strict=True):
        apart = np.zeros((len(rows), z.shape[1])) if gaps is None else gaps.copy()
        apart[:, axis] = np.maximum(apart[:, axis], sign * (z[rows, axis] - cut))
        if (near := np.linalg.norm(apart, norm, axis=1) <= reach[rows]).any():
            yield from _descend(side, z, reach, rows[near], norm, apart[near])


def _locate(rows: Rows, tree: Tree) -> Rows:
    cell, waiting = np.empty(len(rows["z"]), dtype=np.intp), [(tree, np.arange(len(rows["z"])))]
    while waiting:
        node, at = waiting.pop()
        if isinstance(node, int):
            cell[at] = node
        else:
            below = rows["z"][at, node[0]] < node[1]
            waiting += [(node[2], at[below]), (node[3], at[~below])]
    return rows | {"to": cell}


def _scouts(rows: Rows, cuts: Hashes) -> Rows:
    scouts = take(rows, rows["key"] <= cuts[rows["arm"] * 1])
    return scouts | {"to": np.full(len(scouts["row"]), -1)}


def _merge(cell: Rows, lent: Sequence[Rows]) -> Rows:
    """Each unit once, in an order that depends on their values alone; `own` marks the cell's."""
    rows = join([cell, *lent])
    first = np.unique(rows["row"], return_index=True)[1]
    first = first[np.lexsort((rows["key"][first], rows["twin"][first]))]
    return take(rows, first) | {"own": first < len(cell["row"])}


def _requests(
    cell: Rows, scouts: Rows, number: int, tree: Tree, plan: Plan
) -> dict[int, list[Request]]:
    rows = _merge({n: cell[n] for n in ("row", "key", "twin", "arm", "z")}, [scouts])
    requests: dict[int, list[Request]] = {}
    for arm, k, asking in plan.searches(rows):
        z, donors = rows["z"][asking & rows["own"]], rows["z"][rows["arm"] == arm]
        if not len(z):
            continue
        reach = np.full(len(z), np.inf)
        if len(donors) >= k:
            found = plan.nearest(z, donors, k)
            reach = found.distances[found.stop - 1] * (1 + 1e-9) + 2 * plan.space.tolerance
        norm = 1 if plan.space.metric == "l1" else 2
        for other, near in _descend(tree, z, reach, np.arange(len(z)), norm):
            if other != number:
                requests.setdefault(other, []).append((arm, k, z[near], reach[near]))
    return requests


def _lend(cell: Rows, requests: list[Request], plan: Plan) -> Rows:
    lent = np.zeros(len(cell["row"]), dtype=bool)
    for arm, k, z, reach in requests:
        if (donors := cell["arm"] == arm).any():
            found = plan.nearest(z, cell["z"][donors], k)
            lent[donors] |= np.isin(found.donor_group, found.groups[_within(found, reach)])
    return take(cell, lent)


def _within(found: Neighbors, reach: Floats) -> Bools:
    """The entries in reach. Queries that share a stretch lie at one point, and reach alike."""
    starts, first = np.unique(found.start, return_index=True)
    owner = np.searchsorted(starts, np.arange(len(found.groups)), side="right") - 1
    return found.distances <= reach[first][owner]


def surround(
    cluster: Cluster, parts: list[Lazy], plan: Plan, wanted: int, scout_cuts: Hashes
) -> list[Lazy]:
    """Each cell's units, with the donors that they need from elsewhere.

    Every cell is given a few scouts of each arm, which bound the reach where donors are scarce.
    """
    grown, count = _grow(plan.space.z, wanted)
    tree, shared = cluster.share(grown), cluster.share(plan)
    cells = cluster.route([task(_locate, part, tree) for part in parts], count)
    scouts = cluster.share(cluster.reduce(join, [task(_scouts, p, scout_cuts) for p in parts]))
    asks = cluster.keep([task(_requests, c, scouts, i, tree, shared) for i, c in enumerate(cells)])
    lenders = cluster.fetch([task(sorted, ask) for ask in asks])
    return cluster.keep(
        [
            task(_merge, cell, [scouts, *(task(_lend, cells[i], ask[i], shared) for i in asked)])
            for cell, ask, asked in zip(cells, asks, lenders, strict=True)
        ]
    )
