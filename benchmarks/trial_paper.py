"""Rebuild Tables 1 to 4 of the small-trials paper, and its α, δ and m sweeps.

    python benchmarks/trial_paper.py [--draws 3] [--raw-draws 1] [--raw-forests]

Each cell is our mean over trials on one history, with the paper's figure in brackets. Scores are
kept in benchmarks/output/trial_cache, so a stopped run resumes: delete that folder to start afresh.
"""

import argparse
from itertools import product

import pandas as pd
from common import OUTPUT, print_table
from trials import plot, published_pipeline
from trials.plot import SCORES, SYMBOLS
from trials.published import SWEEPS, TABLES, TARGETS, sweep_frame
from trials.published_pipeline import PIPELINES, RAW_FORESTS, SWEEP_SIZE
from trials.scoring import one_quiet_thread

PLOT = OUTPUT / "trial_paper.png"


def _cell(ours: float, theirs: float) -> str:
    mine = "" if pd.isna(ours) else f"{ours:.2f}"
    return mine if pd.isna(theirs) else f"{mine} ({theirs:.2f})".strip()


def _means(scores: pd.DataFrame, score: str | list[str], step: str) -> pd.DataFrame:
    return scores.pivot_table(score, "method", ["target", step], sort=False).sort_index(axis=1)


def report(title: str, symbol: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> None:
    theirs = theirs.reindex_like(ours)
    rows = [
        [name, target, *map(_cell, row, theirs[target].loc[name])]
        for target in TARGETS
        for name, row in ours[target].dropna(how="all").iterrows()
    ]
    steps = [f"{symbol} = {step:g}" for step in ours[TARGETS[0]].columns]
    print_table(title, ["Method", "Target", *steps], rows)


def report_indexes(draws: int) -> None:
    rows = []
    for seed, index in product((42, 1, 2), ("forest", "linear")):
        scores = published_pipeline.index_errors(seed, index, draws)
        rows.append([seed, index, *scores[["control", "treated", "pehe"]].mean()])
    print_table(
        f"The forest index beside the linear one: PLS, DML, n = {SWEEP_SIZE}",
        ["Design seed", "Index", "RMSE, controls", "RMSE, treated", SCORES["pehe"]],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=3, help="trials in each cell")
    parser.add_argument("--raw-draws", type=int, default=1, help="the same for raw covariates")
    parser.add_argument("--raw-forests", action="store_true", help="add the slow raw index rows")
    args = parser.parse_args()
    if args.draws < 1 or args.raw_draws < 0:
        parser.error("--draws must be 1 or more, and --raw-draws 0 or more")
    table_scores, sweep_scores = [], []
    with one_quiet_thread():
        for name, pipeline in (PIPELINES | RAW_FORESTS if args.raw_forests else PIPELINES).items():
            if draws := args.raw_draws if pipeline.method == "raw" else args.draws:
                table_scores.append(published_pipeline.tables(name, pipeline, draws))
                sweep_scores += published_pipeline.sweeps(name, pipeline, draws)
    by_learner = pd.concat(table_scores).groupby("learner")
    by_sweep = pd.concat(sweep_scores).groupby("sweep")
    tables = {each: _means(by_learner.get_group(each.learner), each.score, "n") for each in TABLES}
    sweeps = {each: _means(by_sweep.get_group(each), list(SCORES), "level") for each in SWEEPS}

    print(
        f"Means of {args.draws} trials ({args.raw_draws} for raw covariates) on one history, "
        "with the paper's figures in brackets.\n"
    )
    for table, ours in tables.items():
        report(table.title, "n", ours, table.frame)
    for sweep, ours in sweeps.items():
        for score, label in SCORES.items():
            title = f"{label} by {SYMBOLS[sweep]}: DML, n = {SWEEP_SIZE}"
            report(title, SYMBOLS[sweep], ours[score], sweep_frame(sweep, score))
    with one_quiet_thread():
        report_indexes(args.draws)
    plot.draw(tables, sweeps, PLOT)
    print(f"The plot is benchmarks/output/{PLOT.name}.")


if __name__ == "__main__":
    main()
