"""The cheapest flow between two sets of points, proved on all pairs but solved on a few."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.kernels.optimal import best_offers
from cfmatch.neighbors.simplex import cheapest_flow

# The cost of an empty place. It exceeds the total distance, and 64 of it fit in the solver's range.
PENALTY = 2**56
OFFERS = 8  # the most new pairs for a row in one round; a column may get twice as many
THINNING = 3
COARSEST = 200


@dataclass(frozen=True)
class Side:
    """Distinct points. Each has places of first priority, and spare ones."""

    points: Floats
    first: Ints
    spare: Ints

    @property
    def places(self) -> Ints:
        return self.first + self.spare

    def thinned(self) -> "Side":
        kept = np.sort(np.random.default_rng(0).permutation(len(self.points))[::THINNING])
        return Side(self.points[kept], self.first[kept], self.spare[kept])


class Edges(NamedTuple):
    row: Ints
    column: Ints
    distance: Floats

    def join(self, other: "Edges") -> "Edges":
        return Edges._make(map(np.concatenate, zip(self, other, strict=True)))


class Solution(NamedTuple):
    edges: Edges
    flow: Ints
    budgets: Ints
    prices: Ints


@dataclass(frozen=True)
class Transport:
    """Costs are whole numbers, `floor(distance * scale)`, so the proof involves no rounding."""

    metric: str
    widths: list[float]
    scale: float
    threads: int | None

    def solve(self, rows: Side, columns: Side) -> Solution:
        """It is quickest when the rows have fewer places than the columns."""
        every_row, every_column = np.arange(len(rows.points)), np.arange(len(columns.points))
        budgets: Ints = np.full_like(every_row, 4 * PENALTY)
        prices = self._guess_prices(rows, columns)
        edges = self._offers(rows, columns, budgets, prices, every_row, every_column)
        row_open, column_open = np.ones(len(budgets), bool), np.ones(len(prices), bool)
        while True:
            best = self._restricted(rows, columns, edges)
            # A pair that was cleared stays so until its budget rises or its price falls.
            row_open |= best.budgets > budgets
            column_open |= best.prices < prices
            budgets, prices = best.budgets, best.prices
            market = (rows, columns, budgets, prices)
            better = self._offers(*market, every_row[row_open], every_column).join(
                self._offers(*market, every_row[~row_open], every_column[column_open])
            )
            if len(better.row) == 0:
                return best
            edges = edges.join(better)
            # Units that got offers may have hit their limit.
            row_open = np.isin(every_row, better.row)
            column_open = np.isin(every_column, better.column)

    def _guess_prices(self, rows: Side, columns: Side) -> Ints:
        """What the rows of a thinned problem would pay for each column."""
        prices = np.zeros(len(columns.points), np.int64)
        if min(len(rows.points), len(columns.points)) > COARSEST:
            few = rows.thinned()
            budgets = self.solve(few, columns.thinned()).budgets
            buyers = (columns.points, prices, np.ones_like(prices))
            sellers = (few.points, -budgets, np.full_like(budgets, len(prices)))
            column, row, distance = self._search(buyers, sellers)
            prices[column] = budgets[row] - self._costs(distance)
        return prices

    def _search(self, buyers: tuple, sellers: tuple) -> Edges:
        terms = (self.metric, self.widths, self.scale, self.threads)
        return Edges(*best_offers(buyers, sellers, *terms))

    def _offers(
        self, rows: Side, columns: Side, budgets: Ints, prices: Ints, i: Ints, j: Ints
    ) -> Edges:
        """Pairs of rows `i` and columns `j` with a negative reduced cost: some, if any exist."""
        buyers = (rows.points[i], budgets[i], OFFERS + 2 * (rows.places[i] - 1))
        sellers = (columns.points[j], prices[j], 2 * OFFERS * columns.places[j])
        row, column, distance = self._search(buyers, sellers)
        return Edges(i[row], j[column], distance)

    def _costs(self, distance: Floats) -> Ints:
        return (distance * self.scale).astype(np.int64)

    def _restricted(self, rows: Side, columns: Side, edges: Edges) -> Solution:
        """The best flow along `edges`. Each place of a row goes to a column or pays a penalty."""
        n, m = len(rows.points), len(columns.points)
        row, column, sink = np.arange(n), n + np.arange(m), n + m
        # An empty spare place costs one penalty and an empty first place two, on either side.
        exits = [
            (row, rows.spare, PENALTY),
            (row, rows.first, 2 * PENALTY),
            (column, columns.first, 0),
            (column, columns.spare, PENALTY),
        ]
        total = rows.places.sum()
        arcs: list[tuple] = [(edges.row, n + edges.column, total + 1, self._costs(edges.distance))]
        arcs += [(node[room > 0], sink, room[room > 0], cost) for node, room, cost in exits]
        network = map(np.concatenate, zip(*(np.broadcast_arrays(*a) for a in arcs), strict=True))
        supply = np.concatenate([rows.places, np.zeros(m, np.int64), [-total]])
        flow, potential = cheapest_flow(supply, *network)
        worth = potential[sink] - potential
        return Solution(edges, flow[: len(edges.row)], worth[row], worth[column])
