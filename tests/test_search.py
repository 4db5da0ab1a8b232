"""The search equals brute force, and refuses what it cannot answer."""

import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cfmatch.errors import InputError
from cfmatch.kernels.search import opposite_arm_knn, search

METRICS = ["l1", "l2"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def all_distances(queries, donors, metric, weights=None):
    total = np.zeros((len(queries), len(donors)))
    for axis in range(queries.shape[1]):
        gap = queries[:, axis, None] - donors[None, :, axis]
        total += (abs(gap) if metric == "l1" else gap * gap) * (
            1 if weights is None else weights[axis]
        )
    return total if metric == "l1" else np.sqrt(total)


def assert_dense_is_exact(z, arm, k, metric, weights=None, rows=slice(None)):
    indices, distances = opposite_arm_knn(z, arm, k, metric, weights)
    table = all_distances(z[rows], z, metric, weights)
    table[arm[rows, None] == arm] = np.inf
    expected = np.argsort(table, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(indices[rows], expected)
    np.testing.assert_array_equal(distances[rows], np.take_along_axis(table, expected, axis=1))


def assert_ragged_is_exact(queries, donors, k, metric="l1", tolerance=0.0, step=1):
    found = search(queries, donors, k, metric=metric, tolerance=tolerance)
    first = np.unique(found.donor_group, return_index=True)[1]
    assert len(first) == len(np.unique(donors + 0.0, axis=0))
    np.testing.assert_array_equal(donors[first][found.donor_group], donors)
    table = all_distances(queries[::step], donors, metric)
    for row, start, stop in zip(table, found.start[::step], found.stop[::step], strict=True):
        radius = np.sort(row)[:k][-1] + tolerance
        expected = np.argsort(row[first], kind="stable")[: (row[first] <= radius).sum()]
        np.testing.assert_array_equal(found.groups[start:stop], expected)
        np.testing.assert_array_equal(found.distances[start:stop], row[first][expected])


def draw(kind, rows, columns):
    rng = np.random.default_rng(0)
    z = {
        "gaussian": lambda: rng.standard_normal((rows, columns)),
        "cauchy": lambda: rng.standard_cauchy((rows, columns)),
        "lattice": lambda: rng.integers(12, size=(rows, columns)) * 0.1,
        "sparse": lambda: rng.random((rows, columns)) // 0.98,
        "timestamps": lambda: 1.7e15 + 1e4 * rng.random((rows, columns)),
    }[kind]()
    return z, rng.random(rows) < 0.3


@st.composite
def cohorts(draw):
    shape = draw(st.tuples(st.integers(2, 80), st.integers(1, 5)))
    values = st.floats(-1e100, 1e100) | st.integers(-2, 2).map(float)
    arm = draw(arrays(bool, shape[0], elements=st.booleans(), fill=st.nothing()))
    arm[:2] = False, True
    return draw(arrays(np.float64, shape, elements=values)), arm


@settings(deadline=None)
@given(cohorts(), st.integers(1, 40), st.sampled_from(METRICS), st.sampled_from([0.0, 1.0]))
def test_any_small_cohort_equals_brute_force(cohort, k, metric, tolerance):
    z, arm = cohort
    assert_dense_is_exact(z, arm, min(k, arm.sum(), (~arm).sum()), metric)
    assert_ragged_is_exact(z[arm], z[~arm], k, metric, tolerance)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["gaussian", "cauchy", "lattice", "sparse", "timestamps"])
@pytest.mark.parametrize(
    ("rows", "columns", "k"),
    [(30_000, 1, 10), (30_000, 2, 1), (20_000, 6, 30), (3_000, 3, 300), (400, 2_000, 5)],
)
def test_large_cohorts_equal_brute_force(rows, columns, k, kind, metric):
    z, arm = draw(kind, rows, columns)
    weights = np.linspace(3, 0, columns)
    assert_dense_is_exact(z, arm, k, metric, weights, rows=slice(0, None, rows // 40))
    assert_ragged_is_exact(z[arm], z[~arm], k, metric, 1e-9, step=rows // 100)


@pytest.mark.parametrize("few", [1, 20, 500])
def test_lopsided_searches_equal_brute_force(few):
    z, _ = draw("gaussian", 30_000, 4)
    assert_ragged_is_exact(z[:few], z[few:], 30, step=10)
    assert_ragged_is_exact(z[few:], z[:few], 30, step=300)


@pytest.mark.parametrize("columns", [1, 3, 6])
@pytest.mark.parametrize("k", [1, 15, 16, 32, 64, 128])
def test_a_lone_cluster_of_exactly_k_donors_is_listed_once_each(k, columns):
    z, _ = draw("gaussian", 2 * k + 10, columns)
    z[:k] += 1000
    assert_ragged_is_exact(z[2 * k :], z[: 2 * k], k)


@pytest.mark.parametrize("columns", [2, 6])
def test_clusters_too_tight_for_float32_equal_brute_force(columns):
    z, arm = draw("gaussian", 30_000, columns)
    z[::2, 0] += 1e12
    assert_dense_is_exact(z, arm, 3, "l2", rows=slice(0, None, 301))


@pytest.mark.parametrize("metric", METRICS)
def test_slack_is_used_and_bounds_every_rank(metric):
    z, arm = draw("gaussian", 20_000, 6)
    best = opposite_arm_knn(z, arm, 5, metric)[1]
    excess = opposite_arm_knn(z, arm, 5, metric, slack=0.5)[1] - best
    assert excess.min() == 0
    assert 0 < excess.max() <= 0.5
    found = search(z[arm], z[~arm], 5, metric=metric, slack=0.5)
    assert (found.distances[found.start[:, None] + np.arange(5)] <= best[arm] + 0.5).all()


@pytest.mark.parametrize("slack", [0.0, 0.3])
@pytest.mark.parametrize("kind", ["gaussian", "lattice"])
def test_the_thread_count_changes_nothing(kind, slack):
    z, arm = draw(kind, 40_000, 4)

    def answers(threads):
        ragged = search(z[arm], z[~arm], 7, slack=slack, threads=threads)
        return *opposite_arm_knn(z, arm, 7, slack=slack, threads=threads), *vars(ragged).values()

    np.testing.assert_equal(answers(1), answers(2))


def test_a_million_binary_rows_give_a_small_answer():
    z = np.random.default_rng(0).integers(2, size=(1_000_000, 5))
    found = search(z[:300_000], z[300_000:], 30)
    assert len(found.groups) == 32
    assert (found.stop - found.start == 1).all()
    assert not opposite_arm_knn(z, np.arange(len(z)) < 300_000, 2)[1].any()


def test_an_empty_side_gives_empty_lists():
    some, none = np.eye(3), np.empty((0, 3))
    assert search(none, some, 1).start.size == 0
    assert search(some, none, 1).stop.tolist() == [0, 0, 0]


def test_any_layout_and_number_type_gives_the_same_answer():
    z, arm = np.arange(-120, 120, 4).reshape(20, 3), np.arange(20) % 2
    expected = opposite_arm_knn(z.astype(float), arm, 3)
    for same in (z.astype(np.int8), np.asfortranarray(z), z.astype(">f4"), z.tolist()):
        np.testing.assert_equal(opposite_arm_knn(same, arm, np.int32(3)), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": [[0.0], [np.nan], [2.0]]}, "NaN in row 1, column 0"),
        ({"z": [[0.0], [1.0], [-np.inf]]}, "inf in row 2"),
        ({"z": [[-1e308], [1e308], [0.0]]}, "overflow"),
        ({"z": [[0.0], [1e200], [0.0]], "metric": "l2"}, "overflow"),
        ({"z": [0.0, 1.0, 2.0]}, "rows × columns"),
        ({"z": np.empty((3, 0))}, "at least one column"),
        ({"z": [["a"], ["b"], ["c"]]}, "real numbers"),
        ({"z": [[1.0], [2.0, 3.0], []]}, "array of numbers"),
        ({"z": np.ma.masked_equal([[0], [1], [2]], 1)}, "masked"),
        ({"arm": [0, 1]}, "2 values for 3 rows"),
        ({"arm": [0, 1, 2]}, "holds 2"),
        ({"arm": [0, 1, np.nan]}, "holds nan"),
        ({"arm": [1, 1, 1]}, "0 and 3 rows"),
        ({"k": 2}, "cannot exceed the smaller"),
        ({"k": 10**30}, "cannot exceed the smaller"),
        ({"k": 0}, "`k` is 0"),
        ({"k": 1.5}, "whole number"),
        ({"metric": "cosine"}, "'l1' or 'l2'"),
        ({"weights": [1, 1]}, "2 values for 1 columns"),
        ({"weights": [-1]}, "not negative"),
        ({"weights": [1e308]}, "overflow"),
        ({"slack": np.nan}, "`slack` is nan"),
        ({"threads": 0}, "`threads` is 0"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        opposite_arm_knn(**{"z": [[0.0], [1.0], [2.0]], "arm": [0, 1, 1], "k": 1, **change})


def test_bad_input_to_the_ragged_form_is_refused():
    with pytest.raises(InputError, match="same columns"):
        search(np.eye(2), np.eye(3), 1)
    with pytest.raises(InputError, match="`donors` holds NaN"):
        search([[0.0]], [[np.nan]], 1)
    with pytest.raises(InputError, match="`tolerance`"):
        search([[0.0]], [[1.0]], 1, tolerance=-1)


def test_an_answer_too_large_for_memory_is_refused():
    z = np.arange(2_000_000.0)[:, None]
    with pytest.raises(InputError, match="does not fit in memory"):
        opposite_arm_knn(z, z[:, 0] % 2, 1_000_000)
    with pytest.raises(InputError, match="does not fit in memory"):
        search(z, z, 1_000_000)


def python_command(script):
    preamble = "import os, numpy as np\nfrom cfmatch.kernels.search import search\n"
    return [sys.executable, "-c", preamble + textwrap.dedent(script)]


@posix_only
def test_ctrl_c_stops_a_long_search():
    # Uninterrupted, this search takes many minutes.
    command = python_command("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        z = np.random.default_rng(0).random((1_000_000, 30))
        try:
            print("started", flush=True)
            search(z, z[::-1] + 0.1, 5, threads=1)
        except KeyboardInterrupt:
            print("interrupted", len(search(z[:1], z[:9], 5).groups))
    """)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            time.sleep(1.5)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "interrupted 5\n"
        finally:
            child.kill()


@posix_only
def test_a_forked_child_can_search():
    command = python_command("""
        import signal
        z = np.random.default_rng(0).random((20_000, 2))
        search(z, z, 3)
        if os.fork() == 0:
            signal.alarm(30)
            search(z, z, 3)
            os._exit(0)
        assert os.wait()[1] == 0
    """)
    subprocess.run(command, check=True, timeout=60)
