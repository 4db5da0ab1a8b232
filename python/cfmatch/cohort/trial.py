"""A randomised trial, read in the terms of a history."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import units
from cfmatch.cohort.history import Schema
from cfmatch.cohort.levels import is_blank, read_levels
from cfmatch.cohort.roles import Roles, as_names
from cfmatch.cohort.table import Columns, Table, column_names
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError

_FEWEST_PER_ARM = 5


@dataclass(frozen=True)
class Strata:
    """The combinations of levels within which treatment was randomised."""

    columns: tuple[Hashable, ...]
    keys: tuple[str, ...]

    @staticmethod
    def keys_of(columns: Columns, names: tuple[Hashable, ...], rows: int) -> Any:
        keys = np.full(rows, "", dtype=object)
        for name in names:
            levels = read_levels(columns[name])
            keys += np.array([f"{name}={v} " for v in (*levels.names, "(missing)")], object)[
                levels.codes
            ]
        return keys

    def read(self, table: Any) -> Ints:
        """Each row's stratum; -1 for one that the trial did not have."""
        found = Table.read(table, self.columns)
        return pd.Index(self.keys).get_indexer(
            self.keys_of(found.columns, self.columns, len(found.index))
        )


@dataclass(frozen=True, eq=False, repr=False)
class Trial:
    """Rows in an order that depends on their contents. `y` is in the history's standard units."""

    x: Floats
    arm: Bools
    s: Floats | None
    y: Floats | None
    stratum: Ints
    strata: Strata
    outcome: Hashable
    labels: tuple[object, object]
    rows: Ints
    index: pd.Index
    notes: tuple[str, ...]

    @classmethod
    def from_table(
        cls,
        data: Any,
        schema: Schema,
        treatment: Hashable,
        treated: object,
        outcome: Hashable | None,
        strata: Any,
        use_outcome: bool,
        missing: str,
    ) -> "Trial":
        """Without `outcome`, a column under the history's name counts, unless it is all blank."""
        strata, present = as_names("strata", strata), column_names(data)
        name = schema.outcome if outcome is None else outcome
        if absent := [column for column in schema.covariates if column not in present]:
            raise InputError(
                f"The trial lacks the covariate {listed(absent)}. Add it, or pretrain without it."
            )
        if clashes := [n for n in (treatment, *strata) if n in (*schema.surrogates, name)]:
            raise InputError(
                f"{listed(clashes)} is measured after treatment, so it cannot be that."
            )
        surrogates = schema.surrogates if set(schema.surrogates) <= set(present) else ()
        wanted = [name] * (use_outcome and (outcome is not None or name in present))
        roles = Roles(
            treatment, None, [*dict.fromkeys([*schema.covariates, *strata])], missing=missing
        )
        table = Table.read(data, [*dict.fromkeys([*roles.used, *surrogates, *wanted])])
        columns, notes = units.select_units(table.columns, roles)
        if wanted and not (outcome is None and is_blank(columns[name]).all()):
            columns = _with_outcome(columns, name, missing, notes)
            y = (units.read_outcome(columns[name]) - schema.center[-1]) / schema.scale[-1]
        else:
            y = None
        arm, labels = units.read_treatment(columns[treatment], treated)
        if (sizes := np.bincount(arm)).min() < _FEWEST_PER_ARM:
            raise InputError(
                f"The trial has {sizes[1]} treated and {sizes[0]} control units. "
                f"It needs at least {_FEWEST_PER_ARM} in each arm."
            )
        s = _surrogates(schema, columns, arm) if surrogates else None
        x, unseen = schema.encoder.encode_columns(columns)
        if unseen.any():
            notes.append(
                f"{counted(unseen.sum())} hold a level or a gap that the history never had."
            )
        keys, stratum = np.unique(Strata.keys_of(columns, strata, len(arm)), return_inverse=True)
        _refuse_one_arm_strata(keys, stratum, arm)
        responses = [] if s is None else [*s.T]
        order = np.lexsort([*responses, *([] if y is None else [y]), stratum, arm, *x.T])
        return cls(
            x[order],
            arm[order],
            None if s is None else s[order],
            None if y is None else y[order],
            stratum[order],
            Strata(strata, tuple(keys)),
            name,
            labels,
            columns[treatment].index.to_numpy()[order],
            table.index.copy(deep=True),
            tuple(notes),
        )


def _with_outcome(columns: Columns, name: Hashable, missing: str, notes: list[str]) -> Columns:
    blank = is_blank(columns[name])
    if not blank.any():
        return columns
    if missing == "error" or blank.all():
        raise InputError(
            f"The outcome {name!r} is observed in {(~blank).sum():,} of the trial's "
            f"{len(blank):,} rows. Pass target='index' to use every row's surrogates instead, or "
            "missing='drop' to use the observed outcomes alone, if they are missing at random."
        )
    notes.append(f"Left out {counted(blank.sum())} where {name!r} is missing.")
    return {key: column[~blank] for key, column in columns.items()}


def _surrogates(schema: Schema, columns: Columns, arm: Bools) -> Floats | None:
    """None when some surrogate was hardly measured in an arm: its effect is then unknown."""
    s = schema.read_surrogates(columns)
    observed = [(~np.isnan(s[arm == side])).sum(axis=0).min() for side in (0, 1)]
    return s if min(observed) >= _FEWEST_PER_ARM else None


def _refuse_one_arm_strata(keys: Any, stratum: Ints, arm: Bools) -> None:
    treated = np.bincount(stratum, arm)
    if (lonely := (treated == 0) | (treated == np.bincount(stratum))).any():
        raise InputError(
            f"These strata hold one arm only: {listed(key.strip() for key in keys[lonely])}. "
            "Merge each with a similar stratum, or use fewer columns."
        )
