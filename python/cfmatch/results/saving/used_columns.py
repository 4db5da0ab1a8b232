"""What a saved result keeps of the user's table."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.cohort import Cohort
from cfmatch.cohort.table import Table
from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError


def analysed_only(frame: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Return input columns that hold nothing of the rows which took no part.

    Those rows repeat an analysed one, which keeps every column's type and every row's position.
    """
    if len(cohort.rows) >= len(frame):
        return frame
    shown = np.full(len(frame), cohort.rows[0])
    shown[cohort.rows] = cohort.rows
    return frame.take(shown).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class UsedColumns:
    """The columns with a role that the cohort holds only in coded form, in input order."""

    columns: pd.DataFrame

    @classmethod
    def of(cls, cohort: Cohort, data: Any) -> "UsedColumns":
        if isinstance(data, cls):
            return data
        roles = cohort.roles
        held = (roles.treatment, roles.outcome, roles.id, *roles.covariates)
        names = [name for name in roles.used if name not in held]
        read = Table.read(data, names).columns if names else {}
        frame = pd.DataFrame(dict(enumerate(read.values())), copy=False)
        frame.columns = pd.Index(names, dtype=object, tupleize_cols=False)
        return cls(analysed_only(frame, cohort))

    def holding(self, cohort: Cohort, column: Hashable) -> pd.DataFrame:
        for frame in (cohort.covariates, self.columns):
            if column in list(frame.columns):
                return frame
        raise InputError(
            f"Column {column!r} was not saved: a file holds only the columns that were used, "
            f"{listed([*cohort.covariates, *self.columns])}. "
            f"Give the table again: by({column!r}, data=table)."
        )
