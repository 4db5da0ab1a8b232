"""The Love plot."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cfmatch.diagnostics.imbalance import shapes
from cfmatch.errors import InputError
from cfmatch.report.plots import Axis, Chart, layer, short
from cfmatch.report.plots.chart import BLUE, GREEN, GREY, INK, ORANGE, PALE, PINK, RED
from cfmatch.report.summary import STAGES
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
_SHAPES: dict[str, dict[str, Any]] = {
    "ks": {"label": "Distribution (KS)", "color": GREEN, "marker": "square", "size": 0.7},
    "spread": {"label": "Spread (log SD ratio)", "color": PINK, "marker": "diamond", "size": 0.8},
}


def of_two_arms(source: "Result | Design", *, rows: bool = True) -> Chart:
    subtitle = "Each covariate's difference between the arms."
    return _love(_sizes(source, rows), subtitle, source._stage)


def of_arms(result: "ArmsResult", *, rows: bool = True) -> Chart:
    sizes = _sizes(result, rows).groupby(level="covariate", sort=False).max()
    return _love(sizes, "Each covariate's largest difference between any two arms.", result._stage)


def _sizes(source: "Result | Design | ArmsResult", rows: bool) -> pd.DataFrame:
    balance = source.balance() if rows else source._shareable_balance
    if balance.empty:
        raise InputError("Every term of the balance table describes under five people.")
    shape = shapes(balance, source._stage)
    means = balance[[stage for stage in _STAGES if stage in balance]].abs()
    return means.assign(**{name: shape[name].to_numpy() for name in _SHAPES})


def _love(sizes: pd.DataFrame, subtitle: str, stage: str) -> Chart:
    means = [name for name in _STAGES if name in sizes]
    if sizes["spread"].notna().any():
        subtitle += f" Spread and distribution are compared {STAGES[stage]}."
    if len(sizes) > _MOST:
        left = sizes.drop(columns="smd_before").fillna(dict.fromkeys(_SHAPES, 0))
        after = left.max(axis=1, skipna=False).fillna(np.inf)
        worst = np.argsort(-after.to_numpy(), kind="stable")
        subtitle += (
            f" These are the {_MOST} of {len(sizes):,} terms with the most left after adjustment;"
            f" the others have at most {after.iloc[worst[_MOST]]:.3f} left."
        )
        sizes = sizes.iloc[worst[:_MOST]]
    sizes = sizes.sort_values("smd_before", ascending=False, kind="stable")
    values = sizes.to_numpy()
    if sizes[means].isna().any(axis=None):
        subtitle += " A mark is missing where an arm has no value to compare."
    at, names, height = listing(map(short, sizes.index))
    edge = 1.1 * values[np.isfinite(values)].max(initial=_USUAL_LIMIT)
    ends = sizes.clip(upper=edge)
    layers = (
        layer("segments", ends.min(axis=1), at, ends.max(axis=1), at, color=PALE),
        *(layer("points", sizes[name], at, **look) for name, look in _SHAPES.items()),
        *(layer("points", sizes[name], at, **_STAGES[name]) for name in means),
        layer("points", edge, at[np.isinf(values).any(axis=1)], label="Infinite", color=RED,
              marker="cross"),
        layer("vlines", _USUAL_LIMIT, label="Usual limit, 0.1", color=GREY, dashed=True, size=0.7),
    )  # fmt: skip
    x = Axis(
        "Absolute standardised mean difference, or difference in shape",
        (-0.015 * edge, 1.02 * edge),
    )
    return Chart("Covariate balance", subtitle, x, names, layers, height=height)
