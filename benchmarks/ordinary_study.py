"""Judge the default call on ordinary tables, beside DoubleML and a plain regression.

python benchmarks/ordinary_study.py --real FOLDER [--draws 100] [--first 0] [--only rough wide]

FOLDER holds 401k.csv and rhc.csv. Draws are kept in benchmarks/output, so that a run can be taken
up again; delete ordinary_cfmatch.csv there after a change to cfmatch.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import OUTPUT, print_table
from ordinary import held_out, peers, processes, real
from threadpoolctl import threadpool_limits

import cfmatch
from cfmatch.cohort.estimand import estimand_named

Process = Callable[[int], processes.Case]

SIMULATED = ("wide", "diagnoses", "sites", "clustered_sites", "thin_overlap", "rough")
LINEAR = (*SIMULATED[:4], *(each.__name__ for each in held_out.LINEAR))
ESTIMANDS = ("ATT", "ATE")
PEER_DRAWS = 20
KEYS = ["table", "estimand"]


def truth(case: processes.Case, estimand: str) -> float:
    table, roles, effects = case
    weights = table[roles["sampling_weights"]] if "sampling_weights" in roles else 1.0
    return float(
        np.average(effects, weights=weights * ((table.treated == 1) | (estimand == "ATE")))
    )


def ours(process: Process, seed: int) -> list[dict[str, Any]]:
    """Return a row for each estimand. The models do not depend on it, and are fitted once."""
    case, rows = process(seed), []
    with warnings.catch_warnings(action="ignore"):
        analysis = cfmatch.match(case[0], **case[1], estimand="ATO", threads=1)._analysis
        for estimand in ESTIMANDS:
            settings = replace(analysis.settings, estimand=estimand_named(estimand))
            try:
                fit = cfmatch.Result._of(replace(analysis, settings=settings), case[0])
            except cfmatch.OverlapError:
                rows.append({"estimand": estimand, "refused": 1.0})
                continue
            wanted, (low, high) = truth(case, estimand), fit.conf_int
            row = {"error": fit.estimate - wanted, "std_error": fit.std_error, "refused": 0.0}
            row |= {"covers": float(low <= wanted <= high), "warned": float(bool(fit._cautions))}
            rows.append({"estimand": estimand} | row)
    return rows


def theirs(process: Process, seed: int) -> list[dict[str, Any]]:
    case = process(seed)
    found = peers.estimates(case[0], case[1], seed)
    return [
        {"estimand": estimand}
        | {peer: value - truth(case, e) for (peer, e), value in found.items() if e == estimand}
        for estimand in ESTIMANDS
    ]


def _run(work: Any, process: Process, seed: int) -> pd.DataFrame:
    with threadpool_limits(1):
        return pd.DataFrame(work(process, seed)).assign(seed=seed)


def collect(work: Any, name: str, tables: dict[str, Process], seeds: range, jobs: int) -> Any:
    path = OUTPUT / f"ordinary_{name}.csv"
    kept = pd.read_csv(path) if path.exists() else pd.DataFrame({"table": [], "seed": []})
    with Pool(jobs) as pool:
        for table, process in tables.items():
            missing = sorted(set(seeds) - set(kept.seed[kept.table == table]))
            parts = pool.map(partial(_run, work, process), missing, 1)
            kept = pd.concat([kept, *(part.assign(table=table) for part in parts)])
            kept.to_csv(path, index=False)
    return kept[kept.table.isin(tables) & kept.seed.isin(seeds)]


def root_mean_square(errors: pd.Series) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def report(draws: pd.DataFrame, rivals: pd.DataFrame | None) -> None:
    cells = draws.groupby(KEYS, sort=False)
    error = cells.std_error.mean()
    table = pd.DataFrame(
        {
            "covers": cells.covers.mean(),
            "bias / SE": cells.error.mean() / error,
            "SE / SD": error / cells.error.std(),
            "warned": cells.warned.mean(),
            "refused": cells.refused.mean(),
        }
    )
    if rivals is not None:
        names = list(rivals.columns.difference([*KEYS, "seed"]))
        shared = draws.merge(rivals).dropna().groupby(KEYS, sort=False)
        rmse = shared[["error", *names]].agg(root_mean_square)
        table["RMSE / DoubleML's"] = rmse.error / rmse.filter(like="DoubleML").min(axis=1)
        table["RMSE / regression's"] = rmse.error / rmse[peers.REGRESSION]
    shown = table.reset_index()
    print_table("Ordinary tables", list(shown.columns), shown.itertuples(index=False))
    print(f"Mean coverage: {table.covers.mean():.3f}")
    if rivals is not None:
        means = np.exp(np.log(table.filter(like="RMSE")).mean())
        print("Geometric means:", ", ".join(f"{name} {v:.2f}" for name, v in means.items()))
        linear = table.loc[table.index.isin(LINEAR, level="table"), "RMSE / regression's"]
        print(f"Where the truth is linear, at most {linear.max():.2f} of the regression's RMSE.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, help="without it, the planted effects are left out")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--peer-draws", type=int, default=PEER_DRAWS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    tables = {name: getattr(processes, name) for name in SIMULATED}
    tables |= real.planted_processes(args.real) if args.real else {}
    tables |= {each.__name__: each for each in held_out.PROCESSES}
    tables = {name: each for name, each in tables.items() if not args.only or name in args.only}
    OUTPUT.mkdir(exist_ok=True)
    rivals = None
    if args.peer_draws:
        seeds = range(args.first, args.first + args.peer_draws)
        rivals = collect(theirs, "peers", tables, seeds, args.jobs)
    if args.draws:
        seeds = range(args.first, args.first + args.draws)
        report(collect(ours, "cfmatch", tables, seeds, args.jobs), rivals)


if __name__ == "__main__":
    main()
