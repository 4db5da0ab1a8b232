"""The one matplotlib renderer."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import Formatter, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from cfmatch.errors import InputError
from cfmatch.report.plots.chart import GREY, INK, MARKS, Axis, Chart, Layer
from cfmatch.report.plots.text import families, inches, wrapped

_MARKERS = {
    "circle": "o",
    "ring": "o",
    "square": "s",
    "diamond": "D",
    "triangle": "^",
    "cross": "x",
}
_POINT, _LINE, _TEXT = 5.5, 1.5, 9.0  # points


class Plot(Figure):
    """A figure that pyplot does not hold, and that a notebook shows all the same."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := BytesIO(), format="png")
        return picture.getvalue()


class _Numbers(Formatter):
    """Whole values on every tick: no offset, and no mathtext whatever the user's settings."""

    def __init__(self, percent: bool) -> None:
        self.percent = percent

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert self.axis is not None
        low, high = self.axis.get_view_interval()
        value = 0.0 if abs(x) < 1e-9 * abs(high - low) else x
        text = f"{100 * value:.6g}%" if self.percent else f"{value:,.10g}"
        return self.fix_minus(text)


def draw(chart: Chart, ax: Any = None) -> Figure:
    """Draw on `ax`, or on a new figure, and return the figure."""
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax is a {type(ax).__name__}. Use one matplotlib Axes, or None.")
    words = [chart.title, chart.subtitle, chart.x.label, chart.y.label]
    words += [*(chart.x.names or ()), *(chart.y.names or ()), *(e.label for e in chart.layers)]
    with style.context("default"):
        font = FontProperties(family=list(families(frozenset("".join(words)))), size=_TEXT)
        ink = INK if ax is None else ax.xaxis.label.get_color()  # the user's page may be dark
        if ax is None:
            layout = ConstrainedLayoutEngine(h_pad=0.08, w_pad=0.08)
            ax = Plot((chart.width, chart.height), layout=layout).add_subplot()
        for order, each in enumerate(chart.layers):
            _draw_layer(ax, each, 2 + order / 100)
        ax.autoscale_view()
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(color=GREY, labelcolor=ink)
        ax.set_axisbelow(True)
        ax.grid(True, color=GREY, alpha=0.18, linewidth=0.6)
        width, height = _room(ax, chart, font)
        _draw_axis(ax.xaxis, ax.set_xlim, chart.x, font, width, ink)
        _draw_axis(ax.yaxis, ax.set_ylim, chart.y, font, height, ink)
        _draw_titles(ax, chart, font, width, ink)
        _draw_legend(ax, chart, font, width, ink)
        # Set on each text, this outlasts the style, so a later save reads no TeX either.
        for text in ax.findobj(Text):
            text.set(usetex=False, parse_math=False)
    figure: Figure = ax.figure.figure
    return figure


def _look(layer: Layer) -> dict[str, Any]:
    look: dict[str, Any] = {"color": layer.color, "alpha": layer.alpha}
    if layer.mark in ("ribbon", "bars"):
        return look | {"linewidth": 0}
    if layer.mark == "points":
        return look | {"marker": _MARKERS[layer.marker]}
    return look | {"linewidth": _LINE * layer.size, "linestyle": "--" if layer.dashed else "-"}


def _draw_layer(ax: Axes, layer: Layer, order: float) -> None:
    columns = [layer.table[name].to_numpy() for name in MARKS[layer.mark]]
    look: dict[str, Any] = _look(layer) | {"zorder": order}
    if layer.mark == "points":
        sizes = _POINT * layer.size * np.asarray(layer.table.get("size", 1.0))
        look["linewidths"] = 1.1 * (layer.marker in ("ring", "cross"))
        if layer.marker == "ring":
            look |= {"edgecolors": look.pop("color"), "facecolors": "none"}
        ax.scatter(columns[0], columns[1], s=sizes**2, **look)
    elif layer.mark == "line":
        ax.plot(*columns, **look)
    elif layer.mark == "segments":
        ax.add_collection(LineCollection(list(np.column_stack(columns).reshape(-1, 2, 2)), **look))
    elif layer.mark == "ribbon":
        ax.fill_between(columns[0], columns[1], columns[2], **look)
    elif layer.mark == "bars":
        corners = np.column_stack(columns)[:, [0, 2, 1, 2, 1, 3, 0, 3]].reshape(-1, 4, 2)
        ax.add_collection(PolyCollection(list(corners), **look))
    else:
        for value in columns[0]:
            (ax.axvline if layer.mark == "vlines" else ax.axhline)(value, **look)


