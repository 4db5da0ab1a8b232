"""Each query's donors, held as groups of tied units, and averages over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.kernels import Stretches, release_freed_memory, search
from cfmatch.learn.training import row_blocks
from cfmatch.neighbors.rules import Limits

MAX_PAIRS = 100_000_000
_KEPT_DISTANCES = 10_000_000
_TIE = 1e-10
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Points:
    """Coordinates, and the norm that measures distance between them."""

    z: Floats
    metric: str = "l1"
    arm_weights: tuple[float, float] = (1.0, 1.0)  # w0 and w1 of Eq. 9

    @cached_property
    def tolerance(self) -> float:
        """Distances this close are tied, so that rounding cannot choose between donors."""
        sample = self.z[:: len(self.z) // 1000 + 1]
        low, high = np.quantile(sample, [0.05, 0.95], axis=0)
        return _TIE * float((high - low).sum() or np.ptp(sample, axis=0).sum())


@dataclass(frozen=True)
class Neighborhoods:
    """Donors share a query's weight in proportion to their sampling weights."""

    lists: Stretches
    group: Ints  # per unit of the cohort; group 0 holds those that cannot be donors
    weights: Floats  # per unit of the cohort
    leave_out: bool = False  # query i is unit i, found among its own donors but never counted
    # In place of the lists' distances: the donors' points, the queries', and the mean distances.
    ends: tuple[Points, Floats, Floats] | None = None

    @classmethod
    def search(
        cls,
        points: Points,
        weights: Floats,
        queries: Floats,
        blocks: list[tuple[Bools, Bools]],
        k: int,
        *,
        leave_out: bool = False,
        limits: Limits | None = None,
        threads: int | None = None,
    ) -> "Neighborhoods":
        """For each block, a mask of queries and one of donors, find the k nearest and all ties."""
        start, stop = (np.zeros(len(queries), dtype=np.int64) for _ in range(2))
        group = np.zeros(len(weights), dtype=np.intp)
        groups: list[Ints] = []
        distances: list[Floats] = []
        for asking, donors in blocks:
            if not asking.any():
                continue
            found = search(
                queries[asking],
                points.z[donors],
                k + leave_out,
                metric=points.metric,
                tolerance=points.tolerance,
                threads=threads,
                eligible=None if limits is None else limits.between(asking, donors),
            )
            first_group, first_entry = int(group.max()) + 1, sum(map(len, groups))
            start[asking], stop[asking] = found.start + first_entry, found.stop + first_entry
            group[donors] = found.donor_group + first_group
            groups.append(np.add(found.groups, np.uint32(first_group), out=found.groups))
            distances.append(found.distances)
        lists = Stretches(
            start, stop, _joined(groups, np.uint32), _joined(distances, float), threads
        )
        return cls(lists, group, weights, leave_out)

    @property
    def matched(self) -> Bools:
        return self.lists.stop > self.lists.start

    def lightened(self, points: Points, queries: Floats) -> "Neighborhoods":
        """Long lists give up their distances, two thirds of their size, which few steps read."""
        if len(self.lists.distances) <= _KEPT_DISTANCES:
            return self
        release_freed_memory()
        lists = replace(self.lists, distances=np.empty(0))
        return replace(self, lists=lists, ends=(points, queries, self.distance))

    def _distances(self, query: Ints, donor: Ints, entry: Ints) -> Floats:
        if self.ends is None:
            return self.lists.distances[entry]
        points, queries, _ = self.ends
        order = {"l1": 1, "l2": 2}[points.metric]
        parts = row_blocks(len(query))
        gaps = (queries[query[part]] - points.z[donor[part]] for part in parts)
        return np.concatenate([np.linalg.norm(gap, order, axis=1) for gap in gaps])

    def take(self, units: Bools) -> "Neighborhoods":
        """Without the other units, as queries or as donors. Nobody takes their place."""
        lists, group = self.lists, self.group[units]
        if self.ends is not None:
            query, entry = _ranges(lists.start, lists.stop - lists.start)
            member, distances = np.zeros(len(units) + 1, np.intp), np.zeros(len(lists.groups))
            member[self.group] = np.arange(len(units))
            distances[entry] = self._distances(query, member[lists.groups[entry]], entry)
            lists = replace(lists, distances=distances)
        alive = np.bincount(group, minlength=self.group.max() + 1)[lists.groups] > 0
        before = np.r_[0, np.cumsum(alive)]
        start, stop = before[lists.start[units]], before[lists.stop[units]]
        lists = Stretches(start, stop, lists.groups[alive], lists.distances[alive], lists.threads)
        return replace(self, lists=lists, group=group, weights=self.weights[units], ends=None)

    def signatures(self, ranks: Ints) -> Floats:
        """For each query, a whole number that depends on its donors' `ranks`, summed exactly."""
        marks = (ranks + 1).astype(np.uint64) ** 3 * _ODD >> np.uint64(40)
        return self.lists.gather(self.by_group(marks.astype(float)))

    def by_group(self, values: Floats) -> Floats:
        return totals(self.group, values)

    def _total(self, values: Floats) -> Floats:
        total = self.lists.gather(self.by_group(values))
        if self.leave_out:
            total -= values
        total[~self.matched] = np.nan
        return total

    @cached_property
    def mass(self) -> Floats:
        return self._total(self.weights)

    @property
    def count(self) -> Ints:
        return np.nan_to_num(self._total(np.ones(len(self.group)))).astype(np.int64)

    @cached_property
    def distance(self) -> Floats:
        if self.ends is not None:
            return self.ends[2]
        return self.lists.gather(self.by_group(self.weights), times_distance=True) / self.mass

    def mean(self, values: Floats) -> Floats:
        """Each query's weighted mean of its donors' values; NaN without donors."""
        return self._total(self.weights * values) / self.mass

    def variance_of_mean(self, variances: Floats) -> Floats:
        return self._total(self.weights**2 * variances) / self.mass**2

    def use(self, target: Floats, power: int = 1) -> Floats:
        """Each donor's sum, over queries, of (target weight × its share) to `power`."""
        share = np.where(self.matched, target / self.mass, 0.0) ** power
        by_group = self.lists.scatter(share, int(self.group.max()) + 1)
        return by_group[self.group] * self.weights**power

    def pairs(self, queries: Ints) -> tuple[Ints, Ints, Floats, Floats]:
        """Query, donor, share and distance of every pair of `queries`, nearest first."""
        if (total := int(self.count[queries].sum())) > MAX_PAIRS:
            raise InputError(
                f"With ties written out there are {total:,} pairs, about {total * 32e-9:,.0f} GB; "
                f"the limit is {MAX_PAIRS:,}. Use explain(id) for one unit, or units['weight']."
            )
        lists = self.lists
        owner, entry = _ranges(lists.start[queries], lists.stop[queries] - lists.start[queries])
        sizes, groups = np.bincount(self.group), lists.groups[entry]
        source, member = _ranges((np.cumsum(sizes) - sizes)[groups], sizes[groups])
        query, donor = queries[owner[source]], self._members[member]
        distance = self._distances(query, donor, entry[source])
        return query, donor, self.weights[donor] / self.mass[query], distance

    @cached_property
    def _members(self) -> Ints:
        return np.argsort(self.group, kind="stable")


def blocks_by_arm(
    cohort: Cohort, asking: Bools, arm: Bools, within_arm: bool, giving: Bools | bool = True
) -> tuple[list[tuple[Bools, Bools]], bool]:
    """Who asks whom, and whether each query is among its own donors and must be left out.

    Within an arm, a unit's cluster-mates would give its outcome away, so each half of the
    clusters asks the other half.
    """
    blocks = [(asking & (arm == side), giving & (cohort.arm == side)) for side in (0, 1)]
    if not within_arm or cohort.cluster is None:
        return blocks, within_arm
    halves = []
    for queries, donors in blocks:
        first = np.isin(cohort.cluster, np.unique(cohort.cluster[donors])[::2])
        halves += [(queries & first, donors & ~first), (queries & ~first, donors & first)]
    return halves, False


def _joined(parts: list[Any], dtype: type) -> Any:
    """The lists are most of an analysis's memory, so a lone part is not copied."""
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def _ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The ranges laid end to end, with the position of the range that each value came from."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(lengths) + lengths)[owner]
