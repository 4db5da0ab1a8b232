"""A randomised trial, read in the terms of a history."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import units
from cfmatch.cohort.codes import refuse_codes
from cfmatch.cohort.coding import NumberCoding
from cfmatch.cohort.history import Schema
from cfmatch.cohort.levels import is_blank, read_levels
from cfmatch.cohort.roles import Roles, as_names
from cfmatch.cohort.table import Columns, Table, column_names
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError

FEWEST_PER_ARM = 5
_WILD_RANGES = 10  # beyond the history's range, in widths of it
_WILD_SDS = 1000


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
    unseen: Bools  # holds a level or a gap that the history never had
    rows: Ints
    index: pd.Index
    notes: tuple[str, ...]
    lost: int = 0  # rows of the trial that lack a treatment or an outcome, or whose partners do
    cautions: tuple[str, ...] = ()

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
        as_is: Sequence[Hashable] = (),
    ) -> "Trial":
        """Without `outcome`, a column under the history's name counts, unless it is all blank."""
        as_is, strata = as_names("as_is", as_is), as_names("strata", strata)
        present = column_names(data)
        name = schema.outcome if outcome is None else outcome
        if absent := [column for column in schema.covariates if column not in present]:
            raise InputError(
                f"The trial lacks the covariate {listed(absent)}. Add it, or pretrain without it."
            )
        if outcome in (treatment, *strata, *schema.covariates):
            raise InputError(
                f"outcome={outcome!r} is also the treatment, a stratum or a covariate."
            )
        if clashes := [n for n in (treatment, *strata) if n in (*schema.surrogates, name)]:
            raise InputError(f"{listed(clashes)} is an outcome, so it is no treatment or stratum.")
        surrogates = schema.surrogates if set(schema.surrogates) <= set(present) else ()
        wanted = [name] * (use_outcome and (outcome is not None or name in present))
        roles = Roles(
            treatment, None, [*dict.fromkeys([*schema.covariates, *strata])], missing=missing
        )
        table = Table.read(data, [*dict.fromkeys([*roles.used, *surrogates, *wanted])])
        Table.read(data, [] if outcome is None else [outcome])
        columns, left_out = units.select_units(table.columns, roles)
        notes, cautions = units.noted(left_out), list[str]()
        enrolled = len(columns[treatment]) + sum(n * reason.lost for reason, n in left_out.items())
        observed = bool(wanted) and not (outcome is None and is_blank(columns[name]).all())
        if observed:
            columns = _with_outcome(columns, treatment, name, missing, notes)
        if len(columns[treatment]) < len(table.index) and missing == "drop":
            columns = _without_orphans(columns, treatment, treated, strata, notes)
        if observed:
            y = (units.read_outcome(columns[name]) - schema.center[-1]) / schema.scale[-1]
        else:
            y = None
        arm, labels = units.read_treatment(columns[treatment], treated)
        if (sizes := np.bincount(arm)).min() < FEWEST_PER_ARM:
            raise InputError(
                f"The trial has {sizes[1]} treated and {sizes[0]} control units. "
                f"It needs at least {FEWEST_PER_ARM} in each arm."
            )
        numbers = [c.name for c in schema.encoder.codings if isinstance(c, NumberCoding)]
        refuse_codes(columns, [*[name] * observed, *surrogates, *numbers], as_is, name)
        s = _surrogates(schema, columns, arm, notes, cautions, as_is)
        x, unseen = schema.encoder.encode_columns(columns)
        _refuse_wild_covariates(schema, x)
        if unseen.any():
            notes.append(
                f"A level or a gap that the history never had is in {counted(unseen.sum())}, of "
                f"{listed(schema.encoder.unseen(columns))}."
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
            unseen[order],
            columns[treatment].index.to_numpy()[order],
            table.index.copy(deep=True),
            tuple(notes),
            enrolled - len(arm),
            tuple(cautions),
        )


