"""A trial's targeting, how its history was learned, and whether that history covers it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cfmatch._types import Floats
from cfmatch.diagnostics.disclosure import FEWEST_PEOPLE, inner_levels
from cfmatch.errors import InputError
from cfmatch.report.plots import Axis, Chart, layer
from cfmatch.report.plots.chart import BLUE, ORANGE, SKY
from cfmatch.results.charts.common import INNER, ZERO, boxes, interval_label, listing
from cfmatch.results.charts.effects import average_line, trial_label
from cfmatch.trial import published
from cfmatch.trial.pretraining import PHI_LEVELS, Pretrained

if TYPE_CHECKING:
    from cfmatch.results.representation import Representation
    from cfmatch.results.trial_result import TrialResult

_MOST_AXES = 12
_MOST_STEPS = 500
_SHOWN = (0.05, 0.25, 0.5, 0.75, 0.95)


def targeting(result: "TrialResult", *, rows: bool = True) -> Chart:
    table = result.targeting()
    table = table[rows | (table.units >= FEWEST_PEOPLE)]
    at, interval = table.index.to_numpy(), interval_label(result._level)
    layers = (
        ZERO,
        layer(
            "segments", at, table.conf_low, at, table.conf_high, label=interval, color=SKY, size=2
        ),
        layer("points", at, table.estimate, label="Mean effect in the share", color=BLUE, size=1.2),
        average_line(result),
    )
    subtitle = (
        "Units are ranked out of fold. If the ranking is real, the effect falls to the right."
    )
    if not np.isfinite(table.conf_low).all():
        subtitle += " A share with too few units in an arm has no interval."
    return Chart(
        "The effect where it is predicted to be largest",
        subtitle,
        Axis("Top share by predicted effect", (0.1, 1.05), tuple(at), percent=True),
        Axis(trial_label(result)),
        layers,
    )


def training_of_result(result: "TrialResult") -> Chart:
    return _training(result._study.history)


def training(representation: "Representation") -> Chart:
    return _training(representation._model)


def _training(model: Pretrained) -> Chart:
    title, losses = "Learning the representation", model.losses
    if not len(losses):
        subtitle = f"The {model.method!r} method is fitted in one step, and has no training curve."
        return Chart(title, subtitle, Axis(ticks=()), Axis(ticks=()), (), height=2.0)
    kept = int(losses.argmin())
    error = "Validation error (standardised mean square)"
    if model.method in published.METHODS:
        subtitle, step, error = "The loss on the rows that trained it.", "Epoch", "Training loss"
        kept = len(losses)
    elif len(model.baseline.matrices) > 1:
        subtitle, step = "The network's error on held-out rows of the history.", "Round of 20 steps"
    else:
        subtitle = "The linear map's error in the surrogates and outcome of held-out rows."
        subtitle += " A network did not fit them clearly better." * (model.method == "auto")
        step, kept = "Dimensions", len(model.baseline.matrices[0]) - 1
    at = np.unique(np.linspace(1, len(losses), _MOST_STEPS).round().astype(int))
    dots = at if len(at) <= 30 else at[:0]
    layers = (
        layer("line", at, losses[at - 1], color=BLUE),
        layer("points", dots, losses[dots - 1], color=BLUE, size=0.8),
        layer(
            "points",
            kept + 1,
            losses[kept : kept + 1],
            label="Kept",
            color=ORANGE,
            marker="diamond",
            size=1.4,
        ),
    )
    ticks = tuple(map(float, at)) if len(at) <= 12 else None
    return Chart(title, subtitle, Axis(step, ticks=ticks), Axis(error), layers)


def overlap_of_result(result: "TrialResult", *, rows: bool = True) -> Chart:
    return _cohorts(result._study.history, result._study.rows.phi, rows)


def overlap(representation: "Representation", *, trial: Any, rows: bool = True) -> Chart:
    phi = representation.transform(trial).to_numpy()
    if not len(phi):
        raise InputError("trial has no rows. Give the table of the trial's covariates.")
    return _cohorts(representation._model, phi, rows)


def _cohorts(model: Pretrained, phi: Floats, rows: bool) -> Chart:
    known = model.phi_quantiles
    past = np.transpose([np.interp(_SHOWN, PHI_LEVELS, column) for column in known.T])
    outside = ((phi < known[0]) | (phi > known[-1])).mean(axis=0)
    # One scale for all dimensions: the history's 5th and 95th percentiles are 2 apart.
    half = (past[-1] - past[0]) / 2
    past, now = (
        (q - past[2]) / np.where(half > 0, half, 1)
        for q in (
            past,
            np.quantile(phi, _SHOWN if rows else inner_levels(_SHOWN, len(phi)), axis=0),
        )
    )
    shown = np.sort(np.argsort(-outside, kind="stable")[:_MOST_AXES])
    at, names, height = listing((f"phi{i} ({outside[i]:.0%} outside)" for i in shown), 0.4)
    layers = (
        *boxes(past[:, shown], at + 0.17, f"History: {model.rows:,}", BLUE),
        *boxes(now[:, shown], at - 0.17, f"Trial: {len(phi):,}", ORANGE),
    )
    subtitle = (
        "The median, middle half and middle 90% of each dimension. “Outside” is the trial's share "
        "beyond the history's middle 99%. Dimensions can overlap singly and not jointly."
    ) + INNER * (not rows)
    if len(shown) < len(outside):
        subtitle += f" These are the {len(shown)} of {len(outside):,} with the most outside."
    x = Axis("Distance from the history's median, in halves of its middle 90%")
    return Chart("Overlap of trial and history", subtitle, x, names, layers, height=height)
