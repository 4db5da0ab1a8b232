"""What a plot shows, in terms that any plotting library can draw without computing anything."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.report.text import label

# Okabe and Ito's colours, which stay apart under colour blindness.
COLORS = BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"),
)
INK, GREY, PALE = "#333333", "#8C8C8C", "#D9D9D9"

# Each mark's columns. Points may add `size`, which multiplies the layer's.
MARKS = {
    "points": ("x", "y"),
    "line": ("x", "y"),
    "segments": ("x", "y", "xend", "yend"),
    "ribbon": ("x", "ymin", "ymax"),
    "bars": ("xmin", "xmax", "ymin", "ymax"),
    "vlines": ("x",),
    "hlines": ("y",),
}


@dataclass(frozen=True, eq=False)
class Layer:
    """Marks of one look. Every number in `table` is finite."""

    mark: str
    table: pd.DataFrame
    label: str = ""  # in the legend, if any
    color: str = INK
    marker: str = "circle"  # or ring, square, diamond, triangle, cross
    dashed: bool = False
    size: float = 1.0  # a marker's or a line's width, over the usual one
    alpha: float = 1.0


@dataclass(frozen=True)
class Axis:
    label: str = ""
    limits: tuple[float, float] | None = None
    ticks: tuple[float, ...] | None = None
    names: tuple[str, ...] | None = None  # of the ticks
    percent: bool = False


@dataclass(frozen=True, eq=False)
class Chart:
    """One pair of axes. Layers are drawn in order, and all strings are plain text."""

    title: str
    subtitle: str
    x: Axis
    y: Axis
    layers: tuple[Layer, ...]
    width: float = 7.0  # inches
    height: float = 4.6

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(each for each in self.layers if len(each.table)))


def layer(mark: str, *columns: Any, sizes: Any = None, **look: Any) -> Layer:
    """A layer from the columns that `MARKS` lists, less the rows that have no place on a plot."""
    values = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, columns))).astype(float)
    table = pd.DataFrame(values, columns=list(MARKS[mark]))
    if sizes is not None:
        table["size"] = sizes
    return Layer(mark, table[np.isfinite(values).all(axis=1)].reset_index(drop=True), **look)


def named_axis(label: str, names: Mapping[float, str], limits: tuple[float, float]) -> Axis:
    return Axis(label, limits, tuple(map(float, names)), tuple(names.values()))


def short(name: object, most: int = 32) -> str:
    """A user's name on one line of `most` letters. Both ends stay, since levels differ last."""
    unseen = ("Cc", "Cs", "Zl", "Zp")
    text = "".join(" " if unicodedata.category(c) in unseen else c for c in label(name))
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    if len(text) + wide <= most:
        return text
    half = (most * len(text) // (len(text) + wide) - 1) // 2
    return f"{text[:half]}…{text[-half:]}"
