"""What several charts share."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.report.plots import Axis, Layer, layer, short
from cfmatch.report.plots.chart import GREY, INK, named_axis

ZERO = layer("hlines", 0, color=GREY, size=0.6)
INNER = " No box reaches the outermost five units."
SHARES = (-0.01, 1.01)


def padded(*values: Any) -> tuple[float, float]:
    """Limits with a margin round every finite value."""
    flat = np.hstack([np.ravel(each) for each in values]).astype(float)
    flat = flat[np.isfinite(flat)]
    low, high = (flat.min(), flat.max()) if len(flat) else (0.0, 0.0)
    margin = 0.05 * ((high - low) or abs(high) or 1.0)
    return float(low - margin), float(high + margin)


def listing(names: Iterable[str], each: float = 0.22) -> tuple[Floats, Axis, float]:
    """Names from the top down: their positions, their axis, and the height that they need."""
    names = list(names)
    at = np.arange(len(names), 0, -1.0)
    axis = named_axis("", dict(zip(at, names, strict=True)), (0.4, len(names) + 0.6))
    return at, axis, max(2.1 + each * len(names), 3.4)


def band(start: float, stop: float, limits: tuple[float, float], **look: Any) -> Layer:
    """The full height of the plot between two shares; nothing if they are the same."""
    return layer("bars", start if stop > start + 1e-12 else np.nan, stop, *limits, **look)


def boxes(quantiles: Floats, at: Floats, label: str, color: str) -> list[Layer]:
    """Box plots from five quantiles (rows) of each thing that is listed (columns)."""
    least, low, median, high, most = quantiles
    return [
        layer("segments", least, at, most, at, color=color),
        layer("bars", low, high, at - 0.12, at + 0.12, label=label, color=color),
        layer("segments", median, at - 0.12, median, at + 0.12, color=INK),
    ]


def effect_label(outcome: object, binary: bool) -> str:
    return f"Effect on {short(outcome)}" + " (risk difference)" * binary


def interval_label(level: float) -> str:
    return f"{100 * level:g}% interval"


def weighted_note(cohort: Cohort) -> str:
    return " Shares use the sampling weights." * bool(np.ptp(cohort.weights) > 0)
