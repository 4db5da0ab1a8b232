"""Optimal matching equals a dense solver, whatever the rules."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from cfmatch import InputError
from cfmatch.kernels import Eligibility
from cfmatch.neighbors import simplex, transport
from cfmatch.neighbors.optimal import optimal


def check(queries, donors, k, metric="l1", eligible=None):
    pairs = optimal(queries, donors, k, metric=metric, eligible=eligible)
    distance = cdist(queries, donors, {"l1": "cityblock", "l2": "euclidean"}[metric])
    allowed = np.ones(distance.shape, bool)
    if eligible is not None:
        gaps = np.abs(eligible.query_values[:, None] - eligible.donor_values)
        allowed = (gaps <= eligible.widths).all(axis=2)
        allowed &= eligible.query_strata[:, None] == eligible.donor_strata
    assert allowed[pairs.query, pairs.donor].all()
    assert len(set(pairs.donor)) == len(pairs.donor)
    assert np.bincount(pairs.query, minlength=1).max() <= k
    np.testing.assert_allclose(pairs.distance, distance[pairs.query, pairs.donor], rtol=1e-12)
    assert (np.lexsort((pairs.distance, pairs.query)) == np.arange(len(pairs.query))).all()

    reward = (distance.max() + 1) * (len(donors) + 1)
    places = [np.where(allowed, distance - reward * (1 + (j == 0)), 0) for j in range(k)]
    place, donor = linear_sum_assignment(np.vstack(places))
    query = place % len(queries)
    query, donor = query[allowed[query, donor]], donor[allowed[query, donor]]
    assert (len(set(pairs.query)), len(pairs.query)) == (len(set(query)), len(query))
    assert pairs.distance.sum() == pytest.approx(distance[query, donor].sum(), rel=1e-9, abs=1e-9)


def draw(seed, dim, most):
    rng = np.random.default_rng(seed)
    n, m = rng.integers(most // 20 + 1, most, 2)
    points = rng.normal(size=(n + m, dim))
    points[:n] += rng.choice([0, 0.5, 3])
    points = points.round(rng.choice([0, 1, 15]))
    # Calipers on the first coordinate, on rising and falling functions of it, and on another thing.
    first = points[:, 0]
    values = np.column_stack([first, np.tanh(first), -first, rng.integers(5, size=n + m)])
    values = values[:, rng.random(4) < 0.3]
    widths = rng.choice([0, 0.1, 0.3, 1, 2], values.shape[1])
    strata = rng.integers(rng.choice([1, 1, 3, 12]), size=n + m)
    eligible = Eligibility(strata[:n], strata[n:], values[:n], values[n:], widths)
    k, metric = int(rng.choice([1, 1, 2, 4])), str(rng.choice(["l1", "l2"]))
    return points[:n], points[n:], k, metric, eligible if rng.random() < 0.85 else None


@pytest.mark.parametrize("dim", [1, 2, 6])
@pytest.mark.parametrize(("most", "draws"), [(8, 150), (70, 150), (700, 8)])
def test_counts_and_total_equal_a_dense_solver(dim, most, draws):
    for seed in range(draws):
        check(*draw(seed, dim, most))


def test_poor_candidates_cost_rounds_but_not_optimality(monkeypatch):
    monkeypatch.setattr(transport, "OFFERS", 1)
    monkeypatch.setattr(transport, "COARSEST", 10)
    for seed in range(40):
        check(*draw(seed, 3, 150))


@pytest.mark.parametrize("dim", [1, 3])
def test_a_far_outlier_costs_no_precision(dim):
    rng = np.random.default_rng(0)
    queries, donors = rng.normal(size=(60, dim)), rng.normal(size=(90, dim))
    with_outlier = optimal(queries, np.vstack([donors, np.full(dim, -1e18)]), 1)
    distance = cdist(queries, donors, "cityblock")
    best = distance[linear_sum_assignment(distance)].sum()
    assert with_outlier.distance.sum() == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("dim", [1, 2])
def test_a_long_chain_is_shifted_to_match_one_more_query(dim):
    steps = np.arange(300.0)[:, None]
    queries, donors = np.tile(steps, dim), np.tile(steps + 1, dim)
    strata = np.zeros(300, np.int64)
    rules = Eligibility(strata, strata, steps, steps + 1, np.ones(1))
    assert (optimal(queries, donors, 1, eligible=rules).donor == np.arange(300)).all()


def test_threads_and_the_solver_process_change_no_pair(monkeypatch):
    rng = np.random.default_rng(1)
    queries, donors = rng.normal(size=(5000, 3)).round(1), rng.normal(size=(15000, 3)).round(1)
    np.testing.assert_array_equal(*(optimal(queries, donors, 1, threads=t) for t in (1, 2)))
    inside = optimal(queries[:20], donors[:30], 2)
    monkeypatch.setattr(simplex, "LARGEST_IN_PROCESS", 0)
    np.testing.assert_array_equal(optimal(queries[:20], donors[:30], 2), inside)


def test_an_empty_arm_gives_no_pairs():
    assert len(optimal(np.zeros((3, 2)), np.zeros((0, 2)), 1).query) == 0


def test_values_that_are_not_finite_are_refused():
    with pytest.raises(InputError, match="nan"):
        optimal(np.array([[np.nan]]), np.zeros((2, 1)), 1)


def test_what_cannot_fit_is_refused_with_an_estimate():
    line = np.arange(500_000.0)[:, None]
    with pytest.raises(InputError, match=r"needs about \d+.* GB.*smaller k"):
        optimal(line, line, 500_000)


def test_ties_on_a_line_take_few_rounds(monkeypatch):
    rng = np.random.default_rng(0)
    queries, donors = rng.beta(3, 2, (3000, 1)), rng.beta(2, 3, (7000, 1))
    ages, strata = rng.normal(size=(10_000, 1)), np.zeros(10_000, np.int64)
    rules = Eligibility(strata[:3000], strata[3000:], ages[:3000], ages[3000:], np.array([0.2]))
    rounds = []

    def counted(supply, *arcs):
        rounds.append(len(supply) > 10_000)
        return simplex.cheapest_flow(supply, *arcs)

    monkeypatch.setattr(transport, "cheapest_flow", counted)
    optimal(queries, donors, 1, eligible=rules)
    assert 0 < sum(rounds) <= 7
