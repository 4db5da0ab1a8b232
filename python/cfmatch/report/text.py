"""The printed summary."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import pandas as pd

from cfmatch.report.matching import MatchingSummary

ESTIMATORS = {
    "unadjusted": "unadjusted",
    "matching": "plain matching",
    "corrected": "corrected matching",
    "aipw": "AIPW",
}
_WIDTH = 88


def number(value: float, precision: float) -> str:
    """`value`, to the digits that show `precision` with three figures."""
    if not (precision > 0 and math.isfinite(precision)):
        return f"{value:.4g}"
    places = 2 - math.floor(math.log10(precision))
    return f"{value:z,.{max(places, 0)}f}" if -10 < places < 8 else f"{value:.3e}"


def sentence(text: str) -> str:
    return fill(text, _WIDTH, initial_indent="  ", subsequent_indent="    ")


def p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def aligned(cells: Sequence[Sequence[str]]) -> Iterator[str]:
    """Rows of a table: names to the left, the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *rest in cells:
        yield "  " + "   ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip()


def _page(headline: str, sections: Mapping[str, Iterable[str]]) -> str:
    blocks = [[title, *lines] for title, lines in sections.items()]
    return "\n\n".join([headline, *("\n".join(block) for block in blocks if len(block) > 1)])


def _largest_differences(balance: pd.DataFrame) -> Iterator[str]:
    for stage in ("before", "matched", "weighted"):
        if f"smd_{stage}" in balance:
            sizes = balance[f"smd_{stage}"].abs().fillna(0)
            yield f"Largest standardised difference, {stage}: {sizes.max():.2f} ({sizes.idxmax()})."


@dataclass(frozen=True)
class DesignSummary:
    treatment: Hashable
    labels: tuple[Any, Any]
    matching: MatchingSummary
    balance: pd.DataFrame
    notes: tuple[str, ...]

    def __str__(self) -> str:
        control, treated = self.labels
        sections = {
            "Matches": map(sentence, self.matching.lines()),
            "Balance": map(sentence, _largest_differences(self.balance)),
            "Notes": map(sentence, self.notes),
        }
        effect = f"the effect of {self.treatment} ({treated} against {control})"
        return _page(f"Design for {effect}, among {self.matching.whose}", sections)


@dataclass(frozen=True)
class Summary:
    treatment: Hashable
    outcome: Hashable
    labels: tuple[Any, Any]
    binary: bool
    estimator: str
    level: float
    estimates: pd.DataFrame
    balance: pd.DataFrame
    matching: MatchingSummary
    support: pd.Series
    notes: tuple[str, ...]

    def __str__(self) -> str:
        sections = {
            "Estimators": self._estimators(),
            "Matches": map(sentence, self._matches()),
            "Support (the intervals above measure sampling error only)": map(
                sentence, self._support()
            ),
            "Balance": map(sentence, _largest_differences(self.balance)),
            "Notes": map(sentence, [*self.notes, "The effect assumes no unmeasured confounding."]),
        }
        return _page("\n".join(self._headline()), sections)

    def _show(self, value: float) -> str:
        return number(value, self.estimates.loc[self.estimator, "std_error"])

    def _interval(self, row: pd.Series) -> str:
        return f"{self._show(row.conf_low)} to {self._show(row.conf_high)}"

    def _headline(self) -> Iterator[str]:
        row = self.estimates.loc[self.estimator]
        control, treated = self.labels
        yield (
            f"Effect of {self.treatment} ({treated} against {control}) on {self.outcome}, "
            f"among {self.matching.whose}"
        )
        kind = "risk difference " if self.binary else ""
        yield (
            f"  {kind}{self._show(row.estimate)}   {100 * self.level:g}% interval "
            f"{self._interval(row)}   standard error {self._show(row.std_error)}   "
            f"{p_text(row.p_value)}"
        )
        for ratio in ("risk_ratio", "odds_ratio") if self.binary else ():
            value, low, high = row[[ratio, f"{ratio}_low", f"{ratio}_high"]]
            if math.isfinite(value):
                yield f"  {ratio.replace('_', ' ')} {value:.3g}   interval {low:.3g} to {high:.3g}"
            else:
                yield f"  no {ratio.replace('_', ' ')}: an arm's risk is estimated at 0 or 1"
        yield (
            f"  mean outcome {self._show(row.mean_treated)} if treated, "
            f"{self._show(row.mean_control)} if not"
        )

    def _estimators(self) -> Iterator[str]:
        cells = [("", "estimate", "error", "interval", "")] + [
            (
                ESTIMATORS[str(name)],
                self._show(row.estimate),
                self._show(row.std_error),
                self._interval(row),
                "<- reported" if name == self.estimator else "",
            )
            for name, row in self.estimates.iterrows()
        ]
        return aligned(cells)

    def _matches(self) -> Iterator[str]:
        yield from self.matching.lines()
        support = self.support
        yield (
            f"Effective sample size: {support.effective_treated:,.0f} treated and "
            f"{support.effective_control:,.0f} controls. The most used donor stands in for "
            f"{support.heaviest_reuse:,.1f} units."
        )
        bias = f"matching's bias is at most about {self._show(support.matching_bias_bound)}."
        if (epsilon := self.matching.rules.epsilon) is None:
            yield f"Plain {bias}"
        else:
            yield (
                f"If, as epsilon says, this geometry's distances are within {epsilon:g} of "
                f"the true ones, in the outcome's units, then plain {bias}"
            )

    def _support(self) -> Iterator[str]:
        support = self.support
        yield f"Answered for {support.answered:,.0f} of {support.units:,.0f} units."
        if support.unsupported:
            yield f"{support.unsupported:,.0f} have no support: the other arm has nobody like them."
        if (doubtful := support.abstained - support.unsupported) > 0:
            yield f"{doubtful:,.0f} have stand-ins whose error may be too large."
        if support.abstained and math.isfinite(support.answered_estimate):
            yield (
                "Effect among the answered units alone, which is not the "
                f"{self.matching.estimand}: "
                f"{self._show(support.answered_estimate)} ({self._show(support.answered_conf_low)} "
                f"to {self._show(support.answered_conf_high)}), by corrected matching."
            )
