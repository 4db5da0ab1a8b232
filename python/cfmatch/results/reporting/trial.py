"""The report of a trial."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cfmatch.diagnostics.disclosure import FEWEST_PEOPLE
from cfmatch.report.arms import rows_of
from cfmatch.report.text import Block, Page, Table, label, number, percent, plain_answer, span
from cfmatch.results.reporting import methods, sections, units
from cfmatch.results.reporting.sections import figure, or_why_not
from cfmatch.trial.index import LinearIndex
from cfmatch.trial.study import mean_difference

if TYPE_CHECKING:
    from cfmatch.results import TrialResult


def _answer(result: "TrialResult") -> Iterator[Block]:
    study = result._study
    trial, schema = study.trial, study.history.schema
    events = np.isin((study.target * schema.scale[-1] + schema.center[-1]).round(9), (0, 1)).all()
    control, treated = map(label, trial.labels)
    among = f"among {result._remaining}, " * bool(result._remaining)
    yield f"In this trial, {among}" + plain_answer(
        result._measure,
        (f"the control, {control}", f"the treatment, {treated},"),
        *(result.estimate, result.std_error, result.conf_int),
        f"{percent(result._level)} interval",
        bool(events),
    )
    yield result._facts()
    yield from (f"Caution: {caution}" for caution in result._cautions)
    yield from sections.doubt(*result.conf_int)
    if study.on_index:
        yield (
            f"This is not a measured effect on {trial.outcome}. It is one only if the treatment "
            "acts through the surrogates alone, and they foretell it as they did in the history."
        )


def _balance(result: "TrialResult") -> Iterator[str]:
    study = result._study
    arm, foretold = study.trial.arm, study.rows.baseline[:, -1]
    gap = mean_difference(arm, foretold, study.trial.stratum).value
    if spread := np.sqrt((foretold[arm].var(ddof=1) + foretold[~arm].var(ddof=1)) / 2):
        yield (
            "In the untreated outcome that the history predicts from the covariates, treated less "
            f"control is {gap / spread:z.2f} standard deviations. The estimate adjusts for it."
        )


def _estimators(result: "TrialResult") -> Iterator[Block]:
    study = result._study
    trial = study.trial
    plain = mean_difference(trial.arm, study.target, trial.stratum, study.added_variance())
    found = {"unadjusted": plain, "adjusted by the history": study.average()}
    if not study.on_index and trial.s is not None and study.slope == 1:
        found["on the surrogate index"] = replace(study, on_index=True).average()
    rows = []
    for name, each in found.items():
        effect, precision = result._in_units(each), result.std_error
        values = (number(value, precision) for value in (effect.value, effect.std_error))
        rows.append((name, *values, span(*effect.interval(result._level), precision)))
    yield Table(("", "estimate", "SE", "interval"), rows, reported=1)


def _benefits(result: "TrialResult") -> Iterator[Block]:
    yield from result._findings()
    yield from figure(result, "effects")
    error, rows = result.std_error, []
    for row in rows_of(result.targeting()):
        cells = number(row.estimate, error), span(row.conf_low, row.conf_high, error)
        enough = np.isfinite(row.estimate) and row.units >= FEWEST_PEOPLE
        shown = cells if enough else ("–", "too few in an arm")
        rows.append((f"top {row.Index:.0%}", f"{row.units:,}", *shown))
    caption = "The effect among those predicted, out of fold, to have the largest"
    yield from figure(result, "targeting")
    yield Table(("", "units", "estimate", "interval"), rows, caption=caption)


def _methods(result: "TrialResult") -> Iterator[Block]:
    study = result._study
    history, schema, learner = study.history, study.history.schema, study.learner
    index = "logistic" if schema.binary[-1] else "linear"
    if not isinstance(history.index, LinearIndex):
        index = "a forest" + " on the covariates alone" * (not history.index.uses_surrogates)
    named = learner if isinstance(learner, str) else methods.kind_of(learner)
    yield methods.paragraph(
        f"Covariates ({len(schema.covariates):,}): {methods.names(schema.covariates)}.",
        f"The representation (method {history.method}, dimension {study.rows.phi.shape[1]}) was "
        f"fitted to a history of {history.rows:,} rows, whose outcome is {schema.outcome} and "
        f"whose surrogates are {methods.names(schema.surrogates)}.",
        f"No outcome of the trial shaped it. The surrogate index is {index}.",
        f"The average effect is the difference between the arms in {result._measure}",
        "within strata," * bool(study.trial.strata.columns),
        "after the history's prediction is subtracted"
        + (", times a slope fitted to the trial." if study.slope != 1 else "."),
        f"Intervals are {percent(result._level)}, from Student's t.",
        f"Learner of the individual effects: {named}.",
        "The seed below is the trial's; the representation does not record its own.",
    )
    yield methods.provenance(study.seed)
    if len(history.losses):
        yield from figure(result, "training")


def _units(result: "TrialResult") -> Iterator[Block]:
    table, error = result.units.dropna(), result.std_error
    if table.empty:
        yield "A trial has no neighbours to show, and this learner gives no intervals to rank by."
        return
    yield "A trial has no neighbours to show. These units' effects have the widest intervals."
    order = np.argsort((table["cate_low"] - table["cate_high"]).to_numpy(), kind="stable")
    rows = [
        (label(row.Index), number(row.cate, error), span(row.cate_low, row.cate_high, error))
        for row in rows_of(table.iloc[order[: units.MOST_UNITS]])
    ]
    yield Table(("row", "predicted effect", "interval"), rows)


def trial_report(result: "TrialResult", with_units: bool) -> Page:
    trial = result._study.trial
    parts: dict[str, Iterable[Block]] = {
        "Who took part": [f"{result._sizes}.", *trial.notes],
        "Balance": _balance(result),
        "Overlap with the history": figure(result, "overlap"),
        "The estimators side by side": or_why_not(_estimators(result)),
        "Who benefits": or_why_not(_benefits(result)),
        "What this rests on": result._assumptions(),
        "Methods": _methods(result),
        units.HEADING: or_why_not(_units(result)) if with_units else (),
    }
    lead = [*_answer(result), *[units.WARNING] * with_units]
    return Page(f"The trial's effect on {result._measure}", lead, parts)
