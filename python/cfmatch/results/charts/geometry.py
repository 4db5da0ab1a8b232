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
_FEWEST = 5  # units under a mark, when no single unit may be shown
_WIDENINGS = 6  # the last cell is the whole plot, so that a small arm is still drawn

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
        layers, subtitle = _cells(mu, kinds, cohort.weights)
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


def _pools(mu: Floats, inside: Bools) -> Ints:
    """Each unit's pool, or -1. The units of thin cells try again on a grid twice as coarse."""
    places = ((mu - mu.min(axis=0)) / (np.ptp(mu, axis=0) + 1e-300) * _CELLS).astype(np.intp)
    pools, left = np.full(len(mu), -1), np.flatnonzero(inside)
    for widening in range(_WIDENINGS):
        cells = (np.minimum(places[left], _CELLS - 1) >> widening) @ [_CELLS, 1]
        full = np.bincount(cells)[cells] >= _FEWEST
        pools[left[full]] = widening * _CELLS**2 + cells[full]
        left = left[~full]
    return pools


def _cells(mu: Floats, kinds: Kinds, weights: Floats) -> tuple[list[Layer], str]:
    marks, hidden = [], 0
    for inside, _ in kinds:
        pools = _pools(mu, inside)
        kept = pools >= 0
        hidden += int(inside.sum() - kept.sum())
        codes = np.unique(pools[kept], return_inverse=True)[1]
        mass = totals(codes, weights[kept])
        centres = [totals(codes, weights[kept] * side) / mass for side in mu[kept].T]
        marks.append((centres, mass / weights[inside].sum()))
    largest, layers = max(shares.max(initial=1e-9) for _, shares in marks[:2]), []
    for (centres, shares), (_, look) in zip(marks, kinds, strict=True):
        sizes = np.clip(2.4 * np.sqrt(shares / largest), 0.3, 2.4)
        if look["marker"] in ("cross", "diamond"):
            sizes = np.full(len(shares), 0.5 if look["marker"] == "diamond" else 0.9)
        layers.append(layer("points", *centres, sizes=sizes, alpha=0.85, **look))
    subtitle = (
        f"Each mark is the mean of {_FEWEST} or more units. A circle's area follows its share of "
        "the arm."
    )
    return layers, subtitle + f" Too few to pool, and not drawn: {hidden:,}." * (hidden > 0)
