"""The default call's CPU time on ACIC, and its wall time beside grf's default causal forest.

    python benchmarks/default_speed.py [--rows 10000] [--threads N] [--instances 5]

Our times include building `units`. grf's include its out-of-bag predictions, but not R's start.
"""

import argparse
import os
import time

import grf
from cohorts import INSTANCES, acic
from common import print_table, roles

import cfmatch
from cfmatch import datasets


def time_default(sample: datasets.Sample, threads: int) -> tuple[float, float]:
    """CPU seconds over all threads, and wall seconds."""
    table = sample.table()
    cpu, wall = time.process_time(), time.perf_counter()
    _ = cfmatch.match(table, **roles(sample), threads=threads).units
    return time.process_time() - cpu, time.perf_counter() - wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000, help="for the comparison with grf")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for both sides")
    parser.add_argument("--instances", type=int, default=len(INSTANCES), help="of ACIC")
    args = parser.parse_args()
    time_default(datasets.misspecified(0, n=200), args.threads)  # pay for lazy imports first

    rows = [(each, *time_default(acic(each), args.threads)) for each in INSTANCES[: args.instances]]
    print_table(f"ACIC, threads={args.threads}", ["Instance", "CPU s", "Wall s"], rows)

    sample = datasets.nuisance(0, n=args.rows, nuisance_dims=17)
    _, ours = time_default(sample, args.threads)
    _, theirs = grf.causal_forest(sample.x, sample.arm, sample.y, threads=args.threads)
    print_table(
        f"{args.rows:,} rows × {len(sample.covariates)}, threads={args.threads}",
        ["cfmatch, wall s", "grf, wall s", "grf / cfmatch"],
        [(ours, theirs, theirs / ours)],
    )


if __name__ == "__main__":
    main()
