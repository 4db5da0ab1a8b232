"""Who was matched to whom, which a design and a result both show."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from cfmatch._checks import require_flag
from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.table import column_names, snapshot
from cfmatch.errors import CfmatchWarning, InputError
from cfmatch.geometry import Embedding, Propensity
from cfmatch.kernels.cost import require_affordable
from cfmatch.learn import Nuisances
from cfmatch.neighbors import Limits, Neighborhoods, Queries, assign, find_neighbors
from cfmatch.report.population import Whose
from cfmatch.results.saving.used_columns import UsedColumns
from cfmatch.results.settings import Settings


@dataclass(frozen=True)
class Matches:
    cohort: Cohort
    estimand: Estimand
    wanted: Floats  # each unit's weight in the estimand, before any rule
    found: Neighborhoods
    replace: bool
    score: Floats | None = None  # the propensity score, if the geometry or a caliper used one

    @classmethod
    def find(
        cls,
        cohort: Cohort,
        settings: Settings,
        embedding: Embedding,
        wanted: Floats,
        nuisances: Nuisances | None = None,
    ) -> "Matches":
        """`nuisances` serve only to choose k, and to spare fitting the user's score again."""
        rules, points, asking = settings.rules, embedding.points, wanted > 0
        score = _score(cohort, settings, embedding, nuisances)
        limits = Limits.of(cohort, rules, score)
        if rules.replace:
            mu = None if nuisances is None else nuisances.own.mu
            queries = Queries.of(points.z, asking, ~cohort.arm, mu)
            found = find_neighbors(points, cohort, nuisances, queries, rules, limits)
        else:
            _require_affordable(cohort, settings, embedding, asking, limits)
            found = assign(points, cohort, asking, rules, limits, score, settings.learning.seed)
        return cls(cohort, settings.estimand, wanted, found, rules.replace, score)

    @cached_property
    def target(self) -> Floats:
        return self.wanted * self.found.matched

    @cached_property
    def dropped(self) -> Bools:
        return (self.wanted > 0) & ~self.found.matched

    @cached_property
    def weights(self) -> Floats:
        return self.target + self.found.use(self.target)

    def _numbered(self) -> tuple[Ints, Ints]:
        """The matched units in input order, and every unit's number: theirs first, from 1."""
        heads = np.flatnonzero(self.found.matched)
        heads = heads[np.argsort(self.cohort.rows[heads])]
        numbers = len(heads) + 1 + np.arange(len(self.wanted))
        numbers[heads] = np.arange(1, len(heads) + 1)
        return heads, numbers

    @cached_property
    def sets(self) -> Ints:
        """Without replacement: each matched set's number, from 1 in input order.

        Each unmatched unit is a set of its own, with a higher number.
        """
        heads, sets = self._numbered()
        query, donor, _, _ = self.found.pairs(heads)
        sets[donor] = sets[query]
        return sets

    @property
    def population(self) -> str:
        """The estimand's name, or whose effect has taken its place."""
        return population_of(self.cohort, self.estimand, self.dropped).name

    def take(self, cohort: Cohort, kept: Bools) -> "Matches":
        """Return the matches among the units `kept`, whose cohort is given."""
        if kept.all():
            return replace(self, cohort=cohort)
        score = None if self.score is None else self.score[kept]
        found = self.found.take(kept)
        return replace(self, cohort=cohort, wanted=self.wanted[kept], found=found, score=score)

    def announce_drops(self, lacking: str = "eligible donor") -> None:
        lost, kept = int(self.dropped.sum()), int(self.found.matched.sum())
        who = self.estimand.units
        problem = f"{lost:,} of {lost + kept:,} {who} have no {lacking}."
        if lost and kept < 2:
            raise InputError(
                f"{problem} That leaves too few for an estimate. "
                "Widen the calipers, or use fewer or coarser columns in exact=."
            )
        if lost:
            effect = f"The estimate is the effect on the other {kept:,}, not the {self.estimand}."
            warnings.warn(f"{problem} {effect}", CfmatchWarning, stacklevel=4)

    def scaled_weights(self) -> Floats:
        """As MatchIt scales them: before sampling weights, those of each arm average 1."""
        cohort, weights = self.cohort, self.weights
        used = totals(cohort.arm, cohort.weights * (weights > 0))
        return weights * (used / totals(cohort.arm, weights))[cohort.arm.astype(int)]

    def data(self, table: Any, by_set: bool, weight: Hashable, set: Hashable) -> Any:
        """The matched rows of the user's table, in its own type."""
        require_flag("by_set", by_set)
        if isinstance(table, UsedColumns):
            raise InputError("A saved file does not hold the table. Give it: matched_data(table).")
        cohort, weights = self.cohort, self.scaled_weights()
        if by_set:
            heads, numbers = self._numbered()
            query, donor, share, _ = self.found.pairs(heads)
            sets = numbers[np.r_[heads, query]]
            order = np.argsort(sets, kind="stable")
            units = np.r_[heads, donor][order]
            shares = np.r_[self.target[heads], self.target[query] * share]
            added = {weight: shares[order], set: sets[order]}
        else:
            in_order = np.argsort(cohort.rows)
            units = in_order[weights[in_order] > 0]
            added = {weight: weights[units]} | ({} if self.replace else {set: self.sets[units]})
        if set != "set" and set not in added:
            raise InputError(
                f"set={set!r} names a column that these matches lack, because a donor may serve "
                "in several sets. Add by_set=True."
            )
        for role, name in (("weight", weight), ("set", set)):
            if name in added and (name in column_names(table) or weight == set):
                raise InputError(
                    f"The table already has a column {name!r}. "
                    f"Choose another name: matched_data({role}='match_{role}')."
                )
        return _with_columns(table, cohort.rows[units], added)


