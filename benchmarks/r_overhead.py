"""The default call and `units`, from R and from Python, each in a process that has started.

    python benchmarks/r_overhead.py [--rows 1000000]

R's time includes the summary and the saved bytes, which its results hold from the start.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np
import pandas as pd
from common import print_table
from grf import LOCAL_RSCRIPT

import cfmatch
from cfmatch import datasets

PACKAGE = Path(__file__).parents[1] / "r-wrapper"
WARM_UP_ROWS = 2000
PROGRAM = """
given <- commandArgs(TRUE); pkgload::load_all(given[1], helpers = FALSE, quiet = TRUE)
rows <- readBin(given[2], "double", file.size(given[2]) / 8)
rows <- as.data.frame(matrix(rows, as.integer(given[3]), byrow = TRUE))
invisible(cfmatch(V1 ~ ., head(rows, as.integer(given[4])), "V2", repeats = 1)$units)
clock <- system.time((fit <- cfmatch(V1 ~ ., rows, "V2"))$units)
cat(sum(clock[1:2]), clock[[3]], sprintf("%.17g", fit$estimate))
"""


def in_python(values: np.ndarray, **options: int) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and the estimate."""
    names = [f"V{at + 1}" for at in range(values.shape[1])]
    table = pd.DataFrame(np.asfortranarray(values), columns=names)
    cpu, wall = time.process_time(), time.perf_counter()
    fit = cfmatch.match(table, treatment="V1", outcome="V2", covariates=names[2:], **options)
    _ = fit.units
    return time.process_time() - cpu, time.perf_counter() - wall, fit.estimate


def in_r(values: np.ndarray) -> list[float]:
    rscript = shutil.which(LOCAL_RSCRIPT) or "Rscript"
    with NamedTemporaryFile() as file:
        values.tofile(file.name)
        given = map(str, (PACKAGE, file.name, len(values), WARM_UP_ROWS))
        settings = os.environ | {"RETICULATE_PYTHON": sys.executable}
        printed = subprocess.check_output([rscript, "-e", PROGRAM, *given], env=settings, text=True)
    return [*map(float, printed.split())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    sample = datasets.nuisance(0, n=rows, nuisance_dims=17)
    values = np.column_stack([sample.arm, sample.y, sample.x])
    in_python(values[:WARM_UP_ROWS], repeats=1)
    ours, theirs = in_python(values), in_r(values)
    assert ours[2] == theirs[2], "The estimates differ."
    print_table(
        f"{rows:,} rows × {sample.x.shape[1]}",
        ["Seconds", "Python", "R", "R / Python"],
        [(name, a, b, b / a) for name, a, b in zip(("CPU", "Wall"), ours, theirs, strict=False)],
    )


if __name__ == "__main__":
    main()
