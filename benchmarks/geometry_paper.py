"""Rebuild Tables 2 to 7 of the geometries paper, its negative control and its effect-weight sweep.

    python benchmarks/geometry_paper.py --ihdp DIR [--seeds 3]

Each cell is our mean over draws, with the paper's figure in brackets. The paper describes its
simulations in words only, so compare the order of the rows more than their digits. PEHE is the
paper's: a unit's own outcome against its neighbours', except where a row is a learner or `cate`.
"""

import warnings

import cohorts
import pandas as pd
from common import OUTPUT, mean_table, print_table
from paper import experiments, plot
from paper.published import LABELS, TABLES, Table
from threadpoolctl import threadpool_limits

PLOT = OUTPUT / "geometry_paper.png"


def _cell(ours: float, theirs: float) -> str:
    mine = "" if pd.isna(ours) else f"{ours:.3f}"
    return mine if pd.isna(theirs) else f"{mine} ({theirs:.3f})"


def _arrange(table: Table, draws: list[pd.DataFrame]) -> pd.DataFrame:
    """The mean over draws, with the paper's columns, and the paper's rows first."""
    ours = mean_table(draws)
    return ours.loc[list(dict.fromkeys([*table.figures, *ours.index])), list(table.columns)]


def report(table: Table, ours: pd.DataFrame) -> None:
    theirs = table.frame.reindex(ours.index)
    rows = [
        [LABELS.get(name, name), *map(_cell, ours.loc[name], theirs.loc[name])]
        for name in ours.index
    ]
    print_table(table.title, ["", *(LABELS.get(name, str(name)) for name in table.columns)], rows)
    if table.undefined:
        print(f"Left out, as the paper never defines them: {'; '.join(table.undefined)}.\n")
    if table.remark:
        print(f"{table.remark}\n")


def main() -> None:
    parser = cohorts.command_line(__doc__, only=False)
    parser.add_argument("--seeds", type=int, default=3, help="draws of each simulation")
    args = parser.parse_args()
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    # Read before the long part, so that a wrong folder fails at once.
    ihdp = [cohorts.ihdp(args.ihdp, each) for each in cohorts.INSTANCES] if args.ihdp else []
    print(f"Means of {args.seeds} draws, with the paper's figures in brackets.\n")
    if not ihdp:
        print("Table 6 is left out. Give the IHDP folder: --ihdp DIR\n")
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        draws = [run(seed) for run in experiments.SIMULATED for seed in range(args.seeds)]
        draws += map(experiments.ihdp, ihdp)
    found = {table: [draw[table] for draw in draws if table in draw] for table in TABLES}
    results = {table: _arrange(table, frames) for table, frames in found.items() if frames}
    for table, ours in results.items():
        report(table, ours)
    plot.draw(results, PLOT)
    print(f"The plot is benchmarks/output/{PLOT.name}.")


if __name__ == "__main__":
    main()
