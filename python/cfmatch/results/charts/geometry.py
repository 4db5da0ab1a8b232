"""Units on their two predicted outcomes."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.neighbors import Neighborhoods
from cfmatch.report.plots import Axis, Chart, Layer, layer, short
from cfmatch.report.plots.chart import BLUE, GREY, INK, ORANGE, RED
from cfmatch.results.charts.common import padded, weighted_note

if TYPE_CHECKING:
    from cfmatch.results.result import Result

_MOST_ASKING, _MOST_DONORS, _LINES = 200, 600, 3
_CELLS = 24  # a side

Kinds = list[tuple[Bools, dict[str, Any]]]


def surfaces(result: "Result", *, rows: bool = True) -> Chart:
    analysis = result._analysis
    cohort, mu, lost = analysis.cohort, analysis.nuisances.own.mu, analysis.matches.dropped
    abstains = analysis.trust.abstains & analysis.found.matched
    rest = ~abstains & ~lost
    kinds: Kinds = [
        (inside, {"label": f"{name}: {inside.sum():,}", "color": color, "marker": marker})
        for name, inside, color, marker in (
            ("Control", rest & ~cohort.arm, BLUE, "circle"),
            ("Treated", rest & cohort.arm, ORANGE, "triangle" if rows else "ring"),
            ("Unmatched", lost, INK, "diamond"),
            ("Abstained", abstains, RED, "cross"),
        )
        if inside.any()
    ]
    if rows:
        layers, subtitle = _units(mu, kinds, analysis.found)
    else:
        layers = _cells(np.minimum(mu, 1 - 1e-9) if cohort.binary else mu, kinds, cohort.weights)
        subtitle = "Units are pooled in cells. A circle's area follows its share of the arm."
        subtitle += weighted_note(cohort)
    if (name := analysis.settings.geometry.name) == "auto":
        subtitle += " Matching also used the propensity."
    elif name not in ("occ", "occ_raw", "counterfactual"):
        subtitle += (
            f" Matches were made in the {name!r} geometry, which may differ from these axes."
        )
    points = [each.table for each in layers if each.mark == "points"]
    x, y = (padded(*(table[side] for table in points)) for side in "xy")
    ends = [max(x[0], y[0]), min(x[1], y[1])] if max(x[0], y[0]) < min(x[1], y[1]) else []
    even = layer("line", ends, ends, label="No effect", color=GREY, dashed=True, size=0.7)
    what = f"Predicted {'risk of ' * cohort.binary}{short(cohort.roles.outcome)}"
    return Chart(
        "Units on their predicted outcomes",
        subtitle,
        Axis(f"{what} under control (μ0)", x),
        Axis(f"{what} if treated (μ1)", y),
        (*layers, even),
        height=5.6,
    )


def _sample(inside: Bools, most: int) -> Ints:
    """The cohort's order is canonical, so the order of the user's rows cannot change this."""
    units = np.flatnonzero(inside)
    return units[np.random.default_rng(0).choice(len(units), min(most, len(units)), replace=False)]


def _nearest(found: Neighborhoods, queries: Ints) -> tuple[Ints, Ints]:
    """A few pairs a query. One donor stands for all at its point, so ties are not written out."""
    lists, member = found.lists, np.zeros(found.group.max() + 1, dtype=np.intp)
    member[found.group] = np.arange(len(found.group))
    entries = lists.start[queries, None] + np.arange(_LINES)
    real = entries < lists.stop[queries, None]
    return queries[np.nonzero(real)[0]], member[lists.groups[entries[real]]]


def _units(mu: Floats, kinds: Kinds, found: Neighborhoods) -> tuple[list[Layer], str]:
    drawn = np.zeros(len(mu), dtype=bool)
    for inside, look in kinds:
        donors = look["marker"] == "circle" and not found.matched[inside].any()
        drawn[_sample(inside, _MOST_DONORS if donors else _MOST_ASKING)] = True
    query, donor = _nearest(found, np.flatnonzero(drawn))
    drawn[donor] = True
    look = {"label": "Match", "color": GREY, "size": 0.4, "alpha": 0.6}
    layers = [layer("segments", *mu[query].T, *mu[donor].T, **look)]
    for inside, look in kinds:
        faint = look["marker"] in ("circle", "diamond")
        look = look | {"size": 0.65 if faint else 0.9, "alpha": 0.55 if faint else 0.9}
        layers.append(layer("points", *mu[inside & drawn].T, **look))
    subtitle = f"Lines join a unit to its nearest neighbours, {_LINES} at most."
    if not drawn.all():
        subtitle += (
            f" {drawn.sum():,} of {len(mu):,} units are drawn: a sample of each kind, and their"
            " neighbours, so the kinds are not in proportion."
        )
    return layers, subtitle


def _cells(mu: Floats, kinds: Kinds, weights: Floats) -> list[Layer]:
    # Round steps keep the grid from giving away the most extreme unit.
    steps = [float(f"{(np.ptp(side) or 1.0) / _CELLS:.1g}") for side in mu.T]
    x, y = (np.floor(side / step) for side, step in zip(mu.T, steps, strict=True))
    across = int(np.ptp(y)) + 1
    codes, layers = ((x - x.min()) * across + y - y.min()).astype(np.intp), []
    masses = [totals(codes[inside], weights[inside]) for inside, _ in kinds]
    largest = max(mass.max() / mass.sum() for mass in masses[:2])
    for mass, (_, look) in zip(masses, kinds, strict=True):
        column, row = np.divmod(cells := np.flatnonzero(mass), across)
        sizes = np.clip(2.4 * np.sqrt(mass[cells] / mass.sum() / largest), 0.3, 2.4)
        if look["marker"] in ("cross", "diamond"):
            sizes = np.full(len(cells), 0.5 if look["marker"] == "diamond" else 0.9)
        centres = (column + x.min() + 0.5) * steps[0], (row + y.min() + 0.5) * steps[1]
        layers.append(layer("points", *centres, sizes=sizes, alpha=0.85, **look))
    return layers
