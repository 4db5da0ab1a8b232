"""A treatment with several arms, as one cohort per arm: that arm against the rest."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._scope import DOSES
from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import units
from cfmatch.cohort.coding import Covariate
from cfmatch.cohort.cohort import Cohort
from cfmatch.cohort.levels import is_blank, numbers_first
from cfmatch.cohort.order import number_clusters
from cfmatch.cohort.roles import Roles
from cfmatch.cohort.separation import one_arm_levels, refuse_separation
from cfmatch.cohort.table import Columns, Table
from cfmatch.cohort.units import label_key
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError, OverlapError

MAX_ARMS = 20
_FEWEST_CLUSTERS = 3
_ROUNDING = 0.02  # of known probabilities, such as three of 0.33


@dataclass(frozen=True, eq=False)
class Arms:
    """The cohorts share their units and order. Arms are numbered by their rows, not their names."""

    cohorts: tuple[Cohort, ...]
    received: Ints  # each unit's arm
    labels: tuple[Any, ...]
    shown: tuple[int, ...]  # the order in which arms are reported, the control first
    known: tuple[float | str, ...]  # each arm's probability or its column; empty if estimated

    @classmethod
    def from_table(
        cls, data: Any, roles: Roles, control: object, known: Mapping[Any, Any] | None, fewest: int
    ) -> "Arms":
        """`known` gives probabilities by label. Every arm needs `fewest` units."""
        names = [each for each in (known or {}).values() if isinstance(each, str)]
        roles = replace(roles, coordinates=tuple(dict.fromkeys(names)))
        table = Table.read(data, roles.used)
        columns, left_out = units.select_units(table.columns, roles)
        treatment = columns[roles.treatment]
        codes, labels = _read_arms(treatment, control, fewest)
        chances = () if known is None else _by_arm(known, labels)
        read_known(chances, columns, len(codes))
        lonely, lonely_notes = _check_arms(columns, roles, codes, labels)

        rows = treatment.index.to_numpy()
        cohort = _control_against_rest(table, roles, rows[codes == 0])
        at = np.searchsorted(rows, cohort.rows)
        number = _number_arms(cohort, codes[at], len(labels))
        # Identical rows are in order of arm first, as they are with two arms.
        order = np.lexsort((number[codes[at]], cohort.twin_group))
        at, given = at[order], np.argsort(number)
        received = number[codes[at]]
        # The cohort's other notes speak of the control against the rest.
        redundant = [note for note in cohort.notes if re.match(r"Left out \S+ covariate", note)]
        notes = [*units.noted(left_out, labels), *units.outcome_notes(columns[roles.outcome])]
        shared: dict[str, Any] = {
            name: getattr(cohort, name)[order]
            for name in ("y", "weights", "cluster", "coordinates", "rows")
            if getattr(cohort, name) is not None
        }
        shared["notes"] = tuple(dict.fromkeys([*notes, *redundant, *lonely_notes]))
        shared |= {"named_rank": None, "named_cluster": None}
        propensities = read_known(chances, columns, len(codes))
        cohorts = [
            replace(
                cohort,
                **shared,
                arm=received == arm,
                labels=("the rest", labels[code]),
                one_arm_level=lonely[code][at],
                propensity=None if propensities is None else propensities[at, code],
            )
            for arm, code in enumerate(given)
        ]
        return cls(
            tuple(cohorts),
            received,
            tuple(labels[code] for code in given),
            tuple(number.tolist()),
            tuple(chances[code] for code in given) if chances else (),
        )


def read_known(chances: Sequence[float | str], columns: Columns, rows: int) -> Floats | None:
    """Rows x arms, from each arm's probability or the name of its column."""
    if not chances:
        return None
    values = np.column_stack(
        [
            units.read_propensity(columns[each]) if isinstance(each, str) else np.full(rows, each)
            for each in chances
        ]
    )
    sums = np.sort(values).sum(axis=1)
    if (wrong := np.abs(sums - 1) > _ROUNDING).any():
        raise InputError(
            f"The known probabilities of the arms sum to {listed(np.unique(sums[wrong].round(3)))} "
            f"in {counted(wrong.sum())}. Give each unit's chance of each arm, summing to 1."
        )
    return values / sums[:, None]


