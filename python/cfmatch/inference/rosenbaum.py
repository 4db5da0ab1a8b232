"""Rosenbaum's bound on the p-value, when odds of treatment in a matched set differ by up to Γ."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, Ints, totals


def _signed_ranks(gaps: Floats, sets: Ints) -> Floats:
    """Of each outcome's distance from its set's mean. For pairs these are twice Wilcoxon's."""
    from scipy.stats import rankdata

    aligned = gaps - (totals(sets, gaps) / np.bincount(sets))[sets]
    if aligned.any():
        # Rounded, so that ties do not depend on the outcome's units.
        aligned = np.round(aligned / np.median(np.abs(gaps[gaps != 0])), 9)
    return np.sign(aligned) * (rankdata(np.abs(aligned)) + 0.5)


@dataclass(frozen=True)
class SetTest:
    """A test that the unit at the head of each set tends to have the larger outcome."""

    observed: float  # the heads' total score, less any continuity correction
    sums: tuple[tuple[Floats, Floats], ...]  # by set size: running sums of scores and of squares
    informative: int  # sets whose outcomes differ

    @classmethod
    def of(cls, y: Floats, heads: Ints, donors: Ints, binary: bool) -> "SetTest":
        """`heads` and `donors` list the pairs of disjoint sets."""
        owner = np.unique(heads, return_inverse=True)[1]
        count = int(owner.max()) + 1
        sets, gaps = np.r_[np.arange(count), owner], np.r_[np.zeros(count), y[donors] - y[heads]]
        scores = gaps if binary else _signed_ranks(gaps, sets)
        order = np.lexsort((-scores, sets))
        ranked, sizes = scores[order], np.bincount(sets)[sets[order]]
        blocks = [ranked[sizes == size].reshape(-1, size).T.copy() for size in np.unique(sizes)]
        return cls(
            float(scores[:count].sum()) - 0.5 * binary,
            tuple((block.cumsum(axis=0), (block**2).cumsum(axis=0)) for block in blocks),
            sum(int((block[0] > block[-1]).sum()) for block in blocks),
        )

    def deviate(self, gamma: float) -> float:
        """The separable approximation: each set takes its largest mean, then variance."""
        if not self.informative:
            return -np.inf
        mean = variance = 0.0
        for sums in self.sums:
            # Row j gives the larger odds to the j + 1 highest scores of each set.
            size = len(sums[0])
            mass = size + (gamma - 1) * np.arange(1, size)[:, None]
            first, second = ((part[-1] + (gamma - 1) * part[:-1]) / mass for part in sums)
            largest = first.max(axis=0)
            tied = first >= largest - 1e-12 * np.abs(largest)
            mean += largest.sum()
            variance += np.where(tied, second - first**2, 0.0).max(axis=0).sum()
        return float((self.observed - mean) / np.sqrt(variance))

    def p_value(self, gamma: float) -> float:
        """Two-sided, to agree with the interval."""
        from scipy.special import ndtr

        return min(2 * float(ndtr(-self.deviate(gamma))), 1.0)

    def largest_gamma(self, level: float) -> float:
        from scipy.optimize import brentq
        from scipy.special import ndtri

        critical = ndtri((1 + level) / 2)
        if self.deviate(1.0) <= critical:
            return 1.0
        low = 1.0
        while self.deviate(4 * low) > critical:
            low *= 4
        return float(brentq(lambda gamma: self.deviate(gamma) - critical, low, 4 * low, xtol=1e-9))
