"""Count how often cfmatch's statements hold, over repeated draws of the whole default call.

python benchmarks/coverage_study.py [--draws 200] [--only rare tied]
"""

import argparse
import warnings
from multiprocessing import Pool

import pandas as pd
from common import OUTPUT, print_table
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from trust.scoring import FIXED_K, PEERS, SHARES, ours, peers
from trust.settings import VARIATIONS, draw, truth

from cfmatch.datasets import SETTINGS

CELLS = [(setting, n) for setting in SETTINGS for n in (500, 2000)]
CELLS += [(setting, 500) for setting in VARIATIONS]
KEYS = ["setting", "n", "estimand"]
CURVES = {"rmse": "#0072B2", "one-sided trim": "#D55E00", "two-sided trim": "#777777"}


def run(setting: str, n: int, seed: int) -> list[dict[str, object]]:
    one, effects = draw(setting, seed, n), truth(setting)
    with threadpool_limits(1):
        rows = ours(one, effects)
        if setting in SETTINGS:
            with warnings.catch_warnings(action="ignore"):
                rows = {name: rows[name] | row for name, row in peers(one, effects, seed).items()}
    return [{"setting": setting, "n": n, "estimand": name} | row for name, row in rows.items()]


def show(title: str, table: pd.DataFrame) -> None:
    table = table.dropna(how="all").dropna(axis=1, how="all")
    cells = table.astype(object).where(table.notna(), "").reset_index()
    print_table(title, list(cells.columns), cells.itertuples(index=False))


def plot(means: pd.DataFrame) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, color in CURVES.items():
        errors = means[[f"{name} {share}" for share in SHARES]].dropna()
        curve = errors.div(errors.iloc[:, 0], axis=0).pow(0.5).mean()
        label = "abstaining by rmse" if name == "rmse" else f"{name} on the propensity"
        axes.plot(SHARES, curve, marker="o", markersize=4, color=color, label=label)
    axes.set(xlabel="Share of units answered", ylabel="Their error, relative to answering all")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(OUTPUT / "abstention.png", dpi=130)


def report(draws: pd.DataFrame) -> None:
    means = draws.set_index(KEYS).astype(float).groupby(KEYS, sort=False).mean()
    intervals = [f"{who} {what}" for who in ("cfmatch", *PEERS) for what in ("covers", "width")]
    show("95% intervals", means.reindex(columns=[*intervals, "refused"]))
    means["bound / bias"] = means["median bound"] / means["median bias"]
    units = ["answered", "bound holds", "bound / bias", "conformal covers", "conformal infinite"]
    show("Statements about units", means[units])
    errors = means.xs("ATE", level="estimand").filter(regex="^(k|rmse|.*trim) ") ** 0.5
    choices = {
        "auto k / best fixed k": errors["k auto"] / errors[[f"k {k}" for k in FIXED_K]].min(axis=1)
    }
    choices |= {name: errors[f"{name} 0.8"] / errors["k auto"] for name in CURVES}
    show("Relative error: by k, and after declining a fifth", pd.DataFrame(choices))
    if "heterogeneity rejects" in means:
        show("Under a constant effect", means[["heterogeneity rejects"]])
    plot(means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=[*SETTINGS, *VARIATIONS])
    args = parser.parse_args()
    cells = [cell for cell in CELLS if not args.only or cell[0] in args.only]
    with Pool() as pool:
        rows = pool.starmap(run, [(*cell, seed) for cell in cells for seed in range(args.draws)], 5)
    draws = pd.DataFrame([row for pair in rows for row in pair])
    OUTPUT.mkdir(exist_ok=True)
    draws.to_csv(OUTPUT / "coverage.csv", index=False)
    report(draws)


if __name__ == "__main__":
    main()
