"""Adding an outcome to a cohort that was read without one."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from cfmatch._types import Bools
from cfmatch.cohort import units
from cfmatch.cohort.cohort import Cohort
from cfmatch.cohort.levels import is_blank
from cfmatch.cohort.separation import refuse_outcome_copy
from cfmatch.cohort.table import Table
from cfmatch.cohort.wording import counted
from cfmatch.errors import InputError


def with_outcome(
    cohort: Cohort, data: Any, outcome: Hashable, missing: str, propensity: Hashable | None
) -> tuple[Cohort, Bools]:
    """The units that have the outcome, and which those are."""
    if outcome is None:
        raise InputError("outcome is None. Name the column that holds the outcome.")
    roles = replace(cohort.roles, outcome=outcome, missing=missing, propensity=propensity)
    columns = Table.read(data, [name for name in (outcome, propensity) if name is not None]).columns
    column = columns[outcome].take(cohort.rows)
    if missing == "error":
        units.refuse_blanks(column.sort_index(), "Pass missing='drop' to leave those rows out.")
    kept, notes = ~is_blank(column), cohort.notes
    if np.bincount(cohort.arm[kept], minlength=2).min() < 2:
        raise InputError(f"Column {outcome!r} is known for fewer than 2 units in one of the arms.")
    if not kept.all():
        cohort = cohort.take(kept)
        notes += (f"Left out {counted((~kept).sum())} where {outcome!r} is missing.",)
    y = units.read_outcome(column[kept])
    refuse_outcome_copy(cohort.x, y, cohort.encoder.names, outcome)
    known = None
    if propensity is not None:
        known = units.read_propensity(columns[propensity].take(cohort.rows))
    notes += tuple(units.outcome_notes(column))
    binary = bool(((y == 0) | (y == 1)).all())
    return replace(cohort, y=y, binary=binary, propensity=known, roles=roles, notes=notes), kept
