"""The checked arrays that every later step reads."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import units
from cfmatch.cohort.codes import refuse_codes
from cfmatch.cohort.coding import Covariate
from cfmatch.cohort.encoder import Blocks, Encoder, blocks_of
from cfmatch.cohort.factors import Factor, factors_of, is_nested
from cfmatch.cohort.matrix import build_matrix
from cfmatch.cohort.order import Ties
from cfmatch.cohort.roles import Roles
from cfmatch.cohort.separation import refuse_outcome_copy
from cfmatch.cohort.strata import read_strata
from cfmatch.cohort.table import Table, private
from cfmatch.cohort.wording import listed

_PER_UNIT = (
    *("x", "arm", "y", "weights", "cluster", "propensity", "coordinates"),
    *("strata", "calipers", "one_arm_level", "rows", "named_rank", "named_cluster"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """One entry a unit, in canonical order; `index`, `ids` and `covariates` follow the input."""

    x: Floats  # encoded and standardised; see `encoder`
    arm: Bools
    y: Floats  # NaN throughout when no outcome was named
    binary: bool  # y is 0 or 1
    weights: Floats  # mean 1
    cluster: Ints | None
    propensity: Floats | None  # if it is known
    coordinates: Floats
    strata: Ints | None  # units may be matched only within one
    calipers: Floats  # units x caliper columns
    one_arm_level: Bools  # holds a level that the opposite arm never has
    rows: Ints  # each unit's position in the input
    n_input: int
    index: pd.Index
    ids: pd.Index
    labels: tuple[object, object]  # control, treated
    roles: Roles  # whose covariates include the exact and caliper columns
    given_roles: Roles
    notes: tuple[str, ...]
    encoder: Encoder
    covariates: pd.DataFrame
    lost: units.Lost = (0, 0, 0)
    caliper_slack: tuple[float, ...] = ()
    # Each unit's place and cluster when levels are ordered by name, if that differs.
    named_rank: Ints | None = None
    named_cluster: Ints | None = None

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *vars(self.encoder).values()):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @classmethod
    def from_table(
        cls, data: Any, roles: Roles, threads: int | None = 1, progress: bool = False
    ) -> "Cohort":
        """Check a pandas, polars or Arrow table, and put its units in canonical order."""
        table = Table.read(data, roles.used)
        # The working arrays are freed before the covariates are copied.
        fields = _read_units(table, roles, threads, progress)
        n_input, covariate_names = len(table.index), fields["roles"].covariates
        ids = pd.RangeIndex(n_input) if roles.id is None else table.columns[roles.id]
        covariates = pd.DataFrame(
            {i: private(table.columns[name]) for i, name in enumerate(covariate_names)}, copy=False
        )
        covariates.columns = pd.Index(covariate_names, tupleize_cols=False)
        return cls(
            **fields,
            n_input=n_input,
            index=table.index.copy(deep=True),
            ids=pd.Index(ids, copy=True),
            given_roles=roles,
            covariates=covariates,
        )

    def take(self, units: Bools | Ints) -> "Cohort":
        """Some of the units, encoded as before."""
        parts = {name: getattr(self, name) for name in _PER_UNIT}
        return replace(self, **{n: v[units] for n, v in parts.items() if v is not None})

    @property
    def listed_columns(self) -> int:
        """How many columns of `x`, the first ones, come from the covariates that were listed."""
        listed = [c for c in self.encoder.kept if c.name in self.given_roles.covariates]
        return int(self.encoder.columns[: sum(len(c.names) for c in listed)].sum())

    @property
    def treated_share(self) -> float:
        """The treated arm's share of the weight."""
        return float(np.average(self.arm, weights=self.weights))

    @property
    def outcome_sd(self) -> float:
        """The outcome's weighted standard deviation, over both arms."""
        return float(np.sqrt(np.cov(self.y, aweights=self.weights)))

    @property
    def blocks(self) -> Blocks:
        return blocks_of(self.encoder.embedded)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return factors_of(self.encoder)

    def embedded(self) -> Iterator[tuple[str, Floats, Bools]]:
        """Each embedded covariate's name, its columns of `x`, and where it is missing."""
        for coding, start in self.encoder.embedded:
            stop = start + coding.width
            missing = self.x[:, stop] > 0 if coding.has_missing else np.zeros_like(self.arm)
            yield str(coding.name), self.x[:, start:stop], missing

    @cached_property
    def twin_group(self) -> Ints:
        """A number shared by units with identical covariates, which the order keeps together."""
        return np.cumsum(np.r_[False, (self.x[1:] != self.x[:-1]).any(axis=1)], dtype=np.int32)

    @property
    def blind_order(self) -> Ints:
        """The units, with identical ones by id where there is one, and not by outcome."""
        if self.roles.id is None or self.twin_group[-1] + 1 == len(self.arm):
            return np.arange(len(self.arm))
        ids = pd.factorize(self.ids.take(self.rows).to_numpy(), sort=True)[0]
        return np.lexsort((ids, self.twin_group))

    def features(self) -> Iterator[tuple[str, Floats]]:
        """Every covariate, level and missingness indicator, in the user's units."""
        for i, coding in enumerate(self.encoder.codings):
            yield from coding.features(self.covariates.iloc[:, i].take(self.rows))
        for name, block, missing in self.embedded():
            # One number that any change in the vector moves, and that stays well away from 0.
            mark = np.einsum("ij,j->i", block**2 + block + 1, 1 + np.arange(block.shape[1]) ** 0.5)
            yield name, np.where(missing, np.nan, mark)


