"""Which rows are units, and what each holds besides its covariates."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.levels import factorize, is_blank, level_name, read_levels
from cfmatch.cohort.misread import refuse_packed_dates, refuse_total, stray_row
from cfmatch.cohort.numbers import numbers_if_any, read_numbers
from cfmatch.cohort.roles import Roles
from cfmatch.cohort.table import Columns
from cfmatch.cohort.text import refuse_as_numbers
from cfmatch.cohort.wording import counted, listed, located
from cfmatch.errors import InputError

_LARGEST_OUTCOME = 1e60  # variances of variances must not overflow


def select_units(columns: Columns, roles: Roles) -> tuple[Columns, list[str]]:
    """The rows that take part, and a note on each kind that does not."""
    columns, left_out = kept_rows(columns, roles)
    notes = noted(left_out)
    if roles.outcome is not None:
        notes += outcome_notes(columns[roles.outcome])
    if columns[roles.treatment].empty:
        raise InputError(" ".join(["The table has no rows to use.", *notes]))
    return columns, notes


def noted(left_out: dict[str, int]) -> list[str]:
    return [f"Left out {counted(count)} {which}." for which, count in left_out.items()]


def kept_rows(columns: Columns, roles: Roles) -> tuple[Columns, dict[str, int]]:
    """The rows that take part, and how many of each kind do not."""
    left_out = {}

    def leave_out(flagged: Bools, which: str) -> Columns:
        if not flagged.any():
            return columns
        left_out[which] = int(flagged.sum())
        return {name: column[~flagged] for name, column in columns.items()}

    columns = leave_out(_empty_rows(columns, roles), "with nothing in any used column")
    if roles.sampling_weights is not None:
        weights = read_numbers(columns[roles.sampling_weights]).in_user_units()
        columns = leave_out(weights == 0, f"with zero weight in {roles.sampling_weights!r}")
    if roles.id is not None:
        check_ids(columns[roles.id])
    for name in (roles.treatment, roles.outcome):
        if name is not None:
            if roles.missing == "error":
                refuse_blanks(columns[name], "Pass missing='drop' to leave those rows out.")
            columns = leave_out(is_blank(columns[name]), f"where {name!r} is missing")
    return columns, left_out


def outcome_notes(column: pd.Series) -> list[str]:
    return [f"The outcome {column.name!r} is counted in days."] * (column.dtype.kind in "Mm")


def read_labels(column: pd.Series) -> tuple[Ints, list[str], dict[str, object]]:
    """Each row's distinct value, each such value's key, and each key's commonest spelling."""
    codes, values = factorize(column)
    counts = np.bincount(codes)
    keys = [label_key(value) for value in values]
    labels: dict[str, object] = {}
    for i in sorted(range(len(values)), key=lambda i: (-counts[i], str(values[i]))):
        labels.setdefault(keys[i], level_name(values[i]) if type(values[i]) is str else values[i])
    return codes, keys, labels


def read_treatment(column: pd.Series, treated: object) -> tuple[Bools, tuple[object, object]]:
    """Each unit's arm, and the control and treated labels."""
    codes, keys, labels = read_labels(column)
    shown = [labels[key] for key in sorted(labels)]
    shown = [int(v) if isinstance(v, float) and v.is_integer() else v for v in shown]
    holds = f"Column {column.name!r} holds {listed(shown)}"
    if len(labels) == 1:
        raise InputError(
            f"{holds} in all {counted(len(column))} and nothing else, so there is one arm only. "
            "Include both treated and control rows."
        )
    if len(labels) > 2:
        rare = ~np.isin(keys, list(labels)[:2])[codes]  # the commonest come first
        raise InputError(
            f"{holds}: {len(labels):,} values, where a treatment has two."
            f"{stray_row(column, rare)} "
            "Recode it, keep the rows of the two arms to compare, or use match_arms for all."
        )
    if treated is None and set(shown) != {0, 1}:
        choices = " or ".join(f"treated={label!r}" for label in shown)
        raise InputError(f"{holds}. Say which is the treatment: {choices}.")
    chosen = label_key(1 if treated is None else treated)
    if chosen not in labels:
        raise InputError(f"{holds}, but not treated={treated!r}. Pass one of those two.")
    (other,) = set(labels) - {chosen}
    return np.array([key == chosen for key in keys])[codes], (labels[other], labels[chosen])


