"""Whose effect is asked for."""

from dataclasses import dataclass

import numpy as np

from cfmatch._checks import require_choice
from cfmatch._types import Floats
from cfmatch.cohort.cohort import Cohort


@dataclass(frozen=True)
class Estimand:
    """A target population, and the weights that make each arm stand for it."""

    name: str
    population: str  # in words
    arms: tuple[int, ...] = (0, 1)  # those whose units belong to it
    by_overlap: bool = False  # each unit counts by e(1 − e), which only a fitted model can give

    def __str__(self) -> str:
        return self.name

    @property
    def donor_arms(self) -> tuple[int, ...]:
        """The arms that stand in for the target's units."""
        return tuple(sorted(1 - arm for arm in self.arms))

    @property
    def units(self) -> str:
        """What the target's units are called."""
        return ("control units", "treated units")[self.arms[0]] if len(self.arms) == 1 else "units"

    def target(self, cohort: Cohort, propensity: Floats | float = 0.5) -> Floats:
        """Return how much each unit counts in the target. Only overlap needs the `propensity`."""
        if self.by_overlap:
            return cohort.weights * propensity * (1 - propensity)
        if len(self.arms) == 1:
            return cohort.weights * (cohort.arm == self.arms[0])
        return cohort.weights

    def efficient_target(self, cohort: Cohort, propensity: Floats) -> Floats:
        """Return the weights that AIPW averages the surfaces by, under an estimated propensity."""
        if self.by_overlap:
            # The efficient score for a population that is itself estimated; its mean is e(1 − e).
            return cohort.weights * (cohort.arm - propensity) ** 2
        return self.target(cohort)

    def inverse_weights(self, cohort: Cohort, propensity: Floats) -> Floats:
        """Return the weight of each unit's outcome, under which its arm resembles the target."""
        own = np.where(cohort.arm, propensity, 1 - propensity)
        if self.by_overlap:
            return cohort.weights * (1 - own)
        counts = np.isin((0, 1), self.arms)
        itself, others = (np.where(cohort.arm, *side) for side in (counts[::-1], counts))
        return cohort.weights * (itself + others * ((1 - own) / own))

    def variance(self, by_arm: Floats) -> Floats:
        """Return the variance that standardises a difference, from each arm's in its own row."""
        return np.mean(np.take(by_arm, self.arms, axis=0), axis=0)


ATT = Estimand("ATT", "the treated", arms=(1,))
ATE = Estimand("ATE", "everyone")
ATC = Estimand("ATC", "the controls", arms=(0,))
ATO = Estimand("ATO", "those who could have had either arm", by_overlap=True)
ESTIMANDS = {each.name: each for each in (ATT, ATE, ATC, ATO)}


def estimand_named(name: object) -> Estimand:
    require_choice("estimand", name, ESTIMANDS)
    return ESTIMANDS[str(name)]