def _cluster_as_category(roles: Roles, cluster: Ints, arm: Bools) -> Roles:
    """The numbers of clusters are labels, so adjusting for them means comparing within each."""
    numbered = roles.cluster in roles.covariates and roles.cluster not in roles.categorical
    if roles.outcome is None or not numbered or is_nested(cluster, arm):
        return roles
    return replace(roles, categorical=(*roles.categorical, roles.cluster))


def _read_units(table: Table, roles: Roles, threads: int | None, progress: bool) -> dict[str, Any]:
    columns, left_out = units.select_units(table.columns, roles)

    def optional(name: Hashable | None, read: Callable[[pd.Series], Any]) -> Any:
        return None if name is None else read(columns[name])

    arm, labels = units.read_treatment(columns[roles.treatment], roles.treated)
    notes = units.noted(left_out, labels) + (optional(roles.outcome, units.outcome_notes) or [])
    y = optional(roles.outcome, units.read_outcome)
    weights = optional(roles.sampling_weights, units.read_weights)
    propensity = optional(roles.propensity, units.read_propensity)
    cluster = optional(roles.cluster, units.read_clusters)
    if cluster is not None:
        units.refuse_few_clusters(cluster, arm, roles.cluster)
        roles = _cluster_as_category(roles, cluster, arm)
    coordinates = [units.read_complete(columns[name]) for name in roles.coordinates]
    strata, listed_names = read_strata(columns, roles, arm), roles.covariates
    refuse_codes(columns, roles.measured, roles.as_is, roles.outcome)
    roles, given = strata.roles, (y, weights, propensity, *coordinates)
    keys = [key for key in given if key is not None]
    ties = Ties(arm, strata.codes, bool(strata.fine), keys, cluster, columns.get(roles.id))
    media = {each.column: each for each in roles.media}
    covariates = [
        Covariate.embed(media[name], columns[name], threads, progress)
        if name in media
        else Covariate.as_shares(name, columns[name], arm)
        if name in strata.fine
        else Covariate.read(name, columns[name], name in roles.categorical, roles.as_codes)
        for name in roles.covariates
    ]
    added = [name for name in roles.covariates if name not in listed_names]
    matrix = build_matrix(covariates, arm, ties.order, threads, added)
    order, named = matrix.order, {}
    if strata.fine or matrix.named_hashes is not matrix.hashes:
        by_name, rank = replace(ties, renumber=False), np.empty_like(order)
        rank[by_name.order(matrix.named_hashes)] = np.arange(len(order))
        named["named_rank"] = rank[order]
        if cluster is not None:
            named["named_cluster"] = by_name.clusters(matrix.named_hashes)[order]
    if media:
        notes.append(
            f"Only what the rows teach about {listed(media)} is adjusted for. What they miss "
            "still biases the estimate, most of all on few rows, and the interval leaves that out."
        )
    if y is not None:
        refuse_outcome_copy(matrix.x, y[order], matrix.encoder.names, roles.outcome)
    # Dividing by the largest first makes equal weights exactly 1.
    weights = np.ones(len(arm)) if weights is None else weights[order] / weights.max()
    return {
        "x": matrix.x,
        "arm": arm[order],
        "y": np.full(len(arm), np.nan) if y is None else y[order],
        "binary": y is not None and bool(((y == 0) | (y == 1)).all()),
        "weights": weights / weights.mean(),
        "cluster": None if cluster is None else ties.clusters(matrix.hashes)[order],
        "propensity": None if propensity is None else propensity[order],
        "coordinates": np.column_stack([np.empty((len(arm), 0)), *coordinates])[order],
        "strata": None if strata.codes is None else strata.codes[order],
        "calipers": strata.calipers[order],
        "caliper_slack": strata.slack,
        "roles": roles,
        "one_arm_level": matrix.one_arm_level,
        "rows": columns[roles.treatment].index.to_numpy()[order],
        "labels": labels,
        "notes": (*notes, *matrix.notes),
        "encoder": matrix.encoder,
        "lost": units.lost_by_arm(left_out, labels),
        **named,
    }