def read_outcome(column: pd.Series) -> Floats:
    name, numbers = column.name, numbers_if_any(column)
    if numbers is None:
        names = read_levels(column).names
        levels = sorted({level.lower() for level in names})
        if len(levels) != 2 and any(map(str.isdigit, "".join(levels))):
            refuse_as_numbers(column)
        recoding = ", ".join(f"{level!r}: ?" for level in levels[:4])
        raise InputError(
            f"The outcome {name!r} holds the text {listed(names)}. Say which is the event, with "
            f"1 for it and 0 otherwise: data[{name!r}].str.strip().str.lower().map({{{recoding}}})."
        )
    y = numbers.in_user_units()
    _refuse_values(column, np.abs(y) > _LARGEST_OUTCOME, "Give it in a larger unit.")
    refuse_packed_dates(name, y)
    refuse_total(name, y)
    if y.min() == y.max():
        raise InputError(
            f"The outcome {name!r} is {listed(column[:1])} in all {counted(len(y))}, "
            "so there is no effect to estimate. Check that it is the right column."
        )
    return y


def read_complete(column: pd.Series) -> Floats:
    refuse_blanks(column, "Fill in those values, or drop the rows.")
    return read_numbers(column).in_user_units()


def read_weights(column: pd.Series) -> Floats:
    weights = read_complete(column)
    _refuse_values(column, weights < 0, "Sampling weights cannot be negative: correct them.")
    return weights


def read_propensity(column: pd.Series) -> Floats:
    chance = read_complete(column)
    advice = "Give probabilities strictly between 0 and 1, or drop those rows."
    _refuse_values(column, (chance <= 0) | (chance >= 1), advice)
    return chance


def read_clusters(column: pd.Series) -> Ints:
    refuse_blanks(column, "Give every row a cluster; a row may be a cluster of its own.")
    if column.dtype.kind in "iuf":
        return pd.factorize(column, sort=True)[0]
    return read_levels(column).codes


def refuse_few_clusters(cluster: Ints, arm: Bools, name: Hashable) -> None:
    for side, rows in (("treated", arm), ("control", ~arm)):
        if (count := np.count_nonzero(np.bincount(cluster[rows]))) < 3:
            raise InputError(
                f"The {side} arm has {counted(rows.sum())} in {counted(count, 'cluster')} of "
                f"{name!r}. To estimate an error and to keep clusters whole in folds, each arm "
                "needs at least three clusters: use more or finer ones."
            )


def label_key(value: object) -> str:
    key = level_name(value).casefold()
    return {"false": "0", "true": "1", "0.0": "0", "1.0": "1"}.get(key, key)


def _empty_rows(columns: Columns, roles: Roles) -> Bools:
    empty = is_blank(columns[roles.treatment]).copy()
    embedded = {each.column for each in roles.media}
    for name, column in columns.items():
        if empty.any():
            cells = column[empty]
            if name in embedded and cells.dtype == object:  # arrays and pictures have no levels
                cells = cells.map(lambda cell: cell if pd.api.types.is_scalar(cell) else "held")
            empty[empty] = is_blank(cells)
    return empty


def check_ids(column: pd.Series) -> None:
    refuse_blanks(column, "Give every row an id, or leave id= out to use row positions.")
    if (repeated := column.duplicated().to_numpy()).any():
        raise InputError(
            f"The id column {column.name!r} repeats {listed(column[repeated].unique())} in "
            f"{located(column, repeated)}. Give each row its own id; if rows belong together, "
            f"pass cluster={column.name!r} instead."
        )


def refuse_blanks(column: pd.Series, advice: str) -> None:
    if (blank := is_blank(column)).any():
        raise InputError(
            f"Column {column.name!r} is missing in {located(column, blank)}."
            f"{stray_row(column, blank)} {advice}"
        )


def _refuse_values(column: pd.Series, bad: Bools, advice: str) -> None:
    if bad.any():
        raise InputError(
            f"Column {column.name!r} holds {listed(column[bad].unique())} in "
            f"{located(column, bad)}. {advice}"
        )
