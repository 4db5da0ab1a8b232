"""Whose effect a result estimates, in words."""

from dataclasses import dataclass

from cfmatch._types import Ints
from cfmatch.cohort.units import Lost

POPULATIONS = {
    "ATT": "the treated",
    "ATC": "the controls",
    "ATE": "everyone",
    "ATO": "those who could have had either arm",
}


def units_of(estimand: str) -> str:
    return {"ATT": "treated units", "ATC": "control units"}.get(estimand, "units")


@dataclass(frozen=True)
class Whose:
    """An estimand's population, less those who are unmatched or whose values are missing."""

    estimand: str
    arm_sizes: Ints  # of the analysed units: control, treated
    unmatched: int = 0
    lost: Lost = (0, 0, 0)

    @property
    def remaining(self) -> str:
        """Who is left of the population; empty if all are."""
        arms = {"ATT": [1], "ATC": [0]}.get(self.estimand, [0, 1])
        analysed, unassigned = int(self.arm_sizes[arms].sum()), self.lost[2]
        unobserved = sum(self.lost[arm] for arm in arms)
        known = " and ".join(["treatment"] * bool(unassigned) + ["outcome"] * bool(unobserved))
        reasons = ["were matched"] * bool(self.unmatched) + [f"have a known {known}"] * bool(known)
        if not reasons:
            return ""
        # Nobody knows how many of the rows without a treatment belong to one arm.
        whole = f" of {analysed + unobserved + unassigned:,}" * (len(arms) > 1 or not unassigned)
        who = units_of(self.estimand)
        return f"the {analysed - self.unmatched:,}{whole} {who} that {' and '.join(reasons)}"

    @property
    def name(self) -> str:
        """The estimand's name, or whose effect has taken its place."""
        kind = "overlap-weighted effect" if self.estimand == "ATO" else "effect"
        return f"{kind} on {self.remaining}" if self.remaining else self.estimand

    def __str__(self) -> str:
        if not self.remaining:
            return f"{POPULATIONS[self.estimand]} ({self.estimand})"
        how = ", weighted by overlap" * (self.estimand == "ATO")
        return f"{self.remaining}{how} (not the {self.estimand})"
