"""The Love plot."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cfmatch.report.plots import Axis, Chart, layer, short
from cfmatch.report.plots.chart import BLUE, GREY, INK, ORANGE, PALE, RED
from cfmatch.results.charts.common import listing

if TYPE_CHECKING:
    from cfmatch.results.arms_result import ArmsResult
    from cfmatch.results.design import Design
    from cfmatch.results.result import Result

_MOST = 25
_USUAL_LIMIT = 0.1
_STAGES: dict[str, dict[str, Any]] = {
    "smd_before": {"label": "Before", "color": INK, "marker": "ring"},
    "smd_weighted": {"label": "AIPW-weighted", "color": ORANGE, "marker": "triangle", "size": 1.25},
    "smd_matched": {"label": "Matched", "color": BLUE},
}


def of_two_arms(source: "Result | Design") -> Chart:
    return _love(_sizes(source.balance()), "Each covariate's difference between the arms.")


def of_arms(result: "ArmsResult") -> Chart:
    sizes = _sizes(result.balance()).groupby(level="covariate", sort=False).max()
    return _love(sizes, "Each covariate's largest difference between any two arms.")


def _sizes(balance: pd.DataFrame) -> pd.DataFrame:
    return balance[[stage for stage in _STAGES if stage in balance]].abs()


def _love(sizes: pd.DataFrame, subtitle: str) -> Chart:
    if len(sizes) > _MOST:
        after = sizes.drop(columns="smd_before").max(axis=1, skipna=False).fillna(np.inf)
        worst = np.argsort(-after.to_numpy(), kind="stable")
        subtitle += (
            f" These are the {_MOST} of {len(sizes):,} terms with the most left after adjustment;"
            f" the others have at most {after.iloc[worst[_MOST]]:.3f} left."
        )
        sizes = sizes.iloc[worst[:_MOST]]
    sizes = sizes.sort_values("smd_before", ascending=False, kind="stable")
    values = sizes.to_numpy()
    if np.isnan(values).any():
        subtitle += " A mark is missing where an arm has no value to compare."
    at, names, height = listing(map(short, sizes.index))
    edge = 1.1 * values[np.isfinite(values)].max(initial=_USUAL_LIMIT)
    ends = sizes.clip(upper=edge)
    layers = (
        layer("segments", ends.min(axis=1), at, ends.max(axis=1), at, color=PALE),
        *(layer("points", sizes[stage], at, **_STAGES[stage]) for stage in sizes),
        layer("points", edge, at[np.isinf(values).any(axis=1)], label="Infinite", color=RED,
              marker="cross"),
        layer("vlines", _USUAL_LIMIT, label="Usual limit, 0.1", color=GREY, dashed=True, size=0.7),
    )  # fmt: skip
    x = Axis("Absolute standardised mean difference", (-0.015 * edge, 1.02 * edge))
    return Chart("Covariate balance", subtitle, x, names, layers, height=height)
