"""The default call with `units`, beside its peers, from 300 rows to ten million.

    python benchmarks/throughput.py [--only doubleml forest memory cnr] [--rows N ...]

Every measurement runs in a fresh process. Times leave out imports and drawing the table.
Peak memory is the process's, with the table in it. Only Linux reports it here.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_table

import cfmatch
from cfmatch import datasets

COVARIATES = [f"x{column}" for column in range(20)]
CHUNK = 100_000


def draw(rows: int, seed: int) -> tuple[pd.DataFrame, float]:
    """The `nuisance` design and its true ATT. Drawn in chunks, it needs no second copy."""
    values, effects = np.empty((22, rows)), 0.0
    for start in range(0, rows, CHUNK):
        part = datasets.nuisance(1000 * seed + start // CHUNK, min(CHUNK, rows - start), 17)
        values[:, start : start + CHUNK] = np.column_stack([part.x, part.arm, part.y]).T
        effects += (part.mu1 - part.mu0) @ part.arm
    table = pd.DataFrame(values.T, columns=[*COVARIATES, "treated", "outcome"], copy=False)
    return table, effects / values[20].sum()


def ours(table: pd.DataFrame) -> tuple[float, float]:
    fit = cfmatch.match(table, treatment="treated", outcome="outcome", covariates=COVARIATES)
    _ = fit.units
    return fit.estimate, fit.std_error


def doubleml(table: pd.DataFrame) -> tuple[float, float]:
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    np.random.seed(0)  # noqa: NPY002 (it deals its folds from the global generator)
    data = DoubleMLData(table, "outcome", "treated", COVARIATES)
    models = LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1)
    fit = DoubleMLIRM(data, *models, n_folds=5, score="ATTE").fit()
    return fit.coef[0], fit.se[0]


def forest(table: pd.DataFrame) -> tuple[float, float]:
    from econml.dml import CausalForestDML

    x, arm = table[COVARIATES].to_numpy(), table["treated"].to_numpy()
    model = CausalForestDML(discrete_treatment=True, random_state=0)
    return model.fit(table["outcome"].to_numpy(), arm, X=x).effect(x)[arm == 1].mean(), np.nan


def measure(method: Callable, rows: int, seed: int) -> list[float]:
    """Wall seconds, CPU seconds, peak GB, the estimate's error and its standard error."""
    warnings.simplefilter("ignore")
    method(draw(100, seed)[0])  # pay for lazy imports first
    table, truth = draw(rows, seed)
    wall, cpu = time.perf_counter(), time.process_time()
    estimate, std_error = method(table)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return [wall, cpu, peak, estimate - truth, std_error]


def regrets(rows: int, seed: int) -> dict[str, float]:
    """pymalts2 is left out: it learns from 300 rows, however many there are."""
    import quality

    sample = datasets.nuisance(seed, rows, 17)
    study = quality.Study(sample)
    names = [name for name in quality.MEASURES["CNR"] if name not in quality.FIRST_DRAW_ONLY]
    peers = {name: quality.score_peer(name, study, sample) for name in names}
    return {"cfmatch": quality.score_default(sample)["CNR"]} | peers


def fresh(work: Callable, *arguments: object):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def race(peer: Callable | None, sizes: list[int], seed: int) -> None:
    lines = []
    for rows in sizes:
        for method in filter(None, (ours, peer)):
            *costs, error, std_error = fresh(measure, method, rows, seed)
            name = "cfmatch" if method is ours else method.__name__
            lines.append([f"{rows:,}", name, *costs, f"{error:+.4f}", f"{std_error:.4f}"])
    header = ["Rows", "Method", "Wall s", "CPU s", "Peak GB", "Error", "Standard error"]
    print_table(f"Beside {peer.__name__}" if peer else "Growth", header, lines)


def main() -> None:
    races = {
        "doubleml": (doubleml, [100_000, 1_000_000]),
        "forest": (forest, [300, 2000]),
        "memory": (None, [1_000_000, 10_000_000]),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=[*races, "cnr"], default=[*races, "cnr"])
    parser.add_argument("--rows", nargs="+", type=int, help="in place of each part's own sizes")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name, (peer, sizes) in races.items():
        if name in args.only:
            race(peer, args.rows or sizes, args.seed)
    for rows in (args.rows or [100_000]) * ("cnr" in args.only):
        scores = fresh(regrets, rows, args.seed)
        lines = [(name, score, scores["cfmatch"] / score) for name, score in scores.items()]
        print_table(f"CNR at {rows:,} rows", ["Method", "CNR", "cfmatch over it"], lines)


if __name__ == "__main__":
    main()
