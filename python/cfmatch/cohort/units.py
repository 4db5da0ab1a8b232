"""Which rows are units, and what each holds besides its covariates."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch._scope import DOSES
from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.levels import factorize, is_blank, level_name, read_levels
from cfmatch.cohort.misread import stray_row
from cfmatch.cohort.numbers import numbers_if_any, read_numbers
from cfmatch.cohort.roles import Roles
from cfmatch.cohort.table import Columns
from cfmatch.cohort.text import refuse_as_numbers
from cfmatch.cohort.wording import counted, listed, located
from cfmatch.errors import InputError

_LARGEST_OUTCOME = 1e60  # variances of variances must not overflow
_LEAST_WEIGHT = 1e-20  # of the largest; a smaller one is lost in any sum

Lost = tuple[int, int, int]  # controls and treated without an outcome, and rows without an arm


@dataclass(frozen=True)
class Reason:
    """Why some rows take no part."""

    words: str
    lost: bool = False  # they belong to the population, so the estimand changes without them
    arm: str = ""  # the name of their level of the treatment, if they are counted by arm
    treatment: Hashable = None


LeftOut = dict[Reason, int]


def select_units(columns: Columns, roles: Roles) -> tuple[Columns, LeftOut]:
    """Return what `kept_rows` does, unless no row is left."""
    columns, left_out = kept_rows(columns, roles)
    if columns[roles.treatment].empty:
        raise InputError(" ".join(["The table has no rows to use.", *noted(left_out)]))
    return columns, left_out


def noted(left_out: LeftOut, labels: Iterable[object] = ()) -> list[str]:
    """Return a note for each reason. It names only the `labels`: a stray one may be personal."""
    notes, known = [], set(map(label_key, labels))
    for words in dict.fromkeys(reason.words for reason in left_out):
        alike = sorted((r.arm, r.treatment, n) for r, n in left_out.items() if r.words == words)
        arms = ", ".join(
            f"{n:,} with {by} = {arm}" for arm, by, n in alike if label_key(arm) in known
        )
        count = counted(sum(n for _, _, n in alike))
        notes.append(f"Left out {count} {words}{': ' * bool(arms)}{arms}.")
    return notes


def lost_by_arm(left_out: LeftOut, labels: tuple[object, object]) -> Lost:
    arms, lost = {label_key(label): arm for arm, label in enumerate(labels)}, [0, 0, 0]
    for reason, count in left_out.items():
        lost[arms.get(label_key(reason.arm), 2)] += count * reason.lost
    return lost[0], lost[1], lost[2]


def without_outcome(outcome: Hashable, arms: pd.Series) -> LeftOut:
    """Count by arm the rows that lack the outcome. `arms` holds their treatments."""
    codes, keys, labels = read_labels(arms)
    spelled = np.array([level_name(labels[key]) for key in keys], dtype=object)[codes]
    words = f"where {outcome!r} is missing"
    return {Reason(words, True, arm, arms.name): n for arm, n in Counter(spelled).items()}


def kept_rows(columns: Columns, roles: Roles) -> tuple[Columns, LeftOut]:
    """Return the rows that take part, and how many of each kind do not."""
    left_out: LeftOut = {}

    def leave_out(flagged: Bools, reason: Reason | None) -> Columns:
        if not flagged.any():
            return columns
        if reason is None:
            left_out.update(without_outcome(roles.outcome, columns[roles.treatment][flagged]))
        else:
            left_out[reason] = int(flagged.sum())
        return {name: column[~flagged] for name, column in columns.items()}

    def blank(name: Hashable) -> Bools:
        if roles.missing == "error":
            refuse_blanks(columns[name], "Pass missing='drop' to leave those rows out.")
        return is_blank(columns[name])

    columns = leave_out(_empty_rows(columns, roles), Reason("with nothing in any used column"))
    if roles.sampling_weights is not None:
        sizes = np.abs(read_numbers(columns[roles.sampling_weights]).in_user_units())
        zero = sizes <= _LEAST_WEIGHT * np.fmax.reduce(sizes, initial=0)
        columns = leave_out(zero, Reason(f"with zero weight in {roles.sampling_weights!r}"))
    if roles.id is not None:
        check_ids(columns[roles.id])
    unassigned = Reason(f"where {roles.treatment!r} is missing", lost=True)
    columns = leave_out(blank(roles.treatment), unassigned)
    if roles.outcome is not None:
        columns = leave_out(blank(roles.outcome), None)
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
            + f" {DOSES}"
            * (len(labels) > 20 and column.dtype.kind in "iuf")
        )
    if treated is None and set(labels) != {"0", "1"}:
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