def _room(ax: Axes, chart: Chart, font: FontProperties) -> tuple[float, float]:
    """About how many inches the axes will have, once their labels have been given theirs."""
    share = np.array(ax.get_position().size)
    if (cell := ax.get_subplotspec()) is not None:
        rows, columns = cell.get_gridspec().get_geometry()
        whole = np.array([len(cell.colspan) / columns, len(cell.rowspan) / rows])
        share = np.minimum(whole, 1.35 * share)
    width, height = share * ax.figure.bbox.size / ax.figure.dpi
    names = max((inches(name, font) for name in chart.y.names or ()), default=0.55)
    return max(width - names - 0.45 - 0.3 * bool(chart.y.label), 1.5), max(height - 1.7, 1.5)


def _draw_axis(
    target: Any, set_limits: Any, axis: Axis, font: FontProperties, room: float, ink: Any
) -> None:
    if axis.ticks is None:
        target.set_major_locator(
            MaxNLocator(
                int(np.clip(room * (2.6 if target.axis_name == "y" else 1.3), 4, 8)),
                steps=[1, 2, 5, 10],
            )
        )
    else:
        target.set_ticks(axis.ticks, axis.names)
    if axis.names is None:
        target.set_major_formatter(_Numbers(axis.percent))
    if axis.limits is not None:
        set_limits(axis.limits)
    target.set_label_text(wrapped(axis.label, font, room), fontproperties=font, color=ink)
    for tick in target.get_major_ticks():
        tick.label1.set_fontproperties(font)


def _draw_titles(ax: Axes, chart: Chart, font: FontProperties, width: float, ink: Any) -> None:
    small, large = font.copy(), font.copy()
    small.set_size(_TEXT - 0.5)
    large.set_size(_TEXT + 3)
    subtitle = wrapped(chart.subtitle, small, width)
    place: Any = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "bottom"}
    look: Any = {"fontproperties": small, "color": ink, "alpha": 0.8, "linespacing": 1.25}
    ax.annotate(subtitle, (0, 1), (0, 6), **place, **look)
    pad = 14 + 1.25 * small.get_size_in_points() * len(subtitle.splitlines())
    title = wrapped(chart.title, large, width)
    ax.set_title(title, loc="left", y=1, pad=pad, fontproperties=large, color=ink)


def _key(layer: Layer) -> Patch | Line2D:
    look = _look(layer)
    if layer.mark in ("ribbon", "bars"):
        return Patch(**look)
    if layer.mark == "points":
        face = "none" if layer.marker == "ring" else layer.color
        look |= {"linestyle": "", "markersize": _POINT, "markerfacecolor": face, "alpha": 1}
    return Line2D([], [], solid_capstyle="butt", **look)


def _draw_legend(ax: Axes, chart: Chart, font: FontProperties, width: float, ink: Any) -> None:
    if not (shown := [each for each in chart.layers if each.label]):
        return
    labels = [wrapped(each.label, font, width - 0.5) for each in shown]
    widths = np.array([inches(each.label, font) + 0.5 for each in shown])
    fits = [
        count
        for count in range(1, len(shown) + 1)
        if sum(part.max() for part in np.array_split(widths, count)) <= width
    ]
    drop = (22 + 12 * len(ax.get_xlabel().splitlines())) / 72
    legend = ax.legend(
        list(map(_key, shown)),
        [" "] * len(shown),  # matplotlib may leave out a label that begins with an underscore
        loc="upper left",
        bbox_to_anchor=(0, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans),
        ncols=max(fits, default=1),
        prop=font,
        labelcolor=ink,
        frameon=False,
        borderpad=0,
        borderaxespad=0.3,
        handlelength=1.8,
        handletextpad=0.5,
        columnspacing=1.4,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
