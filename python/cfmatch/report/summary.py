"""The summaries of a result and of a design."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfmatch.diagnostics.imbalance import shapes
from cfmatch.report.matching import MatchingSummary
from cfmatch.report.text import Block, Facts, Page, Table, effect_facts, have, label, number, span

ESTIMATORS = {
    "unadjusted": "unadjusted",
    "matching": "plain matching",
    "corrected": "corrected matching",
    "aipw": "AIPW",
}
STAGES = {"before": "before matching", "matched": "after matching", "weighted": "with AIPW weights"}
_CORRECTED = " That is not a bound on the reported estimate, which corrects for it."


def largest_differences(balance: pd.DataFrame) -> Iterator[str]:
    """`balance` is indexed by covariate, or by arm, other arm and covariate."""

    def worst(sizes: pd.Series, shown: pd.Series) -> str:
        where = sizes.index[at := int(sizes.argmax())]
        if sizes.index.nlevels > 1:
            where = f"{where[2]}, {label(where[0])} against {label(where[1])}"
        return f"{shown.iloc[at]:.2f} ({where})"

    for stage, when in STAGES.items():
        if f"smd_{stage}" not in balance or balance.empty:
            continue
        sizes, shape = balance[f"smd_{stage}"].abs().fillna(0), shapes(balance, stage)
        parts = [f"Largest standardised difference {when}: {worst(sizes, sizes)}"]
        if shape["spread"].notna().any():
            parts.append(f"most unequal variance ratio: {worst(shape['spread'], shape['ratio'])}")
        if shape["ks"].notna().any():
            parts.append(f"largest Kolmogorov-Smirnov distance: {worst(shape['ks'], shape['ks'])}")
        yield "; ".join(parts) + "."


def _contrast(treatment: Hashable, labels: tuple[Any, Any]) -> str:
    return f"{treatment} ({label(labels[1])} against {label(labels[0])})"


@dataclass(frozen=True)
class DesignSummary:
    treatment: Hashable
    labels: tuple[Any, Any]
    matching: MatchingSummary
    balance: pd.DataFrame
    notes: tuple[str, ...]
    cautions: tuple[str, ...]

    def page(self) -> Page:
        sections = {
            "Matches": self.matching.lines(),
            "Balance": largest_differences(self.balance),
            "Notes": self.notes,
        }
        effect = f"the effect of {_contrast(self.treatment, self.labels)}"
        lead = [f"Caution: {caution}" for caution in self.cautions]
        return Page(f"Design for {effect}, among {self.matching.whose}", lead, sections)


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
    cautions: tuple[str, ...] = ()

    def page(self) -> Page:
        sections: dict[str, Any] = {
            "Estimators": [self.estimators()],
            "Matches": [*self.matching.lines(), self.spread(), self.bias()],
            "Support (the intervals above measure sampling error only)": self.answered(),
            "Balance": largest_differences(self.balance),
            "Notes": [*self.notes, "The effect assumes no unmeasured confounding."],
        }
        effect = f"Effect of {_contrast(self.treatment, self.labels)} on {self.outcome}"
        return Page(f"{effect}, among {self.matching.whose}", self.headline(), sections)

    @property
    def reported(self) -> Any:
        return self.estimates.loc[self.estimator]

    def show(self, value: float) -> str:
        return number(value, self.reported.std_error)

    def headline(self) -> Iterator[Block]:
        row, kind = self.reported, "risk difference" * self.binary
        limits = row.conf_low, row.conf_high
        yield effect_facts(row.estimate, row.std_error, limits, row.p_value, self.level, kind)
        for ratio in ("risk_ratio", "odds_ratio") if self.binary else ():
            value, low, high = row[[ratio, f"{ratio}_low", f"{ratio}_high"]]
            name = ratio.replace("_", " ")
            if math.isfinite(value):
                yield Facts([f"{name} {value:.3g}", f"interval {low:.3g} to {high:.3g}"])
            else:
                yield Facts([f"no {name}: an arm's risk is estimated at 0 or 1"])
        means = f"{self.show(row.mean_treated)} if treated, {self.show(row.mean_control)} if not"
        yield Facts([f"mean outcome {means}"])
        yield from (f"Caution: {caution}" for caution in self.cautions)

    def estimators(self) -> Table:
        rows = [
            (
                ESTIMATORS[str(name)],
                self.show(row.estimate),
                self.show(row.std_error),
                span(row.conf_low, row.conf_high, self.reported.std_error),
            )
            for name, row in self.estimates.iterrows()
        ]
        reported = list(self.estimates.index).index(self.estimator)
        return Table(("", "estimate", "SE", "interval"), rows, reported)

    def spread(self) -> str:
        support = self.support
        sizes = (
            f"Effective sample size: {support.effective_treated:,.0f} treated and "
            f"{support.effective_control:,.0f} controls."
        )
        if not self.matching.rules.replace:
            return sizes
        return f"{sizes} The most used donor stands in for {support.heaviest_reuse:,.1f} units."

    def bias(self) -> str:
        bias = f"matching's bias is at most about {self.show(self.support.matching_bias_bound)}."
        if (epsilon := self.matching.rules.epsilon) is None:
            return f"Plain {bias}" + _CORRECTED * (self.estimator != "matching")
        return (
            f"If, as epsilon says, this geometry's distances are within {epsilon:g} of "
            f"the true ones, in the outcome's units, then plain {bias}"
        )

    def answered(self) -> Iterator[str]:
        support = self.support
        yield f"Individual answers for {support.answered:,.0f} of {support.units:,.0f} units."
        if support.unsupported:
            yield f"{have(support.unsupported)} no support: the other arm has nobody like them."
        if (doubtful := support.abstained - support.unsupported) > 0:
            yield f"{have(doubtful)} stand-ins whose error may be too large."
        if support.abstained:
            yield "Matched units without an individual answer still count in the estimate."
        if support.abstained and math.isfinite(support.answered_estimate):
            limits = support.answered_conf_low, support.answered_conf_high
            yield (
                "Effect among the answered units alone, which is not the "
                f"{self.matching.estimand}: {self.show(support.answered_estimate)} "
                f"({span(*limits, self.reported.std_error)}), by corrected matching."
            )
