"""The balancing routine over partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cfmatch._types import add
from cfmatch.cohort import Encoder
from cfmatch.distributed.matching import Context
from cfmatch.distributed.source import Part, Source
from cfmatch.distributed.tasks import Lazy, Rows
from cfmatch.inference import aipw
from cfmatch.inference.balancing import Block, Cancelled, Sums, Tilts, ridge_sums, tilt
from cfmatch.inference.basis import Basis
from cfmatch.learn import in_arm
from cfmatch.results.analysis import Analysis

Job = tuple[Any, ...]  # the work to do on a block, and its arguments

# Each step reads the table again, so balancing stops within 0.005 SD of the target in all
# directions together, and within five times the chance difference in one of them.
_LEFT_SDS, _LEFT_ERRORS = 0.005, 5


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
            estimand.efficient_target(cohort, rows["e"]),
            estimand.inverse_weights(cohort, aipw.bounded(rows["steady"], arm, self.bounds)),
            rows["y"] - in_arm(rows["mu"], arm),
        )


def _first_pass(part: Part, rows: Rows, reader: _Reader, job: Job) -> Sums:
    (work, *args), block = job, reader.block(part, rows)
    return ridge_sums(block) | work(block, *args)


def _later_pass(
    part: Part, rows: Rows, reader: _Reader, job: Job, cancelled: Cancelled
) -> tuple[Sums, Rows]:
    (work, tilts, *args), block = job, reader.block(part, rows)
    shift, net = cancelled.columns(block).T
    weights = {"population": block.target, "balanced": block.weights(tilts)}
    return work(block, tilts, *args), weights | {"shift": shift, "net": net}


def _no_sums(block: Block, tilts: Tilts) -> Sums:
    return {}


class _Passes:
    """Reading the table is the cost, so each of the tilt's passes does the other work too."""

    def __init__(self, source: Source, parts: list[Lazy], reader: _Reader) -> None:
        self.source, self.parts, self.basis = source, parts, reader.basis
        self.reader = source.cluster.share(reader)
        self.cancelled: Lazy | None = None
        self.latest: tuple[Tilts | None, list[Lazy]] = None, []

    def total(self, work: Callable[..., Sums], tilts: Tilts, *args: Any) -> Sums:
        cluster = self.source.cluster
        given = self.parts, self.reader, cluster.share((work, tilts, *args))
        if self.cancelled is None:
            sums: Sums = cluster.reduce(add, self.source.each(_first_pass, *given))
            self.cancelled = cluster.share(Cancelled.of(sums, self.basis))
            return sums
        both = self.source.each(_later_pass, *given, self.cancelled)
        kept = cluster.keep([each[i] for each in both for i in (0, 1)])
        self.latest = tilts, kept[1::2]
        return dict(cluster.reduce(add, kept[::2]))

    def columns(self, tilts: Tilts) -> list[Lazy]:
        if self.cancelled is None:
            self.total(_no_sums, tilts)
        if self.latest[0] is not tilts:
            self.total(_no_sums, tilts)
        return self.latest[1]


def balance(source: Source, parts: list[Lazy], context: Context, sample: Analysis) -> list[Lazy]:
    """Return each partition's balanced weights, and what their error is made of."""
    cohort, nuisances, sizes = sample.cohort, sample.nuisances, source.powers[0]
    basis = Basis.of(cohort, nuisances, int(sizes.sum()))
    reader = _Reader(context, cohort.encoder, basis, aipw.propensity_bounds(cohort, sizes))
    passes = _Passes(source, parts, reader)
    arms = context.estimand.donor_arms
    if len(cohort.arm) < sizes.sum():
        # The sample's tilts would be a poor start: they can be wild at rows outside it.
        tolerance = min(_LEFT_SDS**2, _LEFT_ERRORS**2 / sizes.sum())
        return passes.columns(tilt(passes.total, basis, arms, tolerance))
    start = aipw.start(cohort, nuisances, context.estimand)
    whole = aipw.Blocks.of(cohort, nuisances, basis, *start)
    return passes.columns(tilt(whole.total, basis, arms))
