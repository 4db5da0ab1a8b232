"""How well units are served by their neighbours: all of them, and one."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from cfmatch.errors import InputError
from cfmatch.report.plots import Axis, Chart, layer, short
from cfmatch.report.plots.chart import BLUE, GREY, INK, ORANGE, PALE, RED
from cfmatch.report.text import number
from cfmatch.results.charts.common import (
    SHARES,
    band,
    interval_label,
    listing,
    padded,
    weighted_note,
)

if TYPE_CHECKING:
    from cfmatch.results.result import Result

_STEPS = 200
_MOST_NEIGHBORS = 30


def error_curve(result: "Result") -> Chart:
    """What `abstain=` would answer at each limit on `rmse`, and how well."""
    analysis = result._analysis
    cohort, trust, matched = analysis.cohort, analysis.trust, analysis.found.matched
    shares, lost = analysis.wanted / analysis.wanted.sum(), analysis.matches.dropped
    able = matched & ~trust.unsupported & np.isfinite(trust.rmse)
    order = np.flatnonzero(able)[np.argsort(trust.rmse[able])]
    errors, reach = trust.rmse[order], np.cumsum(shares[order])
    typical = np.sqrt(np.cumsum(shares[order] * errors**2) / reach)
    # A limit admits tied units together, so each step runs to the last of its ties.
    steps = errors[np.linspace(0, len(order) - 1, min(_STEPS, len(order))).astype(int)]
    ends = np.unique(np.searchsorted(errors, steps, side="right") - 1)
    answered = matched & ~trust.abstains
    share = shares[answered].sum()
    error = np.sqrt(shares[answered] @ trust.rmse[answered] ** 2 / share) if share else np.nan
    limits = 0.0, padded(0, errors[ends], error)[1]
    first, second = shares[able].sum(), 1 - shares[lost].sum()
    beyond = f"No support, or no bound: {(matched & ~able).sum():,}"
    own = f"This result: {answered.sum():,} of {(matched | lost).sum():,} answered"
    layers = (
        band(first, second, limits, label=beyond, color=PALE),
        band(second, 1, limits, label=f"Unmatched: {lost.sum():,}", color=GREY, alpha=0.7),
        layer("line", reach[ends], errors[ends], label="Largest error", color=INK, dashed=True),
        layer("line", reach[ends], typical[ends], label="Root mean square error", color=BLUE),
        layer("points", share, error, label=own, color=ORANGE, marker="diamond", size=1.3),
    )
    what = f"{'the risk of ' * cohort.binary}{short(cohort.roles.outcome)}"
    return Chart(
        "Error against the share answered",
        "The counterfactuals' estimated error, when the best supported units are answered first. "
        f"The dashed line is the abstain= that gives each share.{weighted_note(cohort)}"
        + " This result answers no unit."
        * (not share),
        Axis(f"Share of the {analysis.settings.estimand}'s units answered", SHARES, percent=True),
        Axis(f"Estimated error in {what}", limits),
        layers,
    )


def unit(result: "Result", *, id: Hashable, rows: bool = True) -> Chart:
    if not rows:
        raise InputError("The 'unit' plot shows single units. Leave out rows=False.")
    analysis, table = result._analysis, result.explain(id)
    cohort, count = analysis.cohort, len(table) - 1
    kept = np.sort(cohort.rows)
    own = result._units.iloc[kept[cohort.ids[kept].get_indexer([id])[0]]]
    table = table.iloc[: _MOST_NEIGHBORS + 1]
    outcomes, name = table["outcome"].to_numpy(), short(table.index[0], 24)
    others = zip(table.index[1:], table["weight"].iloc[1:], strict=True)
    at, names, height = listing(
        [name, *(f"{short(i, 24)} ({100 * w:.3g}%)" for i, w in others)], 0.17
    )
    subtitle = f"Its {count:,} neighbour{'s' * (count > 1)}, nearest first, with their weights."
    if count > _MOST_NEIGHBORS:
        subtitle = f"The nearest {_MOST_NEIGHBORS} of its {count:,} neighbours, with their weights."
    mean = ""
    if own["status"] == "abstained":
        subtitle += " Abstained: they are too unlike it to give a counterfactual."
    else:
        effect, low, high, mean = (
            number(own[column], float(cohort.y.std()))
            for column in ("effect", "effect_low", "effect_high", "counterfactual")
        )
        span = f"{low} to {high}" if np.isfinite(own["effect_low"]) else "unbounded"
        subtitle += f" Effect {effect}; {interval_label(analysis.settings.level)} {span}."
    looks = [("control", BLUE, "circle"), ("treated", ORANGE, "triangle")]
    (arm, color, marker), (other, tint, shape) = looks[::-1] if own["treated"] else looks
    layers = (
        layer("vlines", own["counterfactual"], label=f"Counterfactual: {mean}", color=RED,
              dashed=True),
        layer("points", outcomes[0], at[0], label=f"This unit ({arm})", color=color, marker=marker,
              size=1.5),
        layer("points", outcomes[1:], at[1:], label=f"Neighbours ({other})", color=tint,
              marker=shape, size=1.1),
    )  # fmt: skip
    label = short(cohort.roles.outcome)
    x = Axis(label, (-0.05, 1.05), (0.0, 1.0)) if cohort.binary else Axis(label)
    return Chart(f"Unit {name} and its neighbours", subtitle, x, names, layers, height=height)
