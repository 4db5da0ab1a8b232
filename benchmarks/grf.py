"""grf's causal forest, run by Rscript."""

import shutil
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from cfmatch._types import Floats, Ints

LOCAL_RSCRIPT = Path(__file__).parents[1] / ".renv/bin/Rscript"
PROGRAM = """
given <- commandArgs(TRUE); library(grf)
rows <- as.matrix(read.csv(given[1], header = FALSE))
clock <- system.time(cate <- predict(causal_forest(rows[, -(1:2)], rows[, 2], rows[, 1],
  num.trees = as.integer(given[2]), num.threads = as.integer(given[3]), seed = 1))$predictions)
cat(clock[["elapsed"]], cate)
"""
DEFAULT_TREES = 2000


def causal_forest(
    x: Floats, arm: Ints, y: Floats, trees: int = DEFAULT_TREES, threads: int = 1
) -> tuple[Floats, float]:
    """Out-of-bag effects, and the wall seconds that they took, not counting R's start."""
    rscript = shutil.which(LOCAL_RSCRIPT) or shutil.which("Rscript")
    if rscript is None:
        raise SystemExit("Rscript is missing. Install R and grf, in .renv/ or on the PATH.")
    with NamedTemporaryFile(suffix=".csv") as file:
        np.savetxt(file.name, np.column_stack([arm, y, x]), delimiter=",")
        command = [rscript, "-e", PROGRAM, file.name, str(trees), str(threads)]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, *cate = map(float, printed.split())
    return np.array(cate), seconds
