"""The in-memory search and its diagnostics, run in one cell."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.order import mix_bits
from cfmatch.diagnostics.overlap import lacks_support
from cfmatch.distributed.cells import Plan
from cfmatch.distributed.source import home
from cfmatch.distributed.tasks import Rows, take
from cfmatch.inference.matching import local_variance
from cfmatch.inference.trust import Errors, decide, estimated_errors, guaranteed_errors
from cfmatch.learn import OutOfFold, Predicted, in_arm
from cfmatch.neighbors import Neighborhoods, Queries, Rules, find_neighbors


@dataclass(frozen=True)
class Context:
    """What a cell must know of the whole cohort."""

    blank: Cohort  # without units
    plan: Plan
    rules: Rules
    estimand: Estimand
    level: float
    abstain: float | str | None
    starts: Ints
    powers: Floats  # see Source
    noise: Floats  # the rest are the sample's, and NaN for a design
    disagreement: Floats  # each arm's mean squared spread of the surfaces
    deviation: float  # of the outcome

    def cohort(self, rows: Rows) -> Cohort:
        """With the covariates' hash for `x`, which only has to tell identical rows."""
        x = (rows["twin"] >> np.uint64(11)).astype(float)[:, None]
        # A cohort locks its arrays, and these are the task's inputs.
        arm, y, weights = (rows[name].view() for name in ("arm", "y", "weight"))
        return replace(self.blank, x=x, arm=arm, y=y, weights=weights)

    def wanted(self, rows: Rows) -> Floats:
        return self.estimand.target(self.cohort(rows), rows.get("e", 0.5))


@dataclass(frozen=True)
class Cell:
    rows: Rows
    context: Context

    @cached_property
    def cohort(self) -> Cohort:
        return self.context.cohort(self.rows)

    @cached_property
    def nuisances(self) -> OutOfFold | None:
        rows, arm = self.rows, self.cohort.arm
        if "mu" not in rows:
            return None
        fitted = in_arm(rows["pooled"], arm)
        return OutOfFold(
            own=Predicted(self.cohort.x, rows["pooled"], rows["spread"], rows["e"]),
            fitted=fitted,
            residuals=self.cohort.y - fitted,
            noise=self.context.noise,
        )

    @cached_property
    def target(self) -> Floats:
        return self.context.wanted(self.rows) * self.rows["own"]

    @cached_property
    def found(self) -> Neighborhoods:
        return self.find(self.target > 0, within=False)

    def find(self, asking: Bools, within: bool, **rules: Any) -> Neighborhoods:
        z, arm = self.rows["z"], self.cohort.arm ^ (not within)
        queries = Queries.of(z, asking & self.rows["own"], arm, self.rows.get("pooled"))
        points, given = replace(self.context.plan.space, z=z), replace(self.context.rules, **rules)
        queries = replace(queries, within_arm=within)
        return find_neighbors(points, self.cohort, self.nuisances, queries, given)

    def errors(self, arm: Bools, found: Neighborhoods) -> tuple[Errors, Floats]:
        """With the scale of a miss, for the conformal limits."""
        context, noise = self.context, in_arm(self.rows["noise"], self.cohort.arm)
        if (epsilon := context.rules.epsilon) is not None:
            weight = np.take(context.plan.space.arm_weights, arm)
            errors = guaranteed_errors(noise, found, epsilon, weight)
        else:
            assert self.nuisances is not None
            whole = context.powers[1] ** 2 / context.powers[2], context.disagreement
            errors = estimated_errors(self.cohort, self.nuisances, noise, arm, found, whole=whole)
        root = np.sqrt(in_arm(self.rows["noise"], arm) + errors.rmse**2)
        return errors, np.clip(root, 1e-9 * context.deviation, 1e9 * context.deviation)

    def judge(self) -> Rows:
        cohort, context, found, rows = self.cohort, self.context, self.found, self.rows
        treated = context.powers[1, 1] / context.powers[1].sum()
        lonely = rows["lonely"] | lacks_support(treated, rows["e"], ~cohort.arm)
        errors, scale = self.errors(~cohort.arm, found)
        trust = decide(context.deviation, errors, found.matched & lonely, context.abstain)
        placebo = self.find(context.plan.checked(rows), within=True)
        twins = self.find(np.isin(cohort.arm, context.plan.givers), within=True, k=1)
        return dict(vars(trust)) | {
            "counterfactual": found.mean(cohort.y),
            "scale": scale,
            "miss": np.abs(cohort.y - placebo.mean(cohort.y)) / self.errors(cohort.arm, placebo)[1],
            "variance": np.nan_to_num(local_variance(cohort, twins)),
        }


USES = ("use", "use_squared", "use_answered", "use_answered_squared", "reuse")


def match_cell(rows: Rows, context: Context) -> tuple[Rows, Rows]:
    """What the cell's own units found, and how much they used each donor, wherever it lives."""
    cell = Cell(rows, context)
    found, target = cell.found, cell.target
    marks = (mix_bits(rows["blind"]) >> np.uint64(44)).astype(float)  # few bits, so sums are exact
    own: Rows = {"k": found.count, "distance": found.distance}
    own["signature"] = found.lists.gather(found.by_group(marks)).astype(np.uint64)
    own |= cell.judge() if "mu" in rows else {}
    answered = target * ~own.get("abstains", np.zeros(len(target), dtype=bool))
    uses = [found.use(each, power) for each in (target, answered) for power in (1, 2)]
    used = dict(zip(USES, [*uses, found.use(found.matched.astype(float))], strict=True))
    address = {"row": rows["row"], "to": home(context.starts, rows["row"])}
    return take(own | address, rows["own"]), take(used | address, used["reuse"] > 0)


def collect(rows: Rows, own: Rows, used: Rows, context: Context) -> Rows:
    """A partition's units, with what the cells sent back."""
    at, size = np.searchsorted(rows["row"], used["row"]), len(rows["row"])
    sums = {name: np.bincount(at, used[name], size).astype(float) for name in USES}
    return rows | take(own, np.argsort(own["row"])) | sums | {"target": context.wanted(rows)}


def pairs_of(rows: Rows, context: Context) -> Rows:
    found, ids = Cell(rows, context).found, rows.get("id", rows["row"])
    query, donor, weight, distance = found.pairs(np.flatnonzero(found.matched))
    address = {"row": rows["row"][query], "to": home(context.starts, rows["row"][query])}
    return address | {
        "id": ids[query],
        "match_id": ids[donor],
        "weight": weight,
        "distance": distance,
    }
