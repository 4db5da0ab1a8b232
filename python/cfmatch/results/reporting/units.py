"""The one section that holds identifiers and rows."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from cfmatch._types import Ints
from cfmatch.report.text import Block, Table, label
from cfmatch.results.analysis import Analysis
from cfmatch.results.matches import Matches

HEADING = "The least supported units"
WARNING = "This report holds identifiers and rows of the data."
MOST_UNITS = 10
_NEIGHBORS = 5
_COVARIATES = 12
_LETTERS = 60


def _value(value: object) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "missing"
    if isinstance(value, Real) and not isinstance(value, int | np.integer):
        number = float(value)
        return f"{number:z,.0f}" if 1000 <= abs(number) < 1e15 else f"{number:z.4g}"
    return str(value)[:_LETTERS]


def _beside_neighbors(matches: Matches, unit: int, about: str) -> Table:
    cohort = matches.cohort
    _, donors, weight, distance = matches.found.pairs(np.array([unit]))
    members = np.r_[unit, donors[:_NEIGHBORS]]
    rows = cohort.rows[members]
    ids = [label(each) for each in cohort.ids.take(rows)]
    cells: list[Sequence[str]] = [
        (name, "", *map(_value, values[:_NEIGHBORS]))
        for name, values in (("match weight", weight), ("match distance", distance))
    ]
    if cohort.roles.outcome is not None:
        cells.append((f"{cohort.roles.outcome} (outcome)", *map(_value, cohort.y[members])))
    for name, column in cohort.covariates.iloc[:, :_COVARIATES].take(rows).items():
        cells.append((str(name), *map(_value, column)))
    shown = f"the nearest {_NEIGHBORS} of " * (len(donors) > _NEIGHBORS)
    whom = "one neighbour" if len(donors) == 1 else f"{len(donors):,} neighbours"
    caption = f"Unit {ids[0]} ({about}), beside {shown}its {whom}"
    return Table(("row" if cohort.roles.id is None else "id", *ids), cells, caption=caption)


def _tables(matches: Matches, order: Ints, about: Callable[[int], str], most: int) -> list[Table]:
    worst = order[matches.found.matched[order]][:most]
    return [_beside_neighbors(matches, unit, about(unit)) for unit in worst]


def introduction(matches: Matches, first: str) -> Iterator[str]:
    yield f"Of the units that have neighbours, {first} come first."
    if (count := matches.cohort.covariates.shape[1]) > _COVARIATES:
        yield f"The first {_COVARIATES} of {count:,} covariates are shown."


def least_supported(analysis: Analysis, where: Callable[[int], str], most: int) -> list[Table]:
    trust = analysis.trust

    def about(unit: int) -> str:
        status = "no support" if trust.unsupported[unit] else "has support"
        answer = "abstained" if trust.abstains[unit] else "answered"
        return f"{where(unit)}; {status}, {answer}; bias bound {_value(trust.bias_bound[unit])}"

    order = np.lexsort([-trust.bias_bound, ~trust.unsupported])
    return _tables(analysis.matches, order, about, most)


def _arm_of(matches: Matches) -> Callable[[int], str]:
    return lambda unit: "treated" if matches.cohort.arm[unit] else "control"


BY_SUPPORT = "those without support and then those with the largest bound on their bias"


def of_result(analysis: Analysis) -> Iterator[Block]:
    yield from introduction(analysis.matches, BY_SUPPORT)
    yield from least_supported(analysis, _arm_of(analysis.matches), MOST_UNITS)


def of_design(matches: Matches) -> Iterator[Block]:
    yield from introduction(matches, "those furthest from them")
    order = np.argsort(-matches.found.distance, kind="stable")
    yield from _tables(matches, order, _arm_of(matches), MOST_UNITS)
