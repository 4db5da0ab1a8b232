"""The report of several arms."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from cfmatch.cohort.forgetting import without_level_names
from cfmatch.report.arms import ArmsSummary, against, rows_of
from cfmatch.report.text import Block, Page, Table, label, number, percent, plain_answer
from cfmatch.results.reporting import methods, sections, units
from cfmatch.results.reporting.sections import figure, or_why_not

if TYPE_CHECKING:
    from cfmatch.results import ArmsResult


def _answer(summary: ArmsSummary) -> Iterator[str]:
    """Each arm against the control, in the arms' order: picking the largest would flatter it."""
    for at, row in enumerate(rows_of(summary.contrasts.iloc[: len(summary.means) - 1])):
        answer = plain_answer(
            str(summary.outcome),
            sections.arm_names(summary.treatment, row.Index[::-1]),
            *(row.estimate, row.std_error, (row.joint_low, row.joint_high)),
            f"joint {percent(summary.level)} interval",
            summary.binary,
        )
        yield f"T{answer[1:]}" if at else f"Among {summary.whose}, {answer}"


def _cautions(summary: ArmsSummary) -> Iterator[str]:
    yield f"Each estimate is by AIPW. {sections.CONFOUNDING}"
    if summary.support["unsupported"].any():
        yield (
            "Some units have no counterpart in some arm. They still count in the estimates, "
            "which extrapolate for them."
        )
    yield from sections.imbalance(summary.balance, "weighted")


def _flow(summary: ArmsSummary) -> Table:
    rows = []
    for row, size in zip(rows_of(summary.support), summary.means["size"], strict=True):
        counts = size, row.units, row.units - row.abstained, row.abstained, row.neighbors
        rows.append((label(row.Index), *(f"{count:,.0f}" for count in counts)))
    header = "arm", "its units", "other units", "answered", "abstained", "median neighbours"
    return Table(header, rows, caption="Each arm as a source of stand-ins for the other units")


def _estimators(result: "ArmsResult", summary: ArmsSummary) -> Iterator[Block]:
    yield summary.contrasts_table()
    yield from figure(result, "contrasts")
    plain = dict(zip(summary.means.index, summary.means["unadjusted"], strict=True))
    precision, rows = summary.contrasts.std_error.min(), []
    for row in rows_of(summary.contrasts):
        values = plain[row.Index[0]] - plain[row.Index[1]], row.estimate
        rows.append((against(row.Index), *(number(value, precision) for value in values)))
    yield Table(("", "unadjusted", "AIPW"), rows, caption="Before and after adjustment")
    yield summary.means_table()


def _methods(result: "ArmsResult", summary: ArmsSummary) -> Iterator[str]:
    analysis = result._analyses[0]
    settings = analysis.settings
    yield methods.paragraph(
        *methods.columns(analysis.cohort),
        summary.geometry,
        "Every unit is matched in every other arm, to nearest neighbours with replacement.",
        methods.neighbors(settings),
        methods.abstention(settings),
        *methods.models(analysis, two_arms=False),
        *methods.estimator(analysis),
        "The joint intervals and adjusted p-values allow for all the comparisons.",
    )
    yield methods.fingerprint(None)
    yield methods.provenance(settings.learning.seed)


def _units(result: "ArmsResult") -> Iterator[Block]:
    arms = result._scores.arms
    yield from units.introduction(result._analyses[0].matches, units.BY_SUPPORT)
    for arm in arms.shown:

        def where(unit: int, arm: int = arm) -> str:
            received = label(arms.labels[arms.received[unit]])
            return f"in arm {received}, matched in arm {label(arms.labels[arm])}"

        most = max(units.MOST_UNITS // len(arms.shown), 1)
        yield from units.least_supported(result._analyses[arm], where, most)


def arms_report(result: "ArmsResult", with_units: bool) -> Page:
    summary = result._summary
    parts: dict[str, Iterable[Block]] = {
        sections.WHO: [_flow(summary), *without_level_names(summary.notes)],
        "Balance": sections.balance_section(result),
        "Overlap": figure(result, "overlap"),
        "The estimates side by side": _estimators(result, summary),
        "Sensitivity to hidden confounding": [
            "Not computed: the bounds are for two arms. To get them, pass the rows of two arms "
            "to match; its population is then those rows."
        ],
        "Methods": _methods(result, summary),
        units.HEADING: or_why_not(_units(result)) if with_units else (),
    }
    answers = list(_answer(summary))
    lead = [
        " ".join(answers[:3]),
        *answers[3:],
        *_cautions(summary),
        *[units.WARNING] * with_units,
    ]
    title = f"The effects of {summary.treatment} on {summary.outcome}"
    return Page(title, lead, parts | sections.appendix(result))
