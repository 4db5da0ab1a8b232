"""Each estimator's score as sums over partitions, for the one inference routine."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from cfmatch._types import Floats, Ints, totals
from cfmatch.distributed.matching import Context
from cfmatch.distributed.tasks import Rows
from cfmatch.inference.calibration import calibrate
from cfmatch.inference.scores import Scores, aipw_weights
from cfmatch.inference.variance import DIFFERENCE, Reduced
from cfmatch.learn import in_arm

_ARMS = np.array([False, True])


def _bins(edges: Floats, rows: Rows) -> Ints:
    return np.maximum(np.searchsorted(edges, rows["e"].round(12), side="right") - 1, 0)


def bin_masses(rows: Rows, edges: Floats) -> dict[str, Floats]:
    return {"mass": totals(2 * _bins(edges, rows) + rows["arm"], rows["weight"], 2 * len(edges))}


def calibrated(edges: Floats, masses: Floats, estimand: str) -> Floats:
    """Each arm of each bin is one heavy unit. The sample's scores are the edges: none is empty."""
    bins: Any = SimpleNamespace(arm=np.tile(_ARMS, len(edges)), weights=masses)
    return calibrate(bins, np.repeat(edges, 2), estimand)[::2]


@dataclass(frozen=True)
class Weighing:
    context: Context
    center: float  # taken from outcomes, or a large mean would cancel the squares' digits
    calibration: tuple[Floats, Floats] | None  # edges and values; None for a known propensity

    def weights(self, rows: Rows, estimator: str) -> tuple[Floats, Floats]:
        """Each unit's weight in the target, and that of its outcome before normalising."""
        if estimator == "unadjusted":
            return rows["weight"], rows["weight"]
        if estimator == "answered":
            target = rows["target"] * ~rows["abstains"]
            return target, target + rows["use_answered"]
        if estimator != "aipw":
            return rows["target"], rows["target"] + rows["use"]
        fitted, cohort = self.calibration, self.context.cohort(rows)
        e = rows["e"] if fitted is None else fitted[1][_bins(fitted[0], rows)]
        return aipw_weights(cohort, e, self.context.estimand, estimated=fitted is not None)


def score_sums(rows: Rows, weighing: Weighing, estimator: str) -> dict[str, Any]:
    """The cross-products of the five terms that every influence is a combination of."""
    target, weights = weighing.weights(rows, estimator)
    arm, y, mu = rows["arm"], rows["y"] - weighing.center, rows["mu"] - weighing.center
    sides = np.column_stack([~arm, arm]) * weights[:, None]
    first = np.column_stack([target[:, None] * mu, target, sides * (y - in_arm(mu, arm))[:, None]])
    if estimator == "unadjusted":
        first = np.column_stack([sides, target, sides * y[:, None]])
    sums = {"first": first.sum(axis=0), "second": first.T @ first, "mass": sides.sum(axis=0)}
    sums |= {"squares": (sides**2).sum(axis=0), "events": rows["y"] @ sides}
    if estimator == "matching":
        effects = np.nan_to_num(np.where(arm, 1, -1) * (rows["y"] - rows["counterfactual"]))
        reuse = rows["use"] ** 2 + 2 * target * rows["use"] - rows["use_squared"]
        sums["effects"] = target**2 @ effects[:, None] ** np.arange(3)
        sums["noise"] = reuse @ rows["variance"]
    return sums


@dataclass(frozen=True)
class Scored:
    units: Any  # a Reduced, where inference takes a cohort
    scores: Scores  # two rows of influence, with the cross-products of all the units'
    scale: Floats  # takes each arm's weights to the target's total

    @classmethod
    def of(cls, sums: dict[str, Any], weighing: Weighing, estimator: str) -> "Scored":
        first, mass, total = sums["first"], sums["mass"], sums["first"][2]
        scale, observed = total / mass, sums["events"] / mass
        if estimator == "unadjusted":
            means = first[3:] / mass
            terms = np.vstack([-np.diag(means), np.zeros(2), np.eye(2)]) / mass
        else:
            means = (first[:2] + scale * first[3:]) / total
            terms = np.vstack([np.eye(2), -means, np.diag(scale)]) / total
        values, axes = np.linalg.eigh(terms.T @ sums["second"] @ terms)
        influence, extra = (axes * np.sqrt(np.maximum(values, 0))).T, 0.0
        means = observed if estimator == "matching" else means + weighing.center
        if estimator == "matching":  # Abadie and Imbens, as in `inference.matching`
            effect = means @ DIFFERENCE
            variance = (sums["effects"] @ [effect**2, -2 * effect, 1] + sums["noise"]) / total**2
            extra = float(variance - np.sum(np.diff(influence) ** 2))
        units = Reduced(_ARMS, observed, mass**2 / sums["squares"], weighing.context.blank.binary)
        return cls(units, Scores(means, influence, mass * scale, extra), scale)
