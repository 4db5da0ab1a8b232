"""`match` on a Parquet cohort that is larger than the workers' combined memory limit."""

import argparse
import os
import tempfile
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import cfmatch

LOOPBACK = {
    "host": "127.0.0.1",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "threads_per_worker": 1,
}


def write(folder, rows, columns, partition_rows):
    """A confounded cohort whose effect is 2 + x0. Returns the covariates and the true ATT."""
    names, effects = [f"x{j}" for j in range(columns)], []
    for part in range(rows // partition_rows):
        rng = np.random.default_rng(part)
        x = rng.standard_normal((columns, partition_rows))
        t = rng.random(partition_rows) < 1 / (1 + np.exp(0.4 - 0.6 * x[0] - 0.5 * x[1]))
        y = x[0] + 2 * np.sin(x[1]) + 0.5 * x[2] ** 2 + t * (2 + x[0])
        table = pd.DataFrame(x.T, columns=names).assign(t=t, y=y + rng.standard_normal(len(y)))
        table.to_parquet(folder / f"{part:05}.parquet", compression=None, use_dictionary=False)
        effects.append(2 + x[0][t])
    return names, np.concatenate(effects).mean()


def cpu(processes):
    return np.array([sum(process.cpu_times()[:2]) for process in processes])


def steps(data, roles, found):
    result = cfmatch.match(data, **roles)
    found.append((result.estimate, result.std_error))
    yield "match"
    found.append(float(result.units.effect.mean().compute()))
    yield "units"
    found.append(float(result.balance().smd_matched.abs().max()))
    yield "balance"


def timed(client, data, roles):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    peaks, done, found = np.zeros(len(processes)), threading.Event(), []

    def watch():
        while not done.wait(0.05):
            np.maximum(peaks, [process.memory_info().rss for process in processes], out=peaks)

    threading.Thread(target=watch, daemon=True).start()
    start, used = time.perf_counter(), cpu(processes)
    for step in steps(data, roles, found):
        spent, wall = cpu(processes) - used, time.perf_counter() - start
        print(f"{step}: {wall:.1f} s; CPU {spent[0]:.1f} s client, {spent[1:].sum():.1f} s workers")
        start, used = time.perf_counter(), cpu(processes)
    done.set()
    print(f"peak memory: client {peaks[0] / 1e9:.2f} GB, a worker {peaks[1:].max() / 1e9:.2f} GB")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=800_000)
    parser.add_argument("--columns", type=int, default=250)
    parser.add_argument("--partition-rows", type=int, default=10_000)
    parser.add_argument("--memory", type=float, default=0.7, help="each of two workers' GB")
    parser.add_argument("--compare", action="store_true", help="also run in memory")
    parser.add_argument("--kill", action="store_true", help="run again, and kill a worker")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, memory_limit=int(given.memory * 1e9), **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):
        names, truth = write(Path(folder), given.rows, given.columns, given.partition_rows)
        size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e9
        print(f"{size:.2f} GB of Parquet; the workers have {2 * given.memory:.2f} GB in all")
        data = dd.read_parquet(folder)
        roles = {"treatment": "t", "outcome": "y", "covariates": names}
        found = timed(client, data, roles)
        estimate, error = found[0]
        print(
            f"estimate {estimate:.5f} ± {error:.5f}; truth {truth:.5f}; largest SMD {found[2]:.3f}"
        )
        if given.kill:
            again = []
            for step in steps(data, roles, again):
                if step == "match":  # the timer fires during the search
                    victim = psutil.Process(min(client.run(os.getpid).values()))
                    threading.Timer(1.0, victim.kill).start()
            print(f"worker killed: {not victim.is_running()}; same numbers: {again == found}")
        if given.compare:
            whole = cfmatch.match(pd.read_parquet(folder), **roles)
            apart = abs(estimate - whole.estimate) / whole.std_error
            print(f"in memory {whole.estimate:.5f} ± {whole.std_error:.5f}: {apart:.2f} SE apart")


if __name__ == "__main__":
    main()
