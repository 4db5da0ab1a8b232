"""A design and its balance table, against MatchIt's matchit() and summary(), and as it grows.

Every design is 1:1 without replacement, on six continuous and four 0/1 covariates. Each timing is
made in a fresh process, after a small call that loads the libraries, and leaves out reading the
data. MatchIt runs once; cfmatch gives the median of --repeats.
"""

import argparse
import multiprocessing
import resource
import shutil
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from common import print_table
from grf import LOCAL_RSCRIPT

import cfmatch

COVARIATES = [f"x{j}" for j in range(10)]
WARM_UP = 500
MEMORY_ROWS, MEMORY_GB = 100_000, 4
PROGRAM = """
given <- commandArgs(TRUE); library(MatchIt); n <- as.integer(given[1])
rows <- as.data.frame(matrix(readBin(given[2], "double", 11 * n), n, byrow = TRUE))
run <- function(rows) summary(matchit(V1 ~ ., rows, {arguments}))
invisible(run(head(rows, {warm_up})))
cat(system.time(run(rows))[["elapsed"]])
"""


@dataclass(frozen=True)
class Population:
    intercept: float = -1.3  # about a quarter are treated
    slope: float = 0.2
    strata: int = 1

    def draw(self, n: int) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        columns = [rng.normal(size=n) for _ in range(6)]
        columns += [rng.binomial(1, 0.4, n) for _ in range(4)]
        arm = rng.logistic(size=n) < self.intercept + self.slope * (sum(columns) - 1.6)
        named = {"t": arm.astype(int), **dict(zip(COVARIATES, columns, strict=True))}
        return pd.DataFrame(named | {"site": rng.integers(0, self.strata, n)})


@dataclass(frozen=True)
class Race:
    rows: int
    target: int
    matchit: str
    options: dict[str, Any] = field(default_factory=dict)


USUAL = Population()
MAHALANOBIS = {"geometry": "mahalanobis"}
OPTIMAL = {"method": "optimal"}
RACES = {
    "propensity-100k": Race(100_000, 10, 'distance = "glm"'),
    "propensity-1m": Race(1_000_000, 10, 'distance = "glm"'),
    "mahalanobis-closest": Race(
        50_000, 50, 'distance = "mahalanobis", m.order = "closest"', MAHALANOBIS
    ),
    "mahalanobis-default": Race(50_000, 50, 'distance = "mahalanobis"', MAHALANOBIS),
    "optimal-propensity": Race(4_000, 10, 'method = "optimal"', OPTIMAL),
    "optimal-mahalanobis": Race(
        4_000, 10, 'method = "optimal", distance = "mahalanobis"', OPTIMAL | MAHALANOBIS
    ),
}
HARD = {
    "scarce-controls": Population(intercept=-0.05),  # nearly every control is needed
    "poor-overlap": Population(intercept=-2.0, slope=1.0),
    "many-strata": Population(strata=10_000),
}
GEOMETRIES = ("propensity", "mahalanobis")
SCALING_ROWS = {"nearest": 25_000, "optimal": 10_000}
CASES = [*RACES, "memory", *HARD]


def _measure(population: Population, n: int, options: dict[str, Any]) -> tuple[float, float]:
    warnings.simplefilter("ignore", cfmatch.CfmatchWarning)  # units go unmatched on purpose
    options = {"treatment": "t", "covariates": COVARIATES, "replace": False, "k": 1, **options}
    cfmatch.design(USUAL.draw(WARM_UP), **options).balance()
    table, exact = population.draw(n), ["site"] * (population.strata > 1)
    start = time.perf_counter()
    cfmatch.design(table, exact=exact, **options).balance()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def ours(population: Population, n: int, repeats: int, **options: Any) -> tuple[float, float]:
    """Median wall seconds, and the process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as one:
        runs = [one.submit(_measure, population, n, options).result() for _ in range(repeats)]
    seconds, peaks = zip(*runs, strict=True)
    return float(np.median(seconds)), max(peaks)


def matchit(n: int, arguments: str) -> float:
    with NamedTemporaryFile() as file:
        USUAL.draw(n)[["t", *COVARIATES]].to_numpy(dtype=float).tofile(file.name)
        program = PROGRAM.format(arguments=arguments, warm_up=WARM_UP)
        command = [shutil.which(LOCAL_RSCRIPT) or "Rscript", "-e", program, str(n), file.name]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def race_row(name: str, scale: float, repeats: int) -> list[object]:
    race = RACES[name]
    n = round(race.rows * scale)
    seconds, theirs = ours(USUAL, n, repeats, **race.options)[0], matchit(n, race.matchit)
    verdict = "met" if theirs >= race.target * seconds else "missed"
    return [name, f"{n:,}", theirs, seconds, f"{theirs / seconds:.1f}x", f"{race.target}x", verdict]


def memory_row(geometry: str, scale: float) -> list[object]:
    n = round(MEMORY_ROWS * scale)
    seconds, peak = ours(USUAL, n, 1, geometry=geometry, **OPTIMAL)
    return [geometry, f"{n:,}", seconds, peak, MEMORY_GB, "met" if peak <= MEMORY_GB else "missed"]


def scaling_row(name: str, method: str, geometry: str, scale: float) -> list[object]:
    n = round(SCALING_ROWS[method] * scale)
    small, large = (ours(HARD[name], m, 1, method=method, geometry=geometry)[0] for m in (n, 4 * n))
    return [name, method, geometry, f"{n:,}", small, large, f"{large / small:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="CASE")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    parser.add_argument("--repeats", type=int, default=3)
    parser.epilog = f"Cases: {', '.join(CASES)}."
    given = parser.parse_args()
    if races := [name for name in given.only if name in RACES]:
        header = ["Case", "Rows", "MatchIt (s)", "cfmatch (s)", "Faster", "Target", ""]
        rows = [race_row(name, given.scale, given.repeats) for name in races]
        print_table("Against MatchIt", header, rows)
    if "memory" in given.only:
        header = ["Geometry", "Rows", "Seconds", "Peak (GB)", "Limit (GB)", ""]
        print_table("Optimal pairs", header, [memory_row(g, given.scale) for g in GEOMETRIES])
    if hard := [name for name in given.only if name in HARD]:
        header = ["Case", "Method", "Geometry", "n", "At n (s)", "At 4n (s)", "Ratio"]
        rows = [
            scaling_row(name, method, geometry, given.scale)
            for name in hard
            for method in SCALING_ROWS
            for geometry in GEOMETRIES
        ]
        print_table("Growth: a ratio of 4 is linear, and 16 quadratic", header, rows)


if __name__ == "__main__":
    main()
