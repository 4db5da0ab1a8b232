"""Each unit's effect in rising order, with its limits."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort.wording import counted
from cfmatch.report.plots import Axis, Chart, Layer, layer
from cfmatch.report.plots.chart import BLUE, GREY, ORANGE, PALE, PINK, SKY
from cfmatch.report.text import number
from cfmatch.results.average import AverageEffect
from cfmatch.results.charts.common import (
    SHARES,
    ZERO,
    band,
    effect_label,
    interval_label,
    padded,
    weighted_note,
)

if TYPE_CHECKING:
    from cfmatch.results.result import Result
    from cfmatch.results.trial_result import TrialResult

_MOST = 200
_GROUPS, _FEWEST = 20, 5  # when no single unit may be shown


def of_result(result: "Result", *, rows: bool = True) -> Chart:
    analysis = result._analysis
    cohort, lost = analysis.cohort, analysis.matches.dropped
    values = result._units[["effect", "effect_low", "effect_high"]].to_numpy()[cohort.rows]
    shares, answered = analysis.wanted / analysis.wanted.sum(), ~np.isnan(values[:, 0])
    abstains = analysis.found.matched & ~answered
    layers, limits, note = _ranked(result, values[answered], shares[answered], rows)
    first, second = shares[answered].sum(), 1 - shares[lost].sum()
    unanswered = (
        band(first, second, limits, label=f"Abstained: {abstains.sum():,}", color=PALE),
        band(second, 1, limits, label=f"Unmatched: {lost.sum():,}", color=GREY, alpha=0.7),
    )
    return Chart(
        "Each unit's effect",
        "A unit's outcome against its neighbours'. The spread includes the outcome's noise, so it "
        f"does not show that effects differ.{note}{weighted_note(cohort)}",
        Axis(f"Share of the {analysis.settings.estimand}'s units, by effect", SHARES, percent=True),
        Axis(effect_label(cohort.roles.outcome, cohort.binary), limits),
        (*unanswered, *layers),
    )


def of_trial(result: "TrialResult", *, rows: bool = True) -> Chart:
    values = result.units[["cate", "cate_low", "cate_high"]].to_numpy()[result._study.trial.rows]
    answered = ~np.isnan(values[:, 0])
    shares = np.full(answered.sum(), 1 / len(values))
    layers, limits, note = _ranked(result, values[answered], shares, rows)
    unseen = f"No prediction: {(~answered).sum():,}"
    return Chart(
        "Predicted effects in the trial",
        "The mean effect predicted at each unit's covariates. Any limits are pointwise; the "
        f"targeting plot tests the order.{note}",
        Axis("Share of the trial's units, by predicted effect", SHARES, percent=True),
        Axis(trial_label(result), limits),
        (band(shares.sum(), 1, limits, label=unseen, color=PALE), *layers),
    )


def trial_label(result: "TrialResult") -> str:
    study = result._study
    label = effect_label(study.trial.outcome, bool(study.history.schema.binary[-1]))
    return label.replace("Effect on", "Effect on the surrogate index of", int(study.on_index))


def average_line(result: AverageEffect) -> Layer:
    value, low, high = (number(v, result.std_error) for v in (result.estimate, *result.conf_int))
    label = f"Average: {value} ({low} to {high})"
    return layer("hlines", result.estimate, label=label, color=ORANGE, dashed=True)


def _pooled(values: Floats, shares: Floats) -> Floats:
    finite = ~np.isinf(values).any(axis=1)
    mean = np.average(values, axis=0, weights=shares)
    if shares[finite].sum() > shares.sum() / 2:
        mean[1:] = np.average(values[finite, 1:], axis=0, weights=shares[finite])
    return mean


def _ranked(
    result: AverageEffect, values: Floats, shares: Floats, rows: bool
) -> tuple[list[Layer], tuple[float, float], str]:
    """`values` holds an effect and its limits; each unit is as wide as its share."""
    order, unbounded = np.argsort(values[:, 0]), np.isinf(values).any(axis=1).sum()
    values, shares = values[order], shares[order]
    edges, note = np.r_[0, np.cumsum(shares)], ""
    if rows:
        at = edges[1:] - shares / 2
        if len(at) > _MOST:
            note = f" {_MOST} of {len(at):,} units are drawn, at even steps."
            steps = (np.arange(_MOST) + 0.5) / _MOST * edges[-1]
            at, values = steps, values[np.searchsorted(edges, steps) - 1]
    else:
        count = min(_GROUPS, len(shares) // _FEWEST)
        cuts = np.linspace(0, len(shares), count + 1).astype(int)
        groups = [slice(*ends) for ends in pairwise(cuts)]
        means = [_pooled(values[group], shares[group]) for group in groups]
        at, values = (edges[cuts[:-1]] + edges[cuts[1:]]) / 2, np.reshape(means, (-1, 3))
        note = f" Each mark is the mean effect and mean limits of {_FEWEST} or more units."
    if unbounded:
        note += f" Limits are infinite for {counted(unbounded, 'unit')}"
        note += "." if rows else ", left out of a mean unless they are half its weight."
    effect, low, high = values.T
    limits = padded(values, 0, result.estimate)
    endless = np.isinf(low) | np.isinf(high)
    if endless.any():
        limits = padded(limits)
    low, high = np.clip([low, high], *limits)
    thin: dict[str, Any] = {"size": float(np.clip(100 / max(len(at), 1), 0.6, 2))}
    bounded = "Mean " * (not rows) + interval_label(result._headline[1])
    layers = [
        layer("segments", *np.array([at, low, at, high])[:, part], label=name, color=color, **thin)
        for part, name, color in ((~endless, bounded, SKY), (endless, "Unbounded interval", PINK))
    ]
    size = 0.5 if len(at) > 60 else 0.9
    points = layer("points", at, effect, label="Effect", color=BLUE, size=size)
    return [*layers, ZERO, points, average_line(result)], limits, note
