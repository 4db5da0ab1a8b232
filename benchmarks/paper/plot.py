"""A panel per table: ours filled and solid, the paper's hollow and dotted."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paper import published
from paper.experiments import DEFAULT
from paper.published import LABELS, Table

# Okabe and Ito's colour-blind-safe palette; the markers differ too.
STYLES = (("#0072B2", "o"), ("#009E73", "s"), ("#CC79A7", "^"), ("#555555", "v"))
DEFAULT_STYLE = ("#D55E00", "D")
CURVES = {  # the axes' labels, and the columns to show
    published.TABLE_2: ("Nuisance columns", "PEHE", slice(None)),
    published.TABLE_5: ("k", "Realised CNR", slice(None)),
    published.HIDDEN: ("Hidden confounder", "ATE error", slice(1, None, 2)),
    published.SWEEP: ("Weight of the effect coordinate", "Error", slice(None)),
}
DOTS = {
    published.TABLE_3: "neighbor_error",
    published.TABLE_4: "cnr_realized",
    published.TABLE_6: "PEHE",
    published.TABLE_7: "cnr",
}


def _curves(axes: Axes, table: Table, ours: pd.DataFrame) -> None:
    xlabel, ylabel, shown = CURVES[table]
    steps = [str(column).removeprefix(f"{ylabel}, ") for column in table.columns[shown]]
    styles = iter(STYLES)
    for name, row in ours.iloc[:, shown].iterrows():
        color, marker = DEFAULT_STYLE if name == DEFAULT else next(styles)
        style = {"color": color, "marker": marker, "markersize": 4}
        axes.plot(steps, row, label=LABELS.get(name, name), **style)
        if name in table.figures:
            axes.plot(
                steps, table.figures[name][shown], ":", markerfacecolor="white", lw=1, **style
            )
    # The extra height keeps the legend off the lines.
    axes.set(xlabel=xlabel, ylabel=ylabel, ylim=(0, 1.3 * axes.get_ylim()[1]))
    axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper left")


def _dots(axes: Axes, table: Table, ours: pd.DataFrame) -> None:
    column = DOTS[table]
    values = ours[column].dropna()[::-1]
    colors = [(DEFAULT_STYLE if DEFAULT in name else STYLES[0])[0] for name in values.index]
    axes.scatter(values, values.index, color=colors, zorder=3, clip_on=False)
    theirs = table.frame[column].reindex(values.index)
    axes.scatter(theirs, values.index, 70, facecolors="none", edgecolors="0.3", clip_on=False)
    axes.margins(y=0.1)
    axes.set(xlabel=LABELS.get(column, column), xlim=(0, 1.1 * max(values.max(), theirs.max())))
    axes.grid(axis="y", color="0.92")


def draw(results: dict[Table, pd.DataFrame], path: Path) -> None:
    figure = Figure(figsize=(12, 13), layout="constrained")
    figure.suptitle("Ours (filled, solid) beside the paper's (hollow, dotted). Lower is better.")
    for position, (table, ours) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(4, 2, position)
        (_curves if table in CURVES else _dots)(axes, table, ours)
        axes.set_title(table.title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
