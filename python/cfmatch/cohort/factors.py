"""Categories with many levels, which the learners and the weights read as codes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.coding import FEW_LEVELS, LevelCoding
from cfmatch.cohort.encoder import Encoder


@dataclass(frozen=True)
class Factor:
    """Where a category lies in `x`: as an indicator for each level, or as one column of codes."""

    start: int
    width: int
    levels: int
    zero: float  # a column of codes times `step`, plus this, is the code
    step: float

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.width)

    def codes(self, x: Floats) -> Ints:
        """Return each row's level. A level that the cohort never had gets the code `levels`."""
        if self.width == 1:
            codes = np.rint(x[:, self.start] * self.step + self.zero).astype(np.intp)
            return np.where(codes < 0, self.levels, codes)
        held = x[:, self.columns] > 0
        return np.where(held.any(axis=1), held.argmax(axis=1), self.levels)


def factors_of(encoder: Encoder) -> tuple[Factor, ...]:
    center, scale = encoder.center, encoder.scale
    return tuple(
        Factor(at.start, at.stop - at.start, len(coding.levels), center[at.start], scale[at.start])
        for coding, at in encoder.spans()
        if isinstance(coding, LevelCoding) and len(coding.levels) > FEW_LEVELS
    )


def outside(factors: Iterable[Factor], width: int) -> Ints:
    """Return the columns of `x` that belong to none of the factors."""
    free = np.ones(width, dtype=bool)
    for factor in factors:
        free[factor.columns] = False
    return np.flatnonzero(free)


def is_nested(codes: Ints, within: Ints | Bools) -> bool:
    """Return whether all the rows that share a code also share a value of `within`."""
    one = np.zeros(codes.max() + 1, dtype=within.dtype)
    one[codes] = within
    return bool((one[codes] == within).all())
