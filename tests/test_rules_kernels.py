"""The search under rules, and greedy matching, against brute force."""

from dataclasses import replace

import numpy as np
import pytest

from cfmatch import InputError
from cfmatch.kernels import Eligibility, greedy, search


def problem(seed):
    """Random points and rules, and all distances, infinite where a pair is not allowed."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 1, 9, 90, 300, 700], 2, p=[0.03, 0.05, 0.12, 0.2, 0.3, 0.3])
    dim, calipers = rng.choice([1, 2, 3, 6]), rng.choice([0, 0, 1, 2])

    def draw(columns, shift):
        both = [rng.normal(size=(n, columns)) for n in sizes]
        both[0] += shift
        decimals = rng.choice([0, 1, 15])
        return [side.round(decimals) for side in both]

    queries, donors = draw(dim, rng.choice([0, 3]))
    values = draw(calipers, rng.choice([0, 1]))
    levels = rng.choice([1, 1, 3, 100])
    strata = [7 * rng.integers(levels, size=n) for n in sizes]
    widths = rng.choice([0, 0.1, 1, 2, np.inf], calipers)
    metric = rng.choice(["l1", "l2"])
    gaps = np.abs(queries.T[:, :, None] - donors.T[:, None])
    distances = sum(gaps) if metric == "l1" else np.sqrt(sum(gaps**2))
    allowed = (np.abs(values[0][:, None] - values[1]) <= widths).all(axis=2)
    distances[~allowed | (strata[0][:, None] != strata[1])] = np.inf
    eligible = Eligibility(*strata, *values, widths)
    options = {"metric": metric, "eligible": eligible, "threads": 1 + seed % 2}
    return (queries, donors, int(rng.choice([1, 2, 5]))), options, distances


def brute_force_pairs(distances, k, closest_first):
    query, donor = np.nonzero(np.isfinite(distances))
    distance = distances[query, donor]
    order = np.lexsort((donor, query, distance) if closest_first else (donor, distance, query))
    query, donor = query[order], donor[order]
    pairs, used = [], np.zeros(distances.shape[1], bool)
    for _ in range(k):
        served, free = set(), ~used[donor]
        for i, j in zip(query[free].tolist(), donor[free].tolist(), strict=True):
            if i not in served and not used[j]:
                served.add(i)
                used[j] = True
                pairs.append((i, distances[i, j], j))
    return sorted(pairs)


@pytest.mark.parametrize("closest_first", [False, True])
def test_greedy_pairs_equal_brute_force(closest_first):
    for seed in range(120):
        arguments, options, distances = problem(seed)
        query, donor, distance = greedy(*arguments, closest_first=closest_first, **options)
        expected = brute_force_pairs(distances, arguments[2], closest_first)
        assert list(zip(query, distance, donor, strict=True)) == expected, seed


@pytest.mark.parametrize("tolerance", [0.0, 0.25])
def test_search_lists_the_nearest_eligible_groups_and_their_ties(tolerance):
    for seed in range(120):
        (queries, donors, k), options, distances = problem(seed)
        found = search(queries, donors, k, tolerance=tolerance, **options)
        rules, numbers = options["eligible"], {}
        rows = np.column_stack([donors, rules.donor_strata, rules.donor_values])
        group = np.array([numbers.setdefault(tuple(row), len(numbers)) for row in rows], int)
        assert found.donor_group.tolist() == group.tolist(), seed
        for row, start, stop in zip(distances, found.start, found.stop, strict=True):
            radius = np.sort(row)[k - 1] + tolerance if len(row) >= k else np.inf
            near = np.isfinite(row) & (row <= radius)
            listed = zip(found.distances[start:stop], found.groups[start:stop], strict=True)
            assert list(listed) == sorted(set(zip(row[near], group[near], strict=True))), seed


@pytest.mark.parametrize(("closest_first", "donors"), [(False, [0, 1]), (True, [1, 0])])
def test_without_rules_the_order_decides_who_gets_a_contested_donor(closest_first, donors):
    pairs = greedy([[0.0], [2.0]], [[3.0], [9.0]], 1, closest_first=closest_first)
    assert pairs.donor.tolist() == donors


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"widths": [-1.0]}, "widths"),
        ({"widths": [np.nan]}, "widths"),
        ({"widths": [1.0, 1.0]}, "each caliper"),
        ({"query_strata": [0]}, "one stratum"),
        ({"donor_strata": [0.5, 0.7]}, "whole numbers"),
        ({"donor_values": [[0.0], [np.nan]]}, "donor_values"),
    ],
)
def test_bad_rules_are_refused(change, message):
    z = np.zeros((2, 1))
    eligible = replace(Eligibility([0, 0], [0, 0], z, z, [1.0]), **change)
    with pytest.raises(InputError, match=message):
        search(z, z, 1, eligible=eligible)
    with pytest.raises(InputError, match=message):
        greedy(z, z, 1, closest_first=True, eligible=eligible)


def test_greedy_refuses_distances_that_overflow():
    with pytest.raises(InputError, match="overflow"):
        greedy([[1e200]], [[-1e200]], 1, metric="l2", closest_first=False)
