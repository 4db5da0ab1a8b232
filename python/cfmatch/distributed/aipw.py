"""The balancing routine over partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfmatch._types import Floats, add
from cfmatch.cohort import Encoder
from cfmatch.distributed.matching import Context
from cfmatch.distributed.source import Part, Source
from cfmatch.distributed.tasks import Lazy, Rows
from cfmatch.inference import aipw
from cfmatch.inference.balancing import Block, Cancelled, Sums, Tilts, tilt, untilted
from cfmatch.inference.basis import Basis
from cfmatch.learn import in_arm
from cfmatch.results.analysis import Analysis

_TOLERANCE = 1e-6  # each step reads the table again


@dataclass(frozen=True)
class _Reader:
    context: Context
    encoder: Encoder
    basis: Basis
    bounds: tuple[float, float]  # of the propensity

    def block(self, part: Part, rows: Rows) -> Block:
        cohort, estimand, arm = self.context.cohort(rows), self.context.estimand, rows["arm"]
        return Block(
            self.basis(self.encoder.encode_columns(part.columns)[0], arm, None),
            arm,
            rows["weight"],
            aipw.aipw_target(cohort, rows["e"], estimand, estimated=True),
            aipw.inverse_weights(cohort, aipw.bounded(rows["steady"], arm, self.bounds), estimand),
            rows["y"] - in_arm(rows["mu"], arm),
        )


def _on_block(part: Part, rows: Rows, reader: _Reader, job: tuple[Any, ...]) -> Any:
    work, *args = job
    return work(reader.block(part, rows), *args)


def _columns(block: Block, tilts: Tilts, cancelled: Cancelled) -> Rows:
    shift, net = cancelled.columns(block).T
    weights = {"population": block.target, "balanced": block.weights(tilts)}
    return weights | {"shift": shift, "net": net}


def balance(source: Source, parts: list[Lazy], context: Context, sample: Analysis) -> list[Lazy]:
    """Return each partition's balanced weights, and what their error is made of."""
    cluster, cohort, nuisances = source.cluster, sample.cohort, sample.nuisances
    sizes: Floats = source.powers[0]
    basis = Basis.of(cohort, nuisances, int(sizes.sum()))
    reader = _Reader(context, cohort.encoder, basis, aipw.propensity_bounds(cohort, sizes))
    shared = cluster.share(reader)

    def each(*job: Any) -> list[Lazy]:
        return source.each(_on_block, parts, shared, cluster.share(job))

    def total(work: Callable[..., Sums], *args: Any) -> Sums:
        return cluster.reduce(add, each(work, *args))

    tilts = untilted(basis, aipw.tilted_arms(context.estimand))
    if len(cohort.arm) < np.sum(sizes):
        # The sample's tilts would be a poor start: they can be wild at rows outside it.
        tilts = tilt(total, basis, tilts, _TOLERANCE)
    else:
        start = aipw.start(cohort, nuisances, context.estimand)
        tilts = tilt(aipw.Blocks.of(cohort, nuisances, basis, *start).total, basis, tilts)
    return cluster.keep(each(_columns, tilts, Cancelled.of(total, basis)))
