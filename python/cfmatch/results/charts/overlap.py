"""Histograms of the propensity, on the log-odds scale, where a lack of overlap can be seen."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.geometry import Propensity
from cfmatch.learn.linear import expit, fit_logistic
from cfmatch.report.plots import Axis, Chart, Layer, layer, short
from cfmatch.report.plots.chart import BLUE, COLORS, INK, ORANGE, RED, named_axis
from cfmatch.results.charts.common import ZERO, weighted_note

if TYPE_CHECKING:
    from cfmatch.results.arms_result import ArmsResult
    from cfmatch.results.design import Design
    from cfmatch.results.matches import Matches
    from cfmatch.results.result import Result

_LEAST = 1e-4
_TICKS = (
    np.array([1e-4, 1e-3, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999, 0.9999]),
    np.array([0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99]),
    np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98]),
)


def _log_odds(chance: Floats) -> Floats:
    chance = np.clip(chance, _LEAST, 1 - _LEAST)
    return np.log(chance / (1 - chance))


class _Bins:
    """Equal steps in log-odds, which hold all of `chances`."""

    def __init__(self, chances: Floats) -> None:
        ends = np.array([chances.min(), chances.max()])
        low, high = _log_odds(ends)
        count = int(np.clip(np.sqrt(chances.shape[-1]), 8, 40))
        self.step = max(high - low, 2.0) / count
        # Centres lie on multiples of the step from the middle, where a constant then falls.
        self.edges = (low + high) / 2 + self.step * (
            np.arange(count // 2 * 2 + 4) - count // 2 - 1.5
        )
        beyond = ends[0] < _LEAST or ends[1] > 1 - _LEAST
        self.note = " Values beyond 0.01% or 99.99% are drawn there." * bool(beyond)

    def codes(self, chances: Floats) -> Ints:
        return ((_log_odds(chances) - self.edges[0]) / self.step).astype(np.intp)

    def mass(self, codes: Ints, weights: Floats) -> Floats:
        return totals(codes, weights, len(self.edges) - 1)

    def bars(self, heights: Floats, **look: Any) -> Layer:
        left, gap = self.edges[:-1][heights != 0], 0.04 * self.step
        ends = np.sort([0 * heights, heights], axis=0)[:, heights != 0]
        return layer("bars", left + gap, left + self.step - gap, *ends, **look)

    def outline(self, heights: Floats, **look: Any) -> Layer:
        return layer("line", np.repeat(self.edges, 2), np.r_[0, np.repeat(heights, 2), 0], **look)

    def axis(self, label: str) -> Axis:
        low, high = float(self.edges[0]), float(self.edges[-1])
        ticks = _TICKS[0 if high - low > 9 else 1 if high - low > 5 else 2]
        if not ((low < _log_odds(ticks)) & (_log_odds(ticks) < high)).sum() > 1:
            ticks = np.array([float(f"{p:.1g}") for p in expit(-np.abs(self.edges[1:-1:3]))])
            ticks = np.unique(np.r_[ticks, 1 - ticks].clip(_LEAST, 1 - _LEAST))
        names = dict(zip(_log_odds(ticks), (f"{100 * p:g}%" for p in ticks), strict=True))
        inside = {at: name for at, name in names.items() if low <= at <= high}
        return named_axis(f"{label} (log-odds scale)", inside, (low, high))


def of_result(result: "Result") -> Chart:
    analysis = result._analysis
    source = "given" if analysis.nuisances.assignment is None else "estimated"
    return _mirrored(analysis.matches, analysis.nuisances.own.propensity, f"as {source}")


def of_design(design: "Design") -> Chart:
    cohort, geometry = design._matches.cohort, design._settings.geometry
    if isinstance(geometry, Propensity):
        score = design._embedding.points.z[:, 0]
        chance = score if geometry.scale == "probability" else expit(score)
        return _mirrored(design._matches, chance, "that was matched on")
    slopes = fit_logistic(cohort.x, cohort.arm.astype(float), cohort.weights)
    chance = expit(slopes[0] + cohort.x @ slopes[1:])
    return _mirrored(design._matches, chance, "from a logistic regression fitted for this plot")


def _mirrored(matches: "Matches", chance: Floats, source: str) -> Chart:
    cohort, bins = matches.cohort, _Bins(chance)
    codes = bins.codes(chance)
    layers, peak = [], 0.0
    for arm, sign, name, color in ((1, 1, "Treated", ORANGE), (0, -1, "Control", BLUE)):
        side = cohort.arm == arm
        whole, used = (bins.mass(codes, each * side) for each in (cohort.weights, matches.weights))
        lost = sign * bins.mass(codes, cohort.weights * side * matches.dropped) / whole.sum()
        before, after = sign * whole / whole.sum(), sign * used / used.sum()
        peak = max(peak, np.abs([before, after]).max())
        label = f"{name} ({short(cohort.labels[arm], 20)}): {side.sum():,}"
        unmatched = f"{name}, unmatched: {(side & matches.dropped).sum():,}"
        layers += [
            bins.bars(before, label=label, color=color, alpha=0.6),
            bins.bars(lost, label=unmatched, color=RED if arm else INK, alpha=0.85),
            bins.outline(after, label="After matching" * (not arm), color=INK, size=0.7),
        ]
    step = next(s for s in (0.02, 0.05, 0.1, 0.2, 0.5) if peak <= 4 * s)
    ticks = {at: f"{abs(at):.0%}" for at in step * np.arange(-4, 5) if abs(at) <= 1.08 * peak}
    return Chart(
        "Overlap of the arms",
        f"The propensity {source}: treated units above the line, controls below."
        f"{bins.note}{weighted_note(cohort)}",
        bins.axis("Chance of treatment"),
        named_axis("Share of the arm", ticks, (-1.08 * peak, 1.08 * peak)),
        (ZERO, *layers),
    )


def of_arms(result: "ArmsResult") -> Chart:
    arms, note = result._scores.arms, ""
    chances = {arm: result._analyses[arm].nuisances.own.propensity for arm in arms.shown}
    if len(chances) > len(COLORS):
        worst = sorted(chances, key=lambda arm: np.quantile(chances[arm], 0.05))[: len(COLORS)]
        note = f" These are the {len(worst)} of {len(chances)} arms with the lowest chances."
        chances = {arm: chance for arm, chance in chances.items() if arm in worst}
    bins, layers = _Bins(np.array(list(chances.values()))), []
    centres = bins.edges[1:] - bins.step / 2
    for (arm, chance), color in zip(chances.items(), COLORS, strict=False):
        cohort, codes = arms.cohorts[arm], bins.codes(chance)
        for side, label in ((cohort.arm, short(arms.labels[arm])), (~cohort.arm, "")):
            mass = bins.mass(codes, cohort.weights * side)
            look = {"label": label, "color": color, "dashed": side is not cohort.arm}
            layers.append(layer("line", centres, mass / mass.sum(), **look))
    return Chart(
        "Overlap of the arms",
        "The chance of each arm among the units that had it (solid), and among the rest (dashed), "
        f"whose stand-ins they are.{note}{bins.note}{weighted_note(cohort)}",
        bins.axis("Chance of the arm"),
        Axis("Share of the units", percent=True),
        tuple(layers),
    )
