"""Each estimator's score as sums over partitions, for the one inference routine."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfmatch._types import Floats
from cfmatch.distributed.matching import Context
from cfmatch.distributed.tasks import Rows
from cfmatch.inference.aipw import welch_freedom
from cfmatch.inference.matching import Correction
from cfmatch.inference.scores import Scores
from cfmatch.inference.variance import DIFFERENCE, Reduced
from cfmatch.learn import in_arm

_ARMS = np.array([False, True])


@dataclass(frozen=True)
class Weighing:
    context: Context
    center: float  # taken from outcomes, or a large mean would cancel the squares' digits

    @staticmethod
    def uses(rows: Rows, estimator: str, kind: str = "") -> tuple[Floats, Floats]:
        """Each unit's weight in a matching estimator's target, and its use as a donor."""
        if estimator == "answered":
            return rows["target"] * ~rows["abstains"], rows[f"use_answered{kind}"]
        return rows["target"], rows[f"use{kind}"]

    def weights(self, rows: Rows, estimator: str) -> tuple[Floats, Floats]:
        """Each unit's weight in the target, and that of its outcome before normalising."""
        if estimator == "unadjusted":
            return rows["weight"], rows["weight"]
        if estimator != "aipw":
            target, use = self.uses(rows, estimator)
            return target, target + use
        if "balanced" in rows:
            return rows["population"], rows["balanced"]
        estimand, known = self.context.estimand, (self.context.cohort(rows), rows["e"])
        return estimand.target(*known), estimand.inverse_weights(*known)


def effect_sums(target: Floats, effects: Floats) -> dict[str, Floats]:
    return {"effects": target**2 @ np.nan_to_num(effects)[:, None] ** np.arange(3)}


def score_sums(rows: Rows, weighing: Weighing, estimator: str) -> dict[str, Any]:
    """The cross-products of the seven terms that every influence is a combination of."""
    target, weights = weighing.weights(rows, estimator)
    arm, y, mu = rows["arm"], rows["y"] - weighing.center, rows["mu"] - weighing.center
    sides = np.column_stack([~arm, arm]) * weights[:, None]
    surfaces, residuals = target[:, None] * mu, y - in_arm(mu, arm)
    if estimator == "unadjusted":
        surfaces, residuals = sides, y
    slopes = rows.get("slopes", np.zeros_like(mu))
    if "balanced" in rows:
        slopes = sides * rows["net"][:, None]
        surfaces += (target * rows["shift"])[:, None]  # which sum to nothing
    first = np.column_stack([surfaces, target, sides * residuals[:, None], slopes])
    sums = {"first": first.sum(axis=0), "second": first.T @ first, "mass": sides.sum(axis=0)}
    sums |= {"squares": (sides**2).sum(axis=0), "events": rows["y"] @ sides}
    sums["implied"] = np.sum(rows.get("implied", weights) ** 2)
    if estimator == "matching":
        sums |= effect_sums(target, np.where(arm, 1, -1) * (rows["y"] - rows["counterfactual"]))
    if "balanced" in rows:
        sums["fourths"] = (sides**4).sum(axis=0)
    elif estimator == "matching" or "slopes" in rows:
        use, squared = (weighing.uses(rows, estimator, kind)[1] for kind in ("", "_squared"))
        sums["noise"] = (use**2 + 2 * target * use - squared) @ rows["variance"]
    return sums


def _root(terms: Floats, second: Floats) -> Floats:
    values, axes = np.linalg.eigh(terms.T @ second @ terms)
    return (axes * np.sqrt(np.maximum(values, 0))).T


@dataclass(frozen=True)
class Scored:
    units: Any  # a Reduced, where inference takes a cohort
    scores: Scores  # two rows of influence, with the cross-products of all the units'
    scale: Floats  # takes each arm's weights to the target's total

    @classmethod
    def of(cls, sums: dict[str, Any], weighing: Weighing, estimator: str) -> "Scored":
        first, mass, total = sums["first"], sums["mass"], sums["first"][2]
        scale, observed, none = total / mass, sums["events"] / mass, np.zeros((2, 2))
        if estimator == "unadjusted":
            means = first[3:5] / mass
            terms = np.vstack([-np.diag(means), np.zeros(2), np.eye(2), none]) / mass
        else:
            means = (first[:2] + scale * first[3:5]) / total
            terms = np.vstack([np.eye(2), -means, np.diag(scale), none]) / total
        means = observed if estimator == "matching" else means + weighing.center
        freedom = np.inf
        if "fourths" in sums:
            # The error comes of the net residuals, and of the surfaces about their own means.
            terms[2], terms[3:5], terms[5:] = -first[:2] / total**2, none, np.diag(scale) / total
            freedom = welch_freedom(sums["squares"] @ scale**2, sums["fourths"] @ scale**4)
        scores = Scores(means, _root(terms, sums["second"]), mass * scale, freedom=freedom)
        units: Any = Reduced(
            _ARMS, observed, mass**2 / sums["squares"], weighing.context.blank.binary
        )
        if "effects" in sums:  # Abadie and Imbens, as in `inference.matching`
            gap = means @ DIFFERENCE
            variance = (sums["effects"] @ [gap**2, -2 * gap, 1] + sums["noise"]) / total**2
            own = np.sum(np.diff(scores.influence) ** 2)
            terms[5:] = np.eye(2) / total
            slopes = _root(terms, sums["second"]) - scores.influence
            line = Correction(np.empty(0), slopes, sums["implied"] / sums["squares"].sum())
            scores = line.allowed_for(units, replace(scores, extra_variance=float(variance - own)))
        return cls(units, scores, scale)
