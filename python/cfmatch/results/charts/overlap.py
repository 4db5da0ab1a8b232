"""Histograms of the propensity, on the log-odds scale, where a lack of overlap can be seen."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.diagnostics.disclosure import FEWEST_PEOPLE, inner_levels
from cfmatch.geometry import Propensity
from cfmatch.learn.heads import condense
from cfmatch.learn.linear import expit, fit_logistic
from cfmatch.report.plots import Axis, Chart, Layer, layer, short
from cfmatch.report.plots.chart import BLUE, INK, ORANGE, RED, named_axis
from cfmatch.results.charts.common import INNER, ZERO, boxes, listing, padded, weighted_note

if TYPE_CHECKING:
    from cfmatch.results.arms_result import ArmsResult
    from cfmatch.results.design import Design
    from cfmatch.results.matches import Matches
    from cfmatch.results.result import Result

_LEAST = 1e-4
_RARE = np.outer([1e-4, 1e-3, 0.01], [1, 2, 5]).ravel()
_BOX = (0.01, 0.25, 0.5, 0.75, 0.99)
_MOST_ARMS = 15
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
        self.note = " More extreme chances are drawn at 0.01% or 99.99%." * bool(beyond)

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
        if high - low <= 9 and (low < -5 or high > 5):
            ticks = np.r_[_RARE, 0.1, 0.25, 0.5, 0.75, 0.9, 1 - _RARE]
        names = dict(zip(_log_odds(ticks), (f"{100 * p:g}%" for p in ticks), strict=True))
        inside = {at: name for at, name in names.items() if low <= at <= high}
        return named_axis(f"{label} (log-odds scale)", inside, (low, high))


def of_result(result: "Result", *, rows: bool = True) -> Chart:
    analysis = result._analysis
    source = "given" if analysis.nuisances.assignment is None else "estimated"
    return _mirrored(analysis.matches, analysis.nuisances.own.propensity, f"as {source}", rows)


def of_design(design: "Design", *, rows: bool = True) -> Chart:
    cohort, geometry = design._matches.cohort, design._settings.geometry
    if isinstance(geometry, Propensity):
        score = design._embedding.points.z[:, 0]
        chance = score if geometry.scale == "probability" else expit(score)
        return _mirrored(design._matches, chance, "that was matched on", rows)
    x = condense(cohort, outcomes=False)[1] if cohort.blocks else cohort.x
    slopes = fit_logistic(x, cohort.arm.astype(float), cohort.weights)
    chance = expit(slopes[0] + x @ slopes[1:])
    return _mirrored(
        design._matches, chance, "from a logistic regression fitted for this plot", rows
    )


def _mirrored(matches: "Matches", chance: Floats, source: str, rows: bool) -> Chart:
    cohort, bins = matches.cohort, _Bins(chance)
    codes = bins.codes(chance)
    layers, heights, hidden = [], [], 0

    def shares(weights: Floats, total: float) -> Floats:
        enough = rows | (bins.mass(codes, np.sign(weights)) >= FEWEST_PEOPLE)
        return bins.mass(codes, weights) * enough / total

    for arm, sign, name, color in ((1, 1, "Treated", ORANGE), (0, -1, "Control", BLUE)):
        side = cohort.arm == arm
        whole, used = cohort.weights * side, matches.weights * side
        before, after = (shares(each, sign * each.sum()) for each in (whole, used))
        lost = shares(whole * matches.dropped, sign * whole.sum())
        hidden += int((side & (before == 0)[codes]).sum())
        heights += [before, after]
        label = f"{name} ({short(cohort.labels[arm], 20)}): {side.sum():,}"
        unmatched = f"{name}, unmatched: {(side & matches.dropped).sum():,}"
        layers += [
            bins.bars(before, label=label, color=color, alpha=0.6),
            bins.bars(lost, label=unmatched, color=RED if arm else INK, alpha=0.85),
            bins.outline(after, label="After matching" * (not arm), color=INK, size=0.7),
        ]
    low, high = padded(heights)
    step = next(step for step in (0.02, 0.05, 0.1, 0.2, 0.5) if high - low <= 8 * step)
    ticks = {at: f"{abs(at):.0%}" for at in step * np.arange(-8, 9) if low <= at <= high}
    return Chart(
        "Overlap of the arms",
        f"The propensity {source}: treated units above the line, controls below."
        f"{bins.note}{weighted_note(cohort)}"
        + f" Bins of under {FEWEST_PEOPLE} units, {hidden:,} in all, are not drawn."
        * bool(hidden),
        bins.axis("Chance of treatment"),
        named_axis("Share of the arm", ticks, (low, high)),
        (ZERO, *layers),
    )


def of_arms(result: "ArmsResult", *, rows: bool = True) -> Chart:
    arms, note, spreads = result._scores.arms, "", []
    for arm in arms.shown:
        cohort, chance = arms.cohorts[arm], result._analyses[arm].nuisances.own.propensity
        spreads.append([
            np.quantile(chance[side], _BOX if rows else inner_levels(_BOX, side.sum()),
                        weights=cohort.weights[side], method="inverted_cdf")
            for side in (cohort.arm, ~cohort.arm)
        ])  # fmt: skip
    chances = np.array(spreads)
    shown = np.sort(np.argsort(chances[:, 1, 0], kind="stable")[:_MOST_ARMS])
    if len(shown) < len(chances):
        note = f" These are the {len(shown)} of {len(chances)} arms with the lowest chances."
    note += INNER * (not rows)
    bins, (own, rest) = _Bins(chances[shown].ravel()), _log_odds(chances[shown]).transpose(1, 2, 0)
    at, names, height = listing((short(result.arms[arm]) for arm in shown), 0.4)
    return Chart(
        "Overlap of the arms",
        "Each arm's chance: the median, middle half and middle 98%. Where the other units reach "
        f"further left, their stand-ins are scarce.{note}{bins.note}{weighted_note(cohort)}",
        bins.axis("Chance of the arm"),
        names,
        (
            *boxes(own, at + 0.17, "Units that had the arm", ORANGE),
            *boxes(rest, at - 0.17, "The other units", BLUE),
        ),
        height=height,
    )
