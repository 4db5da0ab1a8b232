"""Whose effect a result estimates, in words."""

from dataclasses import dataclass

from cfmatch._types import Ints
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.units import Lost


@dataclass(frozen=True)
class Whose:
    """An estimand's population, less those who are unmatched or whose values are missing."""

    estimand: Estimand
    arm_sizes: Ints  # of the analysed units: control, treated
    unmatched: int = 0
    lost: Lost = (0, 0, 0)

    @property
    def remaining(self) -> str:
        """Who is left of the population; empty if all are."""
        arms = list(self.estimand.arms)
        analysed, unassigned = int(self.arm_sizes[arms].sum()), self.lost[2]
        unobserved = sum(self.lost[arm] for arm in arms)
        known = " and ".join(["treatment"] * bool(unassigned) + ["outcome"] * bool(unobserved))
        reasons = ["were matched"] * bool(self.unmatched) + [f"have a known {known}"] * bool(known)
        if not reasons:
            return ""
        # Nobody knows how many of the rows without a treatment belong to one arm.
        whole = f" of {analysed + unobserved + unassigned:,}" * (len(arms) > 1 or not unassigned)
        who = self.estimand.units
        return f"the {analysed - self.unmatched:,}{whole} {who} that {' and '.join(reasons)}"

    @property
    def name(self) -> str:
        """The estimand's name, or whose effect has taken its place."""
        kind = "overlap-weighted effect" if self.estimand.by_overlap else "effect"
        return f"{kind} on {self.remaining}" if self.remaining else self.estimand.name

    def __str__(self) -> str:
        if not self.remaining:
            return f"{self.estimand.population} ({self.estimand})"
        how = ", weighted by overlap" * self.estimand.by_overlap
        return f"{self.remaining}{how} (not the {self.estimand})"
