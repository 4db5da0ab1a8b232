"""Adding an outcome to a cohort that was read without one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools
from cfmatch.cohort import units
from cfmatch.cohort.codes import refuse_codes
from cfmatch.cohort.cohort import Cohort
from cfmatch.cohort.forgetting import forget_others
from cfmatch.cohort.levels import is_blank
from cfmatch.cohort.roles import Roles
from cfmatch.cohort.separation import refuse_outcome_copy
from cfmatch.cohort.table import Table
from cfmatch.errors import InputError


def with_outcome(cohort: Cohort, data: Any, roles: Roles) -> tuple[Cohort, Bools]:
    """Return the units that have the outcome which `roles` names, and which those are."""
    outcome, propensity = roles.outcome, roles.propensity
    columns = Table.read(data, [name for name in (outcome, propensity) if name is not None]).columns
    column = columns[outcome].take(cohort.rows)
    if roles.missing == "error":
        units.refuse_blanks(column.sort_index(), "Pass missing='drop' to leave those rows out.")
    kept, notes = ~is_blank(column), cohort.notes
    if np.bincount(cohort.arm[kept], minlength=2).min() < 2:
        raise InputError(f"Column {outcome!r} is known for fewer than 2 units in one of the arms.")
    if not kept.all():
        arms = pd.Series(cohort.labels, name=roles.treatment).take(cohort.arm[~kept] * 1)
        left_out = units.without_outcome(outcome, arms)
        controls, treated, _ = units.lost_by_arm(left_out, cohort.labels)
        cohort = replace(forget_others(cohort.take(kept)), lost=(controls, treated, cohort.lost[2]))
        notes = (*cohort.notes, *units.noted(left_out, cohort.labels))
    y = units.read_outcome(column[kept])
    refuse_codes({outcome: column[kept]}, [outcome], {outcome} & {*roles.as_is}, outcome)
    refuse_outcome_copy(cohort.x, y, cohort.encoder.names, outcome)
    known = None
    if propensity is not None:
        known = units.read_propensity(columns[propensity].take(cohort.rows))
    notes += tuple(units.outcome_notes(column))
    binary = bool(((y == 0) | (y == 1)).all())
    return replace(cohort, y=y, binary=binary, propensity=known, roles=roles, notes=notes), kept
