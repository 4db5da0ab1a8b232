"""How far a set of neighbours falls short of the best, when the truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch._types import Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.neighbors import Neighborhoods, Points

_PAIRS_AT_ONCE = 2_000_000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Truth:
    """A column per arm, in the cohort's order: mean outcomes and, if known, realised ones."""

    mu: Floats
    y: Floats | None = None

    @property
    def effect(self) -> Floats:
        return self.mu[:, 1] - self.mu[:, 0]


@dataclass(frozen=True)
class Pairs:
    """Some units' donors, nearest first. `owner` counts within `units`."""

    units: Ints
    owner: Ints
    donor: Ints
    share: Floats
    distance: Floats

    @classmethod
    def of(cls, found: Neighborhoods, units: Ints) -> "Pairs":
        query, donor, share, distance = found.pairs(units)
        return cls(units, np.searchsorted(units, query), donor, share, distance)

    def mean(self, values: Floats) -> Floats:
        return totals(self.owner, self.share * values)

    def gaps(self, values: Floats) -> Floats:
        return np.abs(values[self.units[self.owner]] - values[self.donor])

    def measure(self, points: Points) -> Floats:
        power = 1 if points.metric == "l1" else 2
        total = np.zeros(len(self.donor))
        for column in points.z.T:
            total += self.gaps(column) ** power
        return total ** (1 / power)

    def fill(self, places: Floats, weights: Floats, tolerance: float) -> "Pairs":
        """Give each unit's `places` of sampling weight to its nearest donors. Ties share."""
        first = np.diff(self.owner, prepend=-1) > 0
        opens = first | (np.diff(self.distance, prepend=0.0) > tolerance)
        tie, owner, weight = np.cumsum(opens) - 1, self.owner[opens], weights[self.donor]
        mass = totals(tie, weight)
        nearer = pd.Series(mass).groupby(owner).cumsum().to_numpy() - mass
        taken = np.clip((places[owner] - nearer) / mass, 0, 1)[tie] * weight / places[self.owner]
        kept = taken > _ROUNDING
        return Pairs(
            self.units, self.owner[kept], self.donor[kept], taken[kept], self.distance[kept]
        )


def _best(
    points: Points, cohort: Cohort, units: Ints, places: Floats, threads: int | None
) -> Pairs:
    """The nearest donors that fill the places of `units`, which are all of one arm."""
    asking = np.zeros(len(cohort.arm), dtype=bool)
    asking[units] = True
    donors = cohort.arm != cohort.arm[units[0]]
    copy = pd.DataFrame(points.z).groupby([donors, *range(points.z.shape[1])]).cumcount()
    k = int(np.ceil(places.max()))
    while True:
        # Only k copies of a point can be needed; a 0/1 outcome would tie half the sample.
        blocks = [(asking, donors & (copy.to_numpy() < k))]
        found = Neighborhoods.search(points, cohort.weights, points.z, blocks, k, threads=threads)
        if k >= donors.sum() or (found.mass[units] >= places * (1 - _ROUNDING)).all():
            return Pairs.of(found, units).fill(places, cohort.weights, points.tolerance)
        k *= 2


def _score(
    cohort: Cohort, points: Points, used: Pairs, places: Floats, truth: Truth, threads: int | None
) -> pd.DataFrame:
    """One row for each of some units of one arm."""
    units, oracle = used.units, Points(truth.mu)
    other = int(~cohort.arm[units[0]])
    missing, tau = truth.mu[:, other], truth.effect
    counterfactual = used.mean(cohort.y[used.donor])
    # Ties beyond k must not enlarge the oracle's set, or tying everything would have no regret.
    chosen = used.fill(places, cohort.weights, points.tolerance)
    ideal, nearest = (_best(space, cohort, units, places, threads) for space in (oracle, points))
    true_distance, support = chosen.measure(oracle), ideal.mean(ideal.distance)
    epsilon = np.zeros(len(units))
    np.maximum.at(epsilon, chosen.owner, np.abs(chosen.distance - true_distance))
    np.maximum.at(epsilon, ideal.owner, np.abs(ideal.measure(points) - ideal.distance))
    slack = chosen.mean(chosen.distance) - nearest.mean(nearest.distance)
    columns = {
        "cnr": np.maximum(chosen.mean(true_distance) - support, 0.0),
        "cnr_realized": np.nan,
        "oracle_distance": used.mean(used.measure(oracle)),
        "neighbor_error": np.abs(used.mean(missing[used.donor]) - missing[units]),
        "neighbor_error_realized": np.nan,
        "effect_difference": used.mean(used.gaps(tau)),
        "support_distance": support,
        "effect_error": (1 - 2 * other) * (cohort.y[units] - counterfactual) - tau[units],
        "bias": np.abs(chosen.mean(missing[chosen.donor]) - missing[units]),
        "epsilon": epsilon,
        "eta": np.where(slack > points.tolerance, slack, 0.0),
    }
    if truth.y is not None:
        realized = truth.y[:, other]
        closest = _best(Points(realized[:, None]), cohort, units, places, threads)
        error = np.abs(counterfactual - realized[units])
        least = np.abs(closest.mean(realized[closest.donor]) - realized[units])
        columns |= {"cnr_realized": error - least, "neighbor_error_realized": error}
    return pd.DataFrame(columns, index=units)


def score_units(
    cohort: Cohort, points: Points, found: Neighborhoods, k: int, truth: Truth, threads: int | None
) -> pd.DataFrame:
    """A row per unit that has neighbours. A unit has more than `k` only through ties."""
    parts = []
    for arm in np.unique(cohort.arm[found.matched]):
        side = np.flatnonzero(found.matched & (cohort.arm == arm))
        batch = np.cumsum(found.count[side]) // _PAIRS_AT_ONCE
        for units in np.split(side, np.flatnonzero(np.diff(batch)) + 1):
            places = found.mass[units] * np.minimum(k / found.count[units], 1)
            parts.append(_score(cohort, points, Pairs.of(found, units), places, truth, threads))
    return pd.concat(parts)


def _mean(values: pd.Series, cohort: Cohort) -> float:
    return float(np.average(values, weights=cohort.weights[values.index]))


def match_quality(units: pd.DataFrame, cohort: Cohort) -> pd.Series:
    """Means over the scored units, by sampling weight."""
    means = {name: _mean(units[name], cohort) for name in units.loc[:, :"effect_difference"]}
    return pd.Series(means | {"pehe_matching": _mean(units["effect_error"] ** 2, cohort) ** 0.5})


def summarize(units: pd.DataFrame, cohort: Cohort, cate_error: Floats) -> pd.Series:
    """The quality of the match and of the CATE, and the terms of Theorem 1."""
    epsilon, eta = units["epsilon"].max(), units["eta"].max()
    bound = 2 * epsilon + eta
    limit = bound + _ROUNDING * np.abs(cohort.y).max()
    scores = match_quality(units, cohort).to_dict() | {
        "pehe_cate": _mean(pd.Series(cate_error)[units.index] ** 2, cohort) ** 0.5,
        "support_distance": _mean(units["support_distance"], cohort),
        "epsilon": epsilon,
        "eta": eta,
        "regret_bound": bound,
        "max_regret": units["cnr"].max(),
        "regret_bound_holds": (units["cnr"] <= limit).mean(),
        "bias_bound_holds": (units["bias"] <= units["support_distance"] + limit).mean(),
        "units": len(units),
    }
    return pd.Series(scores, dtype=float)
