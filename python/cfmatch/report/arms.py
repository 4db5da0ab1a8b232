"""The summary of several arms."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfmatch.cohort.wording import counted
from cfmatch.report.summary import largest_differences
from cfmatch.report.text import Page, Table, label, number, p_cell, percent, span


def rows_of(table: pd.DataFrame) -> Iterator[Any]:
    return table.itertuples()


def against(pair: tuple[Any, ...]) -> str:
    return f"{label(pair[0])} against {label(pair[1])}"


@dataclass(frozen=True)
class ArmsSummary:
    treatment: Hashable
    outcome: Hashable
    binary: bool
    level: float
    contrasts: pd.DataFrame
    means: pd.DataFrame
    support: pd.DataFrame
    balance: pd.DataFrame
    notes: tuple[str, ...]
    whose: str

    def page(self) -> Page:
        contrasts, means = self.contrasts_table(), self.means_table()
        sections: dict[str, Any] = {
            contrasts.caption: [Table(contrasts.header, contrasts.rows)],
            means.caption: [Table(means.header, means.rows)],
            "Matches (the intervals above measure sampling error only)": self.matches(),
            "Balance": largest_differences(self.balance),
            "Notes": [*self.notes, "The effects assume no unmeasured confounding."],
        }
        effects = f"Effects of {self.treatment} ({len(self.means)} arms) on {self.outcome}"
        return Page(f"{effects}, among {self.whose}, by AIPW", (), sections)

    def contrasts_table(self) -> Table:
        precision = self.contrasts.std_error.min()
        rows = [
            (
                against(row.Index),
                number(row.estimate, precision),
                number(row.std_error, precision),
                span(row.conf_low, row.conf_high, precision),
                span(row.joint_low, row.joint_high, precision),
                p_cell(row.p_adjusted),
            )
            for row in rows_of(self.contrasts)
        ]
        kind = "Risk differences" if self.binary else "Differences"
        caption = f"{kind} (all the joint intervals hold together, at {percent(self.level)})"
        header = "", "estimate", "SE", "interval alone", "joint interval", "adjusted p"
        return Table(header, rows, caption=caption)

    def means_table(self) -> Table:
        precision = self.contrasts.std_error.min()
        rows = [
            (
                label(row.Index),
                number(row.estimate, precision),
                number(row.std_error, precision),
                span(row.conf_low, row.conf_high, precision),
                number(row.unadjusted, precision),
                f"{row.size:,}",
                f"{row.effective_size:,.0f}",
            )
            for row in rows_of(self.means)
        ]
        header = "", "estimate", "SE", "interval", "unadjusted", "units", "effective"
        return Table(header, rows, caption="Mean outcome if everyone had the arm")

    @property
    def geometry(self) -> str:
        source = f"learned from {self.outcome} out of fold"
        return f"Geometry: every arm's surface ({source}) and propensity."

    def matches(self) -> Iterator[str]:
        yield self.geometry
        for row in rows_of(self.support):
            lonely = f" It has nobody like {row.unsupported:,} of them." if row.unsupported else ""
            yield (
                f"Arm {label(row.Index)} answers for {row.units - row.abstained:,} of the "
                f"{row.units:,} other units, with {counted(round(row.neighbors), 'neighbour')} "
                f"at the median.{lonely}"
            )
