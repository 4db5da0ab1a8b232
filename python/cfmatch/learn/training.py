"""The rows that one fit may see."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.factors import Factor


def in_arm(values: Floats, arm: Bools) -> Floats:
    """From a column per arm, each row's value in `arm`."""
    return np.where(arm, values[:, 1], values[:, 0])


def coarse(values: Floats) -> Floats:
    """Standardised values, the same bit for bit in any unit: a fit can magnify a last bit."""
    steps = values * 2**16
    np.rint(steps, out=steps)
    steps *= 2.0**-16
    return steps


def row_blocks(rows: int, size: int = 8192) -> list[slice]:
    """Work done a block at a time stays in cache, and needs no copy of the whole."""
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]


def by_blocks(work: Callable[[slice], Floats], rows: int, size: int = 8192) -> Floats:
    """The blocks' results, end to end. A list of them would leave its memory with the thread."""
    first, *others = row_blocks(rows, size)
    head = work(first)
    joined = np.empty((rows, *head.shape[1:]))
    joined[first] = head
    for block in others:
        joined[block] = work(block)
    return joined


@dataclass(frozen=True)
class Training:
    x: Floats
    arm: Bools
    y: Floats
    weights: Floats
    seed: int
    efficiency: float = 1.0  # how much of a row each is worth, under unequal sampling weights
    blocks: tuple[tuple[int, int], ...] = ()  # where embeddings start and stop in x
    outcome: Floats | None = None  # for their heads, whatever the target `y` is
    factors: tuple[Factor, ...] = ()
    leans: tuple[Floats, ...] = ()  # of each factor's levels, to treatment

    @property
    def information(self) -> Floats:
        """The weights, scaled to sum to the effective number of rows."""
        return self.weights * (self.efficiency / self.weights.mean())

    def take(self, rows: Bools | Ints | slice) -> "Training":
        x, arm, y, weights = self.x[rows], self.arm[rows], self.y[rows], self.weights[rows]
        outcome = None if self.outcome is None else self.outcome[rows]
        return replace(self, x=x, arm=arm, y=y, weights=weights, outcome=outcome)

    def search_sample(self) -> "Training":
        """Enough rows to find a model's form, which costs far more per row than weighing it."""
        return self.sample((2500 if self.x.shape[1] <= 60 else 2000) + len(self.y) // 20)

    def bare(self) -> "Training":
        """Without the covariates, which are most of the cost of taking rows."""
        return replace(self, x=self.x[:, :0])

    def sample(self, size: int) -> "Training":
        return self if len(self.y) <= size else self.take(self.sampled_rows(size))

    def sampled_rows(self, size: int) -> Ints:
        """`size` rows. The smaller arm, which is the scarcer evidence, gets up to half."""
        rng = np.random.default_rng(self.seed)
        smaller, larger = sorted((np.flatnonzero(self.arm == arm) for arm in (0, 1)), key=len)
        few = rng.choice(smaller, min(len(smaller), size // 2), replace=False)
        return np.sort(np.r_[few, rng.choice(larger, size - len(few), replace=False)])
