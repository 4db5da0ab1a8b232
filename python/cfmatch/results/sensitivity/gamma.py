"""Rosenbaum's Γ for a result, where its test is valid."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch.inference.rosenbaum import SetTest
from cfmatch.report.text import Block, Table, p_cell
from cfmatch.results.analysis import Analysis

_SHOWN = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0)
_FEW_SETS = 20


@dataclass(frozen=True)
class Gamma:
    value: float = math.nan
    p_values: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()

    def table(self) -> pd.DataFrame:
        index = pd.Index(_SHOWN[: len(self.p_values)], name="gamma", dtype=float)
        return pd.DataFrame({"p_value": np.array(self.p_values)}, index=index)

    def blocks(self, level: float) -> Iterator[Block]:
        verdict = (
            f"rejects until a confounder multiplies the odds of treatment by {self.value:.2f}"
            if self.value > 1
            else "does not reject, even with no confounder"
        )
        test = f"At {100 * (1 - level):.3g}%, the test of no effect within matched sets"
        yield f"{test} {verdict}."
        rows = [(f"Gamma = {g:g}", p_cell(p)) for g, p in self.table().p_value.items()]
        yield Table(("", "largest p-value"), rows)


def _obstacle(analysis: Analysis) -> str | None:
    cohort, matched = analysis.cohort, analysis.matching_weights > 0
    if np.ptp(cohort.weights[matched]) > 0:
        return "its test cannot use sampling weights"
    if analysis.settings.geometry.uses_outcomes and analysis.embedding.place is None:
        return "each unit's own outcome chose its matches"
    if cohort.cluster is not None and np.bincount(cohort.cluster[matched]).max() > 1:
        return "its test needs independent units, and some matched units share a cluster"
    return None


def rosenbaum(analysis: Analysis, estimate: float) -> Gamma:
    """For an effect of the same sign as `estimate`."""
    cohort, settings, found = analysis.cohort, analysis.settings, analysis.found
    if settings.rules.replace:
        return Gamma()
    if obstacle := _obstacle(analysis):
        return Gamma(notes=(f"Rosenbaum's Gamma is not given: {obstacle}.",))
    heads, donors, _, _ = found.pairs(np.flatnonzero(found.matched))
    sign = 1 if (estimate >= 0) == cohort.arm[heads[0]] else -1
    test = SetTest.of(sign * cohort.y, heads, donors, cohort.binary)
    notes = [
        "Gamma tests the raw outcomes, so it also counts any imbalance left in the matched sets."
    ]
    if settings.geometry.uses_outcomes:
        notes.append("Gamma is approximate, since models of the outcome shaped the matches.")
    if test.informative < _FEW_SETS:
        notes.append(
            f"Gamma is rough: the outcomes differ in only {test.informative} matched sets."
        )
    return Gamma(test.largest_gamma(settings.level), tuple(map(test.p_value, _SHOWN)), tuple(notes))
