"""Pretraining: the default's time beside InfoNCE with its forest, and its peak memory.

    python benchmarks/trial_speed.py [--only time|memory] [--threads N]

The memory is the peak resident size of a fresh process, and includes the history's own table.
"""

import argparse
import os
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from common import print_table
from trials.estimators import PAPER_DIM, pretrain, roles

import cfmatch
from cfmatch.datasets import surrogate_trial

PUBLISHED = {"method": "infonce", "dim": PAPER_DIM, "index": "forest"}
CHUNK = 20_000


def compare_times(rows: int, columns: int, threads: int) -> None:
    warm_up = surrogate_trial(0, 2, 300, 1, d=20)  # pay for lazy imports first
    pretrain(warm_up, threads, **PUBLISHED, epochs=1)
    sample, times = surrogate_trial(0, 2, rows, 1, columns), {}
    for name, options in (("auto", {}), ("InfoNCE with its forest", PUBLISHED)):
        cpu, wall = time.process_time(), time.perf_counter()
        pretrain(sample, threads, **options)
        times[name] = np.array([time.process_time() - cpu, time.perf_counter() - wall])
    ours, theirs = times.values()
    times["InfoNCE / auto (goal: 3)"] = theirs / ours
    print_table(
        f"Pretraining on {rows:,} × {columns:,}, threads={threads}",
        ["", "CPU s", "Wall s"],
        [(name, *each) for name, each in times.items()],
    )


def _peak_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def measure_memory(rows: int, columns: int, threads: int) -> tuple[float, float, float, float]:
    """Fills the table in chunks, so that drawing it does not set the peak."""
    layout = surrogate_trial(0, 2, 1, 1, columns)
    names = layout.history().columns
    values = np.empty((rows, len(names)), order="F")
    for start in range(0, rows, CHUNK):
        chunk = surrogate_trial(start, 2, min(CHUNK, rows - start), 1, columns)
        values[start : start + CHUNK] = chunk.history()
    history = pd.DataFrame(values, columns=names, copy=False)
    before, wall = _peak_gb(), time.perf_counter()
    cfmatch.pretrain(history, **roles(layout), threads=threads)
    return values.nbytes / 1e9, before, _peak_gb(), time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=("time", "memory"))
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for both sides")
    shape = {"type": int, "nargs": 2, "metavar": ("ROWS", "COLUMNS")}
    parser.add_argument("--time-shape", default=(10_000, 1_000), **shape)
    parser.add_argument("--memory-shape", default=(1_000_000, 300), **shape)
    args = parser.parse_args()
    # Memory comes first, because a child process starts from its parent's peak.
    if args.only != "time":
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            row = pool.submit(measure_memory, *args.memory_shape, args.threads).result()
        print_table(
            "Pretraining on {:,} × {:,}, threads={}".format(*args.memory_shape, args.threads),
            ["Table, GB", "Peak before, GB", "Peak, GB (goal: 8)", "Wall s"],
            [row],
        )
    if args.only != "memory":
        compare_times(*args.time_shape, args.threads)


if __name__ == "__main__":
    main()
