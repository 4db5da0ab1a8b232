"""The linear correction of an outcome-blind geometry, as in `inference.matching`, from sums."""

from typing import Any

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.cohort.encoder import Encoder
from cfmatch.distributed.matching import Cell, Context
from cfmatch.distributed.scores import Weighing, effect_sums
from cfmatch.distributed.source import Part, home
from cfmatch.distributed.tasks import Rows, take
from cfmatch.learn import in_arm
from cfmatch.learn.linear import shape_penalty, with_constant

# The inverse Gram matrix, and what it makes of the outcomes and of the imbalance that is left.
Line = tuple[Floats, Floats, Floats]


def cross_products(
    part: Part, rows: Rows, encoder: Encoder, weighing: Weighing, estimator: str
) -> dict[Any, Any]:
    target, use = weighing.uses(rows, estimator)
    design, sums = with_constant(encoder.encode_columns(part.columns)[0]), {}
    for arm in (0, 1):
        at = (part.arm == arm) & (use > 0)
        weighted = design[at].T * use[at]
        sums[arm, "gram"], sums[arm, "y"] = weighted @ design[at], weighted @ part.y[at]
        sums[arm, "imbalance"] = np.where(part.arm == arm, -use, target) @ design
        sums[arm, "rows"] = at.sum()
    return sums


def solve(sums: dict[Any, Any]) -> dict[int, Line]:
    """For each arm that has donors."""
    lines = {}
    for arm in (arm for arm in (0, 1) if sums[arm, "rows"]):
        gram, count = sums[arm, "gram"], int(sums[arm, "rows"])
        gram = gram + gram[0, 0] / count * shape_penalty(count, len(gram) - 1)
        line, lean = np.linalg.solve(gram, np.c_[sums[arm, "y"], sums[arm, "imbalance"]]).T
        lines[arm] = np.linalg.inv(gram), line, lean
    return lines


def apply(
    part: Part, rows: Rows, encoder: Encoder, weighing: Weighing, estimator: str, lines: dict
) -> Rows:
    """The rows with the lines for surfaces, and what each outcome reaches through the slopes."""
    target, use = weighing.uses(rows, estimator)
    design = with_constant(encoder.encode_columns(part.columns)[0])
    mu, slopes = np.full((len(use), 2), weighing.center), np.zeros((len(use), 2))
    implied = target + use
    for arm, (inverse, line, lean) in lines.items():
        at = (part.arm == arm) & (use > 0)
        solver = design[at] @ inverse * use[at, None]
        leverage = np.minimum(np.einsum("ij,ij->i", solver, design[at]), 1 - 1e-9)
        mu[:, arm] = design @ line
        implied[at] += use[at] * (design[at] @ lean)
        reach = implied[at] / np.sqrt(1 - leverage) - (target + use)[at]
        slopes[at, arm] = reach * (part.y[at] - mu[at, arm])
    return rows | {"mu": mu, "slopes": slopes, "implied": implied, "asked": target}


def ask(cell: Rows, number: int, starts: Ints) -> Rows:
    row = cell["row"]
    return {"row": row, "to": home(starts, row), "cell": np.full(len(row), number)}


def answer(asked: Rows, rows: Rows) -> Rows:
    chosen = {name: rows[name] for name in ("row", "mu", "asked")}
    return take(chosen, np.searchsorted(rows["row"], asked["row"])) | {"to": asked["cell"]}


def corrected_effects(cell: Rows, lines: Rows, context: Context) -> dict[str, Floats]:
    lines = take(lines, np.argsort(lines["row"])[np.argsort(np.argsort(cell["row"]))])
    arm, mu = cell["arm"], lines["mu"]
    rest = cell["y"] - in_arm(mu, arm)
    effects = np.where(arm, 1, -1) * (rest - Cell(cell, context).found.mean(rest))
    return effect_sums(lines["asked"] * cell["own"], effects + mu[:, 1] - mu[:, 0])
