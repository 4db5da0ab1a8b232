"""The one section that holds identifiers and rows."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cfmatch._types import Ints
from cfmatch.report.text import Block, Table, label
from cfmatch.results.analysis import Analysis
from cfmatch.results.matches import Matches
from cfmatch.results.reporting.cells import shown

HEADING = "The least supported units"
WARNING = "This report holds identifiers and rows of the data."
MOST_UNITS = 10
_NEIGHBORS = 5
_COVARIATES = 12


def _beside_neighbors(matches: Matches, unit: int, about: str) -> Table:
    cohort = matches.cohort
    _, donors, weight, distance = matches.found.pairs(np.array([unit]))
    members = np.r_[unit, donors[:_NEIGHBORS]]
    rows = cohort.rows[members]
    ids = [label(each) for each in cohort.ids.take(rows)]
    cells: list[Sequence[str]] = [
        (name, "", *map(shown, values[:_NEIGHBORS]))
        for name, values in (("match weight", weight), ("match distance", distance))
    ]
    if cohort.roles.outcome is not None:
        cells.append((f"{cohort.roles.outcome} (outcome)", *map(shown, cohort.y[members])))
    media = {each.column: each for each in cohort.roles.media}
    for at, (name, column) in enumerate(cohort.covariates.take(rows).items()):
        if at < _COVARIATES or name in media:
            cells.append((str(name), *(shown(value, media.get(name)) for value in column)))
    some = f"the nearest {_NEIGHBORS} of " * (len(donors) > _NEIGHBORS)
    whom = "one neighbour" if len(donors) == 1 else f"{len(donors):,} neighbours"
    caption = f"Unit {ids[0]} ({about}), beside {some}its {whom}"
    return Table(("row" if cohort.roles.id is None else "id", *ids), cells, caption=caption)


def _tables(matches: Matches, order: Ints, about: Callable[[int], str], most: int) -> list[Table]:
    worst = order[matches.found.matched[order]][:most]
    return [_beside_neighbors(matches, unit, about(unit)) for unit in worst]


def introduction(matches: Matches, first: str) -> Iterator[str]:
    yield f"Of the units that have neighbours, {first} come first."
    if (count := matches.cohort.covariates.shape[1]) > _COVARIATES:
        others = ", and every embedded one" * bool(matches.cohort.roles.media)
        yield f"The first {_COVARIATES} of {count:,} covariates are shown{others}."


def least_supported(analysis: Analysis, where: Callable[[int], str], most: int) -> list[Table]:
    trust = analysis.trust

    def about(unit: int) -> str:
        status = "no support" if trust.unsupported[unit] else "has support"
        answer = "abstained" if trust.abstains[unit] else "answered"
        return f"{where(unit)}; {status}, {answer}; bias bound {shown(trust.bias_bound[unit])}"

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