def _read_arms(column: pd.Series, control: object, fewest: int) -> tuple[Ints, list[object]]:
    """Each unit's arm, and the labels: the control, then the others as the column sorts them."""
    codes, keys, spelled = units.read_labels(column)
    order = sorted(spelled, key=numbers_first)
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = [*dict.fromkeys(map(label_key, column.drop_duplicates().sort_values()))]
    holds = f"Column {column.name!r} holds {listed(spelled[key] for key in order)}"
    if len(order) == 1:
        raise InputError(f"{holds} and nothing else. Include the rows of at least two arms.")
    if len(order) > MAX_ARMS:
        raise InputError(
            f"{holds}: {len(order):,} values, and the limit is {MAX_ARMS} arms. If it is a dose or "
            "another measurement, cut it into a few bands first, with pandas.cut for example. "
            f"{DOSES}"
        )
    if control is None or label_key(control) not in spelled:
        raise InputError(f"{holds}, but not control={control!r}. Pass one of those.")
    order.sort(key=lambda key: key != label_key(control))
    codes = np.array([order.index(key) for key in keys])[codes]
    labels, sizes = [spelled[key] for key in order], np.bincount(codes)
    if small := [f"{labels[a]!r} has {sizes[a]}" for a in np.flatnonzero(sizes < fewest)]:
        raise InputError(
            f"In column {column.name!r}, every arm needs at least {fewest} rows to cross-fit its "
            f"outcomes, but {', '.join(small)}. Correct a misspelt label, merge arms, or leave "
            "those rows out."
        )
    return codes, labels


def _by_arm(known: Mapping[Any, Any], labels: Sequence[object]) -> tuple[float | str, ...]:
    given = {label_key(label): chance for label, chance in known.items()}
    if len(known) != len(labels) or set(given) != set(map(label_key, labels)):
        raise InputError(
            f"propensity_model names {listed(known) or 'no arm'}, but the arms are "
            f"{listed(labels)}. Give each arm once."
        )
    for label, chance in known.items():
        if not (isinstance(chance, str) or (isinstance(chance, Real) and 0 < float(chance) < 1)):
            raise InputError(
                f"propensity_model gives {chance!r} for {label!r}. "
                "Use a probability strictly between 0 and 1, or the name of a column of them."
            )
    chances = (given[label_key(label)] for label in labels)
    return tuple(each if isinstance(each, str) else float(each) for each in chances)


def _check_arms(
    columns: Columns, roles: Roles, codes: Ints, labels: Sequence[object]
) -> tuple[list[Bools], list[str]]:
    """For each arm, the units that hold a level which it never has; and notes on them."""
    read = (Covariate.read(n, columns[n], n in roles.categorical) for n in roles.covariates)
    covariates = [covariate for covariate in read if covariate.varies]
    cluster = None if roles.cluster is None else units.read_clusters(columns[roles.cluster])
    lonely, notes = [], []
    for code, label in enumerate(labels):
        arm = codes == code
        if cluster is not None and (count := len(np.unique(cluster[arm]))) < _FEWEST_CLUSTERS:
            raise InputError(
                f"Arm {label!r} lies in {counted(count, 'cluster')} of {roles.cluster!r}. Each arm "
                f"needs at least {_FEWEST_CLUSTERS}: use more or finer ones."
            )
        try:
            refuse_separation(covariates, arm)
        except InputError as error:
            raise OverlapError(f"Taking arm {label!r} as the treated: {error}") from None
        flagged, found = one_arm_levels(covariates, arm)
        lonely.append(flagged & ~arm)
        if lonely[-1].any():
            notes += [f"Arm {label!r} against the rest. {note}" for note in found]
    return lonely, notes


def _control_against_rest(table: Table, roles: Roles, controls: Ints) -> Cohort:
    flag = pd.Series(np.where(is_blank(table.columns[roles.treatment]), np.nan, 1.0))
    flag.iloc[controls] = 0.0
    columns: dict[Hashable, pd.Series] = table.columns | {roles.treatment: flag}
    frame = pd.DataFrame(dict(enumerate(columns.values())), copy=False)
    frame.columns = pd.Index(list(columns), tupleize_cols=False)
    return replace(Cohort.from_table(frame, roles), index=table.index.copy(deep=True))


def _number_arms(cohort: Cohort, codes: Ints, count: int) -> Ints:
    """Each code's number: larger arms first, then by their covariates; outcomes come last."""
    keys = [np.zeros(len(codes)), cohort.y, cohort.weights]
    ranks = np.empty(count, dtype=np.intp)
    ranks[codes] = number_clusters(codes, cohort.twin_group.astype(np.uint64), keys)
    return np.argsort(np.lexsort((ranks, -np.bincount(codes))))
