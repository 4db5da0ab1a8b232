"""Average effects: between several arms, and under a hidden confounder."""

from collections.abc import Hashable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from cfmatch.inference.sensitivity import equal_share, strength
from cfmatch.report.plots import Axis, Chart, layer, short
from cfmatch.report.plots.chart import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY
from cfmatch.results.charts.common import ZERO, effect_label, interval_label, listing

if TYPE_CHECKING:
    from cfmatch.results.arms_result import ArmsResult
    from cfmatch.results.result import Result

_MOST_CONTRASTS = 28
_MOST_BENCHMARKS = 3
_STEPS, _KNOTS = 80, 6


def contrasts(result: "ArmsResult") -> Chart:
    table, cohort = result.contrasts, result._analyses[0].cohort
    subtitle = "The joint intervals hold for all contrasts at once."
    if len(table) > _MOST_CONTRASTS:
        shown = min(len(result.arms) - 1, _MOST_CONTRASTS)
        subtitle += f" These are {shown} of the {len(table):,}, each against the control."
        table = table.iloc[:shown]
    at, names, height = listing(f"{short(a, 20)} − {short(b, 20)}" for a, b in table.index)
    interval = interval_label(result._level)
    layers = (
        layer("vlines", 0, color=GREY, size=0.6),
        layer("segments", table.joint_low, at, table.joint_high, at, label=f"Joint {interval}"),
        layer(
            "segments", table.conf_low, at, table.conf_high, at, label=interval, color=SKY, size=3.5
        ),
        layer("points", table.estimate, at, label="Estimate", color=BLUE, size=1.3),
    )
    x = Axis(effect_label(cohort.roles.outcome, cohort.binary))
    return Chart("Differences between the arms", subtitle, x, names, layers, height=height)


def sensitivity(
    result: "Result", *, rho: float = 1.0, benchmarks: Sequence[Hashable] | None = ()
) -> Chart:
    """Along the confounders that explain one share of both the outcome and the treatment."""
    found, analysis = result.sensitivity(rho=rho, benchmarks=benchmarks), result._analysis
    exposed, cohort = analysis.exposure, analysis.population.cohort
    erased, blurred = found.robustness_value, found.robustness_value_interval
    marks = {
        name: equal_share(strength(row.outcome_share, row.treatment_share, 1), 1)
        for name, row in found.benchmarks.iterrows()
    }
    strongest = sorted(marks, key=marks.__getitem__, reverse=True)[:_MOST_BENCHMARKS]
    wanted = max(
        erased + 0.4 * erased * (1 - erased), 0.05, *(1.1 * marks[name] for name in strongest)
    )
    reach = min(wanted, max(0.9, (1 + erased) / 2), 1 - 1e-9)
    shares = np.unique(np.r_[np.linspace(0, reach, _STEPS), np.minimum([erased, blurred], reach)])
    sizes = [strength(share, share, rho) for share in shares]
    bounds = np.transpose([exposed.bounds(size) for size in sizes])
    # Each limit takes a pass over the units. Limits are nearly straight in the strength, and a
    # chord between two of them errs outwards.
    knots = np.unique(
        np.r_[
            sizes[-1] * np.linspace(0, 1, _KNOTS) ** 2,
            sizes[shares.searchsorted(min(blurred, reach))],
        ]
    )
    exact = np.transpose([exposed.uncut_limits(size, found.level) for size in knots])
    limits = [np.interp(sizes, knots, side).clip(-exposed.edge, exposed.edge) for side in exact]
    interval = interval_label(found.level)
    layers = (
        layer("ribbon", shares, *limits, label=f"{interval} of the bounds", color=SKY, alpha=0.3),
        layer("ribbon", shares, *bounds, label="Bounds on the effect", color=BLUE, alpha=0.45),
        ZERO,
        layer("hlines", found.estimate, label="Estimate", color=BLUE, size=0.8),
        *(
            layer("vlines", marks[name], color=color, dashed=True, size=0.8,
                  label=f"As strong as {short(name, 20)}: {marks[name]:.1%}")
            for name, color in zip(strongest, cycle((INK, GREEN, PINK)))
        ),
        layer("points", blurred or np.nan, 0, label=f"Interval reaches zero: {blurred:.1%}",
              color=ORANGE, marker="diamond", size=1.2),
        layer("points", erased, 0, label=f"Bound reaches zero: {erased:.1%}", color=RED, size=1.3),
    )  # fmt: skip
    subtitle = (
        f"The {found.estimand}, if a confounder explained this share of both the outcome's "
        f"residual variance and the treatment weights' mean square (rho = {rho:g})."
    ) + " The interval includes zero with no confounder at all." * (not blurred)
    return Chart(
        "Sensitivity to a hidden confounder",
        subtitle,
        Axis("Share that the confounder explains", (0.0, 1.01 * reach), percent=True),
        Axis(effect_label(cohort.roles.outcome, cohort.binary)),
        layers,
    )