def population_of(cohort: Cohort, estimand: Estimand, unmatched: Bools) -> Whose:
    return Whose(estimand, np.bincount(cohort.arm), int(unmatched.sum()), cohort.lost)


def require_matchable(cohort: Cohort, settings: Settings, embedding: Embedding) -> None:
    """Refuse now a search that would be refused after the models are fitted."""
    asking = settings.estimand.target(cohort) > 0
    limits = Limits.of(cohort, settings.rules, _score(cohort, settings, embedding))
    _require_affordable(cohort, settings, embedding, asking, limits)


def _require_affordable(
    cohort: Cohort, settings: Settings, embedding: Embedding, asking: Bools, limits: Limits | None
) -> None:
    z, rules = embedding.points.z, settings.rules
    method = "search" if rules.replace else "optimal" if rules.method == "optimal" else "greedy"
    for donors in (cohort.arm, ~cohort.arm):
        if (queries := asking & ~donors).any():
            eligible = None if limits is None else limits.between(queries, donors)
            require_affordable(z[queries], z[donors], eligible, method)


def _score(
    cohort: Cohort, settings: Settings, embedding: Embedding, nuisances: Nuisances | None = None
) -> Floats | None:
    """The propensity score, if the geometry or a caliper uses one."""
    if isinstance(settings.geometry, Propensity):
        return embedding.points.z[:, 0]
    if settings.rules.propensity_caliper is None:
        return None
    scorer = Propensity(settings.rules.propensity_scale)
    if settings.rules.own_score and nuisances is not None:
        return scorer.embed(cohort, nuisances).points.z[:, 0]
    model = settings.learning.propensity_model if settings.rules.own_score else None
    learning = replace(settings.learning, propensity_model=model)
    return scorer.embed_blind(cohort, learning).points.z[:, 0]


def _with_columns(table: Any, rows: Ints, added: dict[Hashable, Any]) -> Any:
    if isinstance(table, pd.DataFrame):
        chosen = table.take(rows)
        for name, values in added.items():
            chosen[name] = values
        return chosen
    frame = nw.from_native(snapshot(table)).lazy().collect()[rows]
    backend = frame.implementation
    columns = [nw.new_series(str(name), values, backend=backend) for name, values in added.items()]
    return frame.with_columns(columns).to_native()