def _with_outcome(
    columns: Columns, treatment: Hashable, name: Hashable, missing: str, notes: list[str]
) -> Columns:
    blank = is_blank(columns[name])
    if not blank.any():
        return columns
    if missing == "error" or blank.all():
        raise InputError(
            f"The outcome {name!r} is observed in {(~blank).sum():,} of the trial's "
            f"{len(blank):,} rows. Pass target='index' to use every row's surrogates instead, or "
            "missing='drop' to use the observed outcomes alone, if they are missing at random."
        )
    notes += units.noted(
        units.without_outcome(name, columns[treatment][blank]), columns[treatment][~blank].unique()
    )
    return {key: column[~blank] for key, column in columns.items()}


def _without_orphans(
    columns: Columns, treatment: Hashable, treated: object, strata: Any, notes: list[str]
) -> Columns:
    arm = units.read_treatment(columns[treatment], treated)[0]
    keys = pd.Index(Strata.keys_of(columns, strata, len(arm)))
    whole = keys.isin(keys[arm]) & keys.isin(keys[~arm])
    if whole.all() or not whole.any():
        return columns
    notes.append(f"Left out {counted((~whole).sum())} whose stratum had lost its other arm.")
    return {key: column[whole] for key, column in columns.items()}


def _surrogates(
    schema: Schema,
    columns: Columns,
    arm: Bools,
    notes: list[str],
    cautions: list[str],
    as_is: Sequence[Hashable],
) -> Floats | None:
    """Return None when they cannot stand for the history's, and add the reason to a list."""
    unused = "The surrogates are not used, because"
    if not set(schema.surrogates) <= set(columns):
        notes.append(f"{unused} the trial lacks some or all of {listed(schema.surrogates)}.")
        return None
    s = schema.read_surrogates(columns)
    for name, values, binary in zip(schema.surrogates, s.T, schema.binary, strict=False):
        controls, treated = (values[~np.isnan(values) & (arm == side)] for side in (0, 1))
        if min(len(controls), len(treated)) < FEWEST_PER_ARM:
            notes.append(f"{unused} {name!r} is observed under {FEWEST_PER_ARM} times in an arm.")
            return None
        # The controls should look like the history, whatever the treatment does.
        low, middle, high = np.quantile(controls, [0.25, 0.5, 0.75])
        shrunk = len(controls) >= 20 and high > low and np.ptp(controls) < 0.02
        unlike = max(abs(middle), (high - low) / 1.35) > 5 or shrunk
        if unlike and not binary and name not in as_is:
            cautions.append(
                f"{unused} the controls' {name!r} is unlike the history's: check its unit. "
                f"If it is right, say so: as_is=[{name!r}]."
            )
            return None
        if np.nanmax(np.abs(values)) > _WILD_SDS:
            raise InputError(
                f"The surrogate {name!r} has a value over {_WILD_SDS:,} SDs from the history's "
                "mean. If that is a code such as 9999999, make it missing."
            )
    if gaps := np.isnan(s).sum():
        notes.append(f"Filled {gaps:,} of {s.size:,} surrogate values, as if missing at random.")
    return s


def _refuse_wild_covariates(schema: Schema, x: Floats) -> None:
    if (wild := schema.encoder.overshoot(x).max(axis=0) > _WILD_RANGES).any():
        names = [name for name, bad in zip(schema.encoder.names, wild, strict=True) if bad]
        raise InputError(
            f"In the trial, {listed(names)} lies far outside the history's range. Use the "
            "history's unit, and make a code such as -999 missing."
        )


def _refuse_one_arm_strata(keys: Any, stratum: Ints, arm: Bools) -> None:
    treated = np.bincount(stratum, arm)
    if (lonely := (treated == 0) | (treated == np.bincount(stratum))).any():
        raise InputError(
            f"These strata hold one arm only: {listed(key.strip() for key in keys[lonely])}. "
            "Merge each with a similar stratum, or use fewer columns."
        )
