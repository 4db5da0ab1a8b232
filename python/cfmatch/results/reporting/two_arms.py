"""The reports of a result and of a design."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cfmatch._types import Bools
from cfmatch.cohort.forgetting import without_level_names
from cfmatch.report.summary import ESTIMATORS
from cfmatch.report.text import Block, Page, Table, have, label, p_cell, percent, plain_answer
from cfmatch.results.matches import Matches
from cfmatch.results.reporting import methods, sections, units
from cfmatch.results.reporting.sections import figure, or_why_not

if TYPE_CHECKING:
    from cfmatch.results import Design, Result


def _flow(matches: Matches, abstains: Bools | None = None) -> Table:
    """Every unit counts in exactly one row under the first."""
    cohort, matched, outside = matches.cohort, matches.found.matched, matches.wanted == 0
    groups = {"Matched": matched}
    if abstains is not None:
        groups = {
            "Matched, with an individual answer": matched & ~abstains,
            "Matched, but too poorly for an individual answer": matched & abstains,
        }
    groups["Not matched: no eligible donor"] = matches.dropped
    if outside.any():
        groups["Used as a stand-in"] = outside & (matches.weights > 0)
        groups["Not used as a stand-in"] = outside & (matches.weights == 0)
    rows = [
        (name, *(f"{count:,}" for count in np.bincount(cohort.arm[who], minlength=2)[::-1]))
        for name, who in {"All units": np.ones_like(matched), **groups}.items()
    ]
    control, treated = map(label, cohort.labels)
    return Table(("", f"treated ({treated})", f"control ({control})"), rows)


def _answer(result: "Result") -> Iterator[Block]:
    summary = result._summary
    answer = plain_answer(
        str(summary.outcome),
        sections.arm_names(summary.treatment, summary.labels),
        *(result.estimate, result.std_error, result.conf_int),
        f"{percent(summary.level)} interval",
        summary.binary,
    )
    yield f"Among {summary.matching.whose}, {answer}"
    yield from summary.headline()
    source = f"The estimate is by {ESTIMATORS[summary.estimator]}. {sections.CONFOUNDING}"
    yield methods.paragraph(source, *sections.doubt(*result.conf_int))
    if lonely := summary.support.unsupported:
        yield (
            f"{have(lonely)} no counterpart in the other arm, of {summary.support.units:,.0f}. "
            "They still count in the estimate, which extrapolates for them."
        )
    yield from sections.imbalance(summary.balance, result._stage)


def _estimators(result: "Result") -> Iterator[Block]:
    summary = result._summary
    table, estimates = summary.estimators(), summary.estimates
    added = {"p": [p_cell(p) for p in estimates["p_value"]]}
    if summary.binary:
        ratios = estimates[["risk_ratio", "risk_ratio_low", "risk_ratio_high"]].to_numpy()
        added["risk ratio"] = [
            "{:.3g} ({:.3g} to {:.3g})".format(*row) if np.isfinite(row[0]) else "–"
            for row in ratios
        ]
    rows = [(*row, *more) for row, *more in zip(table.rows, *added.values(), strict=True)]
    yield replace(table, header=(*table.header, *added), rows=rows)
    yield (
        "The unadjusted difference compares the whole arms, and ignores the covariates. The "
        f"intervals measure sampling error only. {summary.bias()}"
    )


def _sensitivity(result: "Result") -> Iterator[Block]:
    page = result.sensitivity()._page()
    yield "Suppose that one confounder was missed, and that it biases the estimate all it can."
    yield from page.lead
    yield from figure(result, "sensitivity")
    for heading, blocks in page.sections.items():
        for block in blocks:
            yield replace(block, caption=heading) if isinstance(block, Table) else block


def _methods(result: "Result") -> Iterator[str]:
    analysis, matching = result._analysis, result._summary.matching
    settings = analysis.settings
    yield methods.paragraph(
        *methods.columns(analysis.cohort),
        *methods.matching(matching, settings),
        methods.abstention(settings),
        *methods.models(analysis),
        *methods.estimator(analysis),
    )
    yield methods.fingerprint(analysis.fingerprint)
    yield methods.provenance(settings.learning.seed)


def result_report(result: "Result", with_units: bool) -> Page:
    summary, analysis = result._summary, result._analysis
    parts: dict[str, Iterable[Block]] = {
        sections.WHO: [
            _flow(analysis.matches, analysis.trust.abstains),
            methods.paragraph(*summary.matching.neighbors()),
            methods.paragraph(*summary.answered()),
            *without_level_names(summary.notes),
        ],
        "Balance": sections.balance_section(result),
        "Overlap": [*figure(result, "overlap"), summary.spread()],
        "The estimators side by side": _estimators(result),
        "Sensitivity to hidden confounding": or_why_not(_sensitivity(result)),
        "Methods": _methods(result),
        units.HEADING: or_why_not(units.of_result(analysis)) if with_units else (),
    }
    title = f"The effect of {summary.treatment} on {summary.outcome}"
    lead = [*_answer(result), *[units.WARNING] * with_units]
    return Page(title, lead, parts | sections.appendix(result))


def design_report(design: "Design", with_units: bool) -> Page:
    summary, matches, settings = design._summary, design._matches, design._settings
    matching, (control, treated) = summary.matching, summary.labels
    lead = [
        f"This design matches {matching.used[1]:,} treated and {matching.used[0]:,} control "
        f"units, to estimate the effect of {summary.treatment} ({label(treated)} against "
        f"{label(control)}) among {matching.whose}.",
        "It has seen no outcome, so it holds no estimate and no sensitivity analysis.",
        *(f"Caution: {caution}" for caution in summary.cautions),
        *sections.imbalance(summary.balance, "matched"),
        *[units.WARNING] * with_units,
    ]
    neighbors = methods.paragraph(*matching.neighbors())
    parts: dict[str, Iterable[Block]] = {
        sections.WHO: [_flow(matches), neighbors, *without_level_names(summary.notes)],
        "Balance": sections.balance_section(design),
        "Overlap": figure(design, "overlap"),
        "Methods": [
            methods.paragraph(
                *methods.columns(matches.cohort), *methods.matching(matching, settings)
            ),
            methods.fingerprint(design.fingerprint),
            methods.provenance(settings.learning.seed),
        ],
        units.HEADING: units.of_design(matches) if with_units else (),
    }
    title = f"A design for the effect of {summary.treatment}"
    return Page(title, lead, parts | sections.appendix(design))
