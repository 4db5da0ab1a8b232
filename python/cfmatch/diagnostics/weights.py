"""Whether an arm's weights can be trusted to stand for the target."""

from collections.abc import Hashable
from dataclasses import dataclass

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.wording import counted, listed
from cfmatch.diagnostics.gaps import gaps, telling_apart
from cfmatch.diagnostics.overlap import FEWEST_TO_JUDGE

_WIDE_GAP = 0.25
_HEAVIEST = 0.2  # share of an arm's weight on one unit
_FEWEST_EFFECTIVE = 10
_UNEVEN = 4  # an arm that keeps over a quarter of its size is small, not unevenly weighted


def _unbalanced(cohort: Cohort, weights: Floats, target: Floats, sampled: bool) -> list[Hashable]:
    """Return the covariates that share the blame, if any is left far from the target."""
    sizes, starts = gaps(cohort, weights, target, luck=False), {f.start for f in cohort.factors}
    factors = [coding.name for coding, at in cohort.encoder.spans() if at.start in starts]
    if sampled:  # a sample has too few rows of each level to speak for the table
        sizes |= dict.fromkeys(factors, 0.0)
    if not (wide := [name for name, size in sizes.items() if size > _WIDE_GAP]):
        return []
    # A few dozen units can differ this much by luck, which the error allows for. Which of a
    # factor's levels lack an arm is never luck alone: they are those that lean to the other.
    beyond = gaps(cohort, weights, target, luck=True)
    if not any(name in factors or beyond[name] > _WIDE_GAP / 2 for name in wide):
        return []
    return [name for name, size in sizes.items() if size > _WIDE_GAP / 2]


@dataclass(frozen=True)
class Strain:
    """What is wrong with one arm's weights. It is true if anything is."""

    unbalanced: list[Hashable]
    carried: str  # how few units carry the answer, if few do

    def __bool__(self) -> bool:
        return bool(self.unbalanced or self.carried)

    @classmethod
    def of(
        cls, cohort: Cohort, side: Bools, weights: Floats, target: Floats, sampled: bool = False
    ) -> "Strain":
        """`side` marks the arm's units, whose `weights` are meant to resemble `target`."""
        if len(side) < FEWEST_TO_JUDGE:
            return cls([], "")
        weights, plain = weights * side, cohort.weights * side
        shares = weights / weights.sum()
        effective, before = 1 / (shares @ shares), plain.sum() ** 2 / (plain @ plain)
        carried = ""
        few = shares.max() >= _HEAVIEST or effective < _FEWEST_EFFECTIVE
        if few and effective < before / _UNEVEN:
            carried = (
                f"their {counted(side.sum())} count as {effective:.0f}, and one holds "
                f"{shares.max():.0%} of the weight, because they differ from the target in "
                f"{listed(telling_apart(cohort, plain, target))}"
            )
        return cls(_unbalanced(cohort, weights, target, sampled), carried)

    def sentence(self, whom: str, against: str) -> str:
        if self.unbalanced:
            return (
                f"No weights can balance {listed(self.unbalanced)} between {whom} and {against}, "
                "so the estimate rests on the outcome model, and its interval leaves that out."
            )
        return f"A few of {whom} carry the answer: {self.carried}. The interval may be too narrow."
