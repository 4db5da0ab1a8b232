"""Time the search beside its peers: one core, both directions, tree building included.

    python benchmarks/search.py [--quick]

Times are process CPU seconds, the best of three; a peer slower than 1.5 s runs once.
One thread is compared with two by the wall clock, the best of nine.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import faiss
import numpy as np
import pynanoflann
from pykdtree.kdtree import KDTree as PyKDTree
from scipy.spatial import KDTree
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from cfmatch._types import Bools, Floats
from cfmatch.kernels.search import opposite_arm_knn, search

DISTRIBUTIONS = ("gaussian", "clustered", "heavy-tailed", "poor-overlap")
TREATED_SHARE = 0.3
SCREENING_QUERIES = 300
CELL_TITLES = ("Shape", "k", "Metric", "Points")

Query = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Cell:
    rows: int
    columns: int
    k: int
    metric: str
    distribution: str

    @property
    def target(self) -> int:
        return 5 if self.columns <= 3 and self.k <= 10 else 2

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.columns} | {self.k} | {self.metric} | {self.distribution}"


def draw(cell: Cell) -> tuple[Floats, Bools]:
    rng = np.random.default_rng(0)
    arm = rng.random(cell.rows) < TREATED_SHARE
    z = rng.standard_normal((cell.rows, cell.columns))
    if cell.distribution == "clustered":
        z = 0.1 * z + 3 * rng.standard_normal((50, cell.columns))[rng.integers(50, size=cell.rows)]
    elif cell.distribution == "heavy-tailed":
        z = rng.standard_t(2, z.shape)
    elif cell.distribution == "poor-overlap":
        z[arm] += 3 / np.sqrt(cell.columns)  # the arms' means are three deviations apart
    return z, arm


def with_scipy(donors: Floats, k: int, metric: str) -> Query:
    tree = KDTree(donors, balanced_tree=False)
    return lambda queries: tree.query(queries, k, p=1 if metric == "l1" else 2)[0]


def with_nanoflann(donors: Floats, k: int, metric: str) -> Query:
    tree = pynanoflann.KDTree(n_neighbors=k, metric=metric)
    tree.fit(donors)
    return lambda queries: tree.kneighbors(queries)[0]


def with_pykdtree(donors: Floats, k: int, metric: str) -> Query:
    tree = PyKDTree(donors)
    return lambda queries: tree.query(queries, k)[0]


def with_faiss(donors: Floats, k: int, metric: str) -> Query:
    index = faiss.IndexFlat(donors.shape[1], faiss.METRIC_L1 if metric == "l1" else faiss.METRIC_L2)
    index.add(donors.astype(np.float32))
    power = 1 if metric == "l1" else 0.5
    return lambda queries: index.search(queries.astype(np.float32), k)[0] ** power


def with_sklearn(donors: Floats, k: int, metric: str) -> Query:
    algorithm = "kd_tree" if donors.shape[1] <= 3 else "brute"
    model = NearestNeighbors(n_neighbors=k, p=1 if metric == "l1" else 2, algorithm=algorithm)
    model.fit(donors)
    return lambda queries: model.kneighbors(queries)[0]


PEERS = {
    "SciPy": with_scipy,
    "pynanoflann": with_nanoflann,
    "pykdtree": with_pykdtree,
    "faiss": with_faiss,
    "scikit-learn": with_sklearn,
}


def eligible_peers(cell: Cell) -> list[str]:
    skipped = set()
    if cell.metric == "l1" and cell.columns > 1:
        skipped.add("pykdtree")  # it has only L2
    if cell.columns <= 3:
        skipped.add("faiss")  # its exact index scans all pairs
    return [name for name in PEERS if name not in skipped]


def run_peer(name: str, cell: Cell, z: Floats, arm: Bools, step: int = 1) -> tuple[float, Floats]:
    """Give the time and the distances. With a step, query a sample and scale its time up."""
    seconds, distances = 0.0, []
    for side in (False, True):
        queries, donors = np.ascontiguousarray(z[arm == side][::step]), z[arm != side]
        started = time.process_time()
        query = PEERS[name](donors, cell.k, cell.metric)
        built = time.process_time()
        distances.append(query(queries).reshape(-1, cell.k))
        seconds += built - started + step * (time.process_time() - built)
    return seconds, np.concatenate(distances)


def contenders(cell: Cell, z: Floats, arm: Bools) -> list[str]:
    """Leave out the peers that a trial run shows to be far behind."""
    if cell.columns <= 3:
        trial = partial(run_peer, cell=cell, z=z[::20], arm=arm[::20])
    else:
        trial = partial(run_peer, cell=cell, z=z, arm=arm, step=cell.rows // SCREENING_QUERIES)
    estimates = {name: trial(name)[0] for name in eligible_peers(cell)}
    return [name for name in estimates if estimates[name] <= 1.5 * min(estimates.values())]


def best_time(call: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    times = []
    for _ in range(3):
        started = clock()
        call()
        times.append(clock() - started)
    return min(times)


def compare(cell: Cell) -> None:
    z, arm = draw(cell)
    call = partial(opposite_arm_knn, z, arm, cell.k, cell.metric, threads=1)
    ours, expected = best_time(call), call()[1][np.argsort(arm, kind="stable")]
    times = {}
    for name in contenders(cell, z, arm):
        times[name], distances = run_peer(name, cell, z, arm)
        if times[name] < 1.5:
            times[name] = min(times[name], *(run_peer(name, cell, z, arm)[0] for _ in range(2)))
        if name != "faiss":  # float32
            assert np.allclose(distances, expected, rtol=1e-6, atol=1e-6), name
    ranking = sorted(times, key=times.__getitem__)
    peers = ", ".join(f"{name} {times[name]:.2f}" for name in ranking)
    ratio = times[ranking[0]] / ours
    verdict = "" if ratio >= cell.target else " missed"
    print(f"| {cell} | {ours:.3f} | {peers} | {ratio:.1f} | {cell.target}{verdict} |", flush=True)


def grid() -> list[Cell]:
    """Rotate the distributions and metrics, so that each shape meets all of them."""
    cells = []
    for columns in (1, 2, 3):
        for place, k in enumerate((1, 5, 10, 30)):
            for turn, metric in enumerate(("l1", "l2")):
                distribution = DISTRIBUTIONS[(columns + place + 2 * turn) % 4]
                cells.append(Cell(1_000_000, columns, k, metric, distribution))
    for rows, columns in ((100_000, 8), (40_000, 32)):
        for place, distribution in enumerate(DISTRIBUTIONS):
            for turn, metric in enumerate(("l1", "l2")):
                cells.append(Cell(rows, columns, (5, 30)[(place + turn) % 2], metric, distribution))
    # The cells in which the peers do best.
    cells += [Cell(1_000_000, columns, 1, "l2", "poor-overlap") for columns in (2, 3)]
    shapes = ((1_000_000, 3, 1), (100_000, 8, 5), (40_000, 32, 5))
    cells += [Cell(*shape, "l2", "gaussian") for shape in shapes]
    return sorted(cells, key=lambda cell: (cell.columns, cell.k, cell.metric))


def compare_forms(cell: Cell) -> None:
    """Time two threads against one, and the ragged form against the dense."""
    z, arm = draw(cell)
    dense = partial(opposite_arm_knn, z, arm, cell.k, cell.metric)
    ragged = partial(search, k=cell.k, metric=cell.metric, threads=1)
    treated, control = z[arm], z[~arm]
    # Any other process spoils a timing on two cores, so these take turns, several times.
    turns = [
        [best_time(partial(dense, threads=n), time.perf_counter) for n in (1, 2)] for _ in range(3)
    ]
    one, two = np.min(turns, axis=0)
    both_ways = best_time(lambda: (ragged(treated, control), ragged(control, treated)))
    print(f"| {cell} | {one:.3f} | {two:.3f} | {one / two:.2f} | {both_ways:.3f} |", flush=True)


def compare_lopsided(queries: int, donors: int, columns: int) -> None:
    z = np.random.default_rng(0).standard_normal((queries + donors, columns))
    ours = best_time(lambda: search(z[:queries], z[queries:], 30, threads=1))
    peer = best_time(lambda: with_nanoflann(z[queries:], 30, "l1")(z[:queries]))
    print(f"| {queries:,} | {donors:,} | {columns} | {ours:.3f} | {peer:.3f} |", flush=True)


def resident_megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def measure_memory(cell: Cell) -> None:
    z, arm = draw(cell)
    before = resident_megabytes("VmRSS")
    answer = sum(table.nbytes for table in opposite_arm_knn(z, arm, cell.k, cell.metric)) / 1e6
    print(f"| {cell} | {answer:.0f} | {resident_megabytes('VmHWM') - before:.0f} |", flush=True)


def print_header(*titles: str) -> None:
    print("\n| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a sixth of the grid")
    quick = parser.parse_args().quick
    print_header(*CELL_TITLES, "cfmatch, s", "Fastest peers, s", "Speed-up", "Target")
    with threadpool_limits(1):
        for cell in grid()[:: 6 if quick else 1]:
            compare(cell)
    print_header(
        *CELL_TITLES, "1 thread, s", "2 threads, s", "Gain", "`search` both ways, 1 thread, s"
    )
    shapes = [(1_000_000, 2, 5), (100_000, 8, 30), (1_000_000, 3, 30), (40_000, 32, 5)]
    for shape in shapes[: 2 if quick else None]:
        compare_forms(Cell(*shape, "l1", "gaussian"))
    if quick:
        return
    print_header("Queries", "Donors", "Columns", "`search`, s", "pynanoflann, s")
    for columns in (3, 10):
        compare_lopsided(200, 200_000, columns)
        compare_lopsided(200_000, 200, columns)
    if sys.platform == "linux":
        print_header(*CELL_TITLES, "Answer, MB", "Peak, MB")
        for rows, k in ((1_000_000, 5), (1_000_000, 30), (4_000_000, 5), (4_000_000, 30)):
            # A fresh process has no earlier peak, and no freed memory to reuse.
            cell = Cell(rows, 3, k, "l1", "gaussian")
            child = get_context("spawn").Process(target=measure_memory, args=(cell,))
            child.start()
            child.join()


if __name__ == "__main__":
    main()
