"""From a partition of the wide table to the few numbers per unit that later steps need."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort, Roles, units
from cfmatch.cohort.encoder import Encoder
from cfmatch.cohort.table import Columns
from cfmatch.diagnostics.terms import is_indicator
from cfmatch.distributed.sample import Sample
from cfmatch.distributed.source import Part
from cfmatch.distributed.tasks import Rows, take
from cfmatch.learn import Nuisances, Predicted, pool_identical
from cfmatch.neighbors import Points


@dataclass(frozen=True)
class Space(Points):
    """Points whose tolerance is given, so that every cell has the same one."""

    tolerance: float = 0.0


@dataclass(frozen=True)
class Placing:
    """A geometry without the rows that it was learned from."""

    encoder: Encoder
    place: Callable[[Predicted], Floats]
    space: Space  # a few thousand of the sample's points
    pools: bool  # whether identical rows share one point


@dataclass(frozen=True)
class Models:
    """The fits without their training rows, and what they said of those out of fold."""

    nuisances: Nuisances
    own: Rows  # by position
    pooled: Rows  # by the hash of the covariates

    @classmethod
    def of(cls, sample: Sample, nuisances: Nuisances) -> "Models":
        judge = pool_identical(sample.cohort, nuisances)
        own, pooled = nuisances.own, judge.own
        bare = nuisances.take(np.zeros(len(sample.rows), dtype=bool))
        none = type(nuisances.surfaces.out_of_fold)(np.empty(0), np.empty(0))
        surfaces, assignment = (
            fit and replace(fit, out_of_fold=none, blind=())
            for fit in (bare.surfaces, bare.assignment)
        )
        bare = replace(bare, surfaces=surfaces or bare.surfaces, assignment=assignment)
        vars(bare)["_noise_shape"] = judge._noise_shape
        by_row = {"at": sample.rows, "mu": own.mu, "spread": own.spread, "e": own.propensity}
        by_row["steady"] = nuisances.steady_propensity
        by_twin = {"at": sample.twin, "mu": pooled.mu, "e": pooled.propensity}
        return cls(bare, *(take(each, np.argsort(each["at"])) for each in (by_row, by_twin)))

    def predict(self, x: Floats, known: Floats | None, rows: Rows) -> tuple[Predicted, Rows]:
        """Sampled units keep their out-of-fold values; no model has seen the others."""
        new = self.nuisances.predict(x, known)
        cate, mu, spread, e = new.mu[:, 1] - new.mu[:, 0], new.mu, new.spread, new.propensity.copy()
        hit, found = _look_up(self.own, rows["row"])
        mu[hit], spread[hit], e[hit] = found["mu"], found["spread"], found["e"]
        steady = e.copy()
        steady[hit] = found["steady"]
        # Identical rows share one prediction, whichever of them were drawn.
        pooled = Predicted(x, mu.copy(), spread, e.copy())
        hit, found = _look_up(self.pooled, rows["twin"])
        pooled.mu[hit], pooled.propensity[hit] = found["mu"], found["e"]
        noise = [self.nuisances.noise_at(pooled, np.full(len(x), arm)) for arm in (False, True)]
        columns = {"mu": mu, "spread": spread, "e": e, "cate": cate, "pooled": pooled.mu}
        return pooled, columns | {"steady": steady, "noise": np.column_stack(noise)}


def _look_up(table: Rows, wanted: np.ndarray) -> tuple[Bools, Rows]:
    at = np.searchsorted(table["at"], wanted).clip(max=len(table["at"]) - 1)
    hit = table["at"][at] == wanted
    return hit, take(table, at[hit])


def one_arm_values(cohort: Cohort) -> list[tuple[int, str, float]]:
    """Each 0/1 feature's value that one arm lacks. The sample has all that either arm has."""
    found = []
    for i, coding in enumerate(cohort.encoder.codings):
        for name, values in coding.features(cohort.covariates.iloc[:, i].take(cohort.rows)):
            if is_indicator(values[~np.isnan(values)]):
                lonely = [v for v in (0.0, 1.0) if len(np.unique(cohort.arm[values == v])) == 1]
                found += [(i, name, value) for value in lonely]
    return found


@dataclass(frozen=True)
class Embedder:
    roles: Roles
    encoder: Encoder
    placing: Placing
    models: Models | None  # a design has none
    one_arm: list[tuple[int, str, float]]
    mean_weight: float
    stand_in: Columns  # one row, to give an empty partition its shapes

    def __call__(self, part: Part, keys: Rows) -> Rows:
        rows = keys | {"y": part.y, "weight": part.weights / self.mean_weight, "twin": part.twin}
        rows["blind"] = part.blind
        if self.roles.id is not None:
            rows["id"] = part.columns[self.roles.id].to_numpy(copy=True)
        if len(part.arm):
            return rows | self._derive(part.columns, rows)
        blank = {name: np.zeros(1, rows[name].dtype) for name in ("row", "twin")}
        return rows | take(self._derive(self.stand_in, blank), slice(0))

    def _derive(self, columns: Columns, rows: Rows) -> Rows:
        roles, placing = self.roles, self.placing
        x = self.encoder.encode_columns(columns)[0]
        predicted = Predicted(x, *np.empty((3, 0)))
        derived: Rows = {}
        if self.models is not None:
            known = roles.propensity
            chance = None if known is None else units.read_propensity(columns[known])
            predicted, derived = self.models.predict(x, chance, rows)
            if not placing.pools:
                predicted = replace(predicted, mu=derived["mu"], propensity=derived["e"])
        if placing.encoder is not self.encoder:  # a design's, learned on its own sample
            predicted = replace(predicted, x=placing.encoder.encode_columns(columns)[0])
        given = [units.read_complete(columns[name]) for name in roles.coordinates]
        z = placing.place(replace(predicted, coordinates=np.column_stack([x[:, :0], *given])))
        lonely = np.zeros(len(x), dtype=bool)
        for i, name, value in self.one_arm:
            coding = self.encoder.codings[i]
            lonely |= (
                next(v for n, v in coding.features(columns[coding.name]) if n == name) == value
            )
        return derived | {"z": z, "lonely": lonely}


def embed(part: Part, keys: Rows, embedder: Embedder) -> tuple[Rows, object]:
    return embedder(part, keys), part.labels


def thinned(points: Points, weights: Floats, count: int) -> Space:
    """Points spread as the whole cohort's are."""
    marks = (np.arange(count) + 0.5) / count * weights.sum()
    chosen: Ints = np.searchsorted(np.cumsum(weights), marks)
    return Space(points.z[chosen], points.metric, points.arm_weights, points.tolerance)
