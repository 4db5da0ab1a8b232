"""Tables 1 to 4 and the sweeps: ours filled and solid, the paper's hollow and dotted."""

from itertools import product
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from trials.published import TARGETS, Table, sweep_frame

# Okabe and Ito's colour-blind-safe palette; the markers differ too. The three
# unsupervised methods behave alike, so PCA stands for them.
STYLES = {
    "InfoNCE": ("#0072B2", "o"),
    "MINE": ("#CC79A7", "D"),
    "Prediction": ("#D55E00", "s"),
    "PLS": ("#009E73", "^"),
    "PCA": ("#777777", "v"),
}
SCORES = {"pehe": "Normalised PEHE", "policy": "Policy value"}
SYMBOLS = {"alpha": "α", "delta": "δ", "m": "m"}


def _curves(axes: Axes, ours: pd.DataFrame, theirs: pd.DataFrame, log: bool) -> None:
    for name, (color, marker) in STYLES.items():
        style = {"color": color, "marker": marker, "markersize": 4}
        if name in ours.index:
            axes.plot(ours.loc[name].dropna(), label=name, lw=1.4, **style)
        if name in theirs.index:
            axes.plot(theirs.loc[name].dropna(), ":", markerfacecolor="white", lw=1, **style)
    if log:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(list(ours.columns), [f"{step:g}" for step in ours.columns])
    axes.spines[["top", "right"]].set_visible(False)


def draw(tables: dict[Table, pd.DataFrame], sweeps: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure(figsize=(13, 11), layout="constrained")
    figure.suptitle("Ours (filled, solid) beside the paper's (hollow, dotted)")
    top, bottom = figure.subfigures(2)
    panels = top.subplots(2, 4, sharey="row").T.flat
    ordered = sorted(product(tables, TARGETS), key=lambda pair: (pair[0].learner == "dml", pair[1]))
    for axes, (table, target) in zip(panels, ordered, strict=True):
        _curves(axes, tables[table][target], table.frame[target], log=True)
        number, learner = table.title.split(":")[0], table.title.split(", ")[-1]
        axes.set_title(f"{number}: {learner} on the {target}", loc="left", fontsize=10)
        axes.set(xlabel="n", ylabel=SCORES[table.score])
    panels = bottom.subplots(2, 3, sharey="row").flat
    for axes, (score, sweep) in zip(panels, product(SCORES, sweeps), strict=True):
        _curves(
            axes, sweeps[sweep][score]["index"], sweep_frame(sweep, score)["index"], sweep == "m"
        )
        axes.set_title(f"The {SYMBOLS[sweep]} sweep: DML on the index", loc="left", fontsize=10)
        axes.set(xlabel=SYMBOLS[sweep], ylabel=SCORES[score])
    handles, labels = top.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(STYLES), frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)
