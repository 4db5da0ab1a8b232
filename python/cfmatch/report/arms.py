"""The printed summary of several arms."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cfmatch.report.text import aligned, number, sentence


def _range(low: float, high: float, precision: float) -> str:
    return f"{number(low, precision)} to {number(high, precision)}"


def _rows(table: pd.DataFrame) -> Iterator[Any]:
    return table.itertuples()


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

    def __str__(self) -> str:
        kind = "Risk differences" if self.binary else "Differences"
        percent = f"{100 * self.level:g}%"
        notes = [*self.notes, "The effects assume no unmeasured confounding."]
        sections = {
            f"Effects of {self.treatment} ({len(self.means)} arms) on {self.outcome}, "
            "among everyone (ATE), by AIPW": [],
            f"{kind} (all the joint intervals hold together, at {percent})": self._contrasts(),
            "Mean outcome if everyone had the arm": self._means(),
            "Matches (the intervals above measure sampling error only)": map(
                sentence, self._matches()
            ),
            "Balance": map(sentence, self._balance()),
            "Notes": map(sentence, notes),
        }
        return "\n\n".join("\n".join([title, *lines]) for title, lines in sections.items())

    def _contrasts(self) -> Iterator[str]:
        precision = self.contrasts.std_error.min()
        cells = [("", "estimate", "error", "interval alone", "joint interval", "adjusted p")] + [
            (
                "{} against {}".format(*row.Index),
                number(row.estimate, precision),
                number(row.std_error, precision),
                _range(row.conf_low, row.conf_high, precision),
                _range(row.joint_low, row.joint_high, precision),
                "< 0.001" if row.p_adjusted < 0.001 else f"{row.p_adjusted:.3f}",
            )
            for row in _rows(self.contrasts)
        ]
        return aligned(cells)

    def _means(self) -> Iterator[str]:
        precision = self.contrasts.std_error.min()
        cells = [("", "estimate", "error", "interval", "unadjusted", "units", "effective")] + [
            (
                str(row.Index),
                number(row.estimate, precision),
                number(row.std_error, precision),
                _range(row.conf_low, row.conf_high, precision),
                number(row.unadjusted, precision),
                f"{row.size:,}",
                f"{row.effective_size:,.0f}",
            )
            for row in _rows(self.means)
        ]
        return aligned(cells)

    def _matches(self) -> Iterator[str]:
        source = f"learned from {self.outcome} out of fold"
        yield f"Geometry: every arm's surface ({source}) and propensity."
        for row in _rows(self.support):
            lonely = f" It has nobody like {row.unsupported:,} of them." if row.unsupported else ""
            yield (
                f"Arm {row.Index} answers for {row.units - row.abstained:,} of the {row.units:,} "
                f"other units, with {row.neighbors:,.0f} neighbours at the median.{lonely}"
            )

    def _balance(self) -> Iterator[str]:
        for stage in ("before", "matched", "weighted"):
            sizes = self.balance[f"smd_{stage}"].abs().fillna(0)
            arm, against, name = sizes.index[sizes.argmax()]
            yield (
                f"Largest standardised difference, {stage}: {sizes.max():.2f} "
                f"({name}, {arm} against {against})."
            )
