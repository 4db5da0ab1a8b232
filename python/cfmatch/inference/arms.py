"""Every arm's mean outcome in one common population, and the contrasts between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from cfmatch._types import Floats, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.arms import Arms
from cfmatch.cohort.estimand import ATE
from cfmatch.inference.aipw import aipw, welch_freedom
from cfmatch.inference.joint import LargestOf
from cfmatch.inference.scores import Scores
from cfmatch.inference.variance import Estimate, effect, few_events_variance, infer
from cfmatch.learn import Nuisances


@dataclass(frozen=True, eq=False)
class ArmScores:
    """AIPW for everyone. Arms are in the order of `Arms.cohorts`."""

    arms: Arms
    means: Floats
    influence: Floats  # units x arms
    weights: Floats  # of each unit's outcome, in its own arm's mean
    balanced: bool = False  # and not given by known probabilities

    @classmethod
    def of(cls, arms: Arms, nuisances: Sequence[Nuisances]) -> "ArmScores":
        each = [aipw(*both, ATE, (1,)) for both in zip(arms.cohorts, nuisances, strict=True)]
        return cls(
            arms,
            np.array([scores.means[1] for scores in each]),
            np.column_stack([scores.influence[:, 1] for scores in each]),
            np.array([scores.weights for scores in each])[
                arms.received, np.arange(len(arms.received))
            ],
            nuisances[0].assignment is not None,
        )

    def _few_events(self, arm: int) -> float:
        cohort = self.arms.cohorts[arm]
        if not cohort.binary:
            return 0.0
        # A risk of one half adds nothing, which leaves this arm's part alone.
        alone = replace(cohort, y=np.where(cohort.arm, cohort.y, 0.5))
        return few_events_variance(alone, self.weights)

    def mean(self, arm: int) -> Estimate:
        cohort = self.arms.cohorts[arm]
        weights = np.where(cohort.arm, self.weights, cohort.weights)
        value, influence = float(self.means[arm]), self.influence[:, arm]
        return infer(cohort, value, influence, weights, self._few_events(arm))

    def pair(self, arm: int, against: int) -> tuple[Cohort, Scores]:
        """Two arms as treated and controls. The others' outcomes carry no weight."""
        cohort, both = self.arms.cohorts[arm], [against, arm]
        inside = np.isin(self.arms.received, both)
        weights = self.weights * inside
        freedom = welch_freedom(np.sum(weights**2), np.sum(weights**4)) if self.balanced else np.inf
        scores = Scores(self.means[both], self.influence[:, both], weights, freedom=freedom)
        return replace(cohort, y=cohort.y * inside), scores

    def difference(self, arm: int, against: int) -> Estimate:
        return effect(*self.pair(arm, against))

    def covariance(self) -> Floats:
        """Of the arms' means."""
        cluster, influence, count = self.arms.cohorts[0].cluster, self.influence, len(self.means)
        if cluster is not None:
            influence = np.column_stack([totals(cluster, column) for column in influence.T])
        return np.asarray(influence.T @ influence + np.diag([*map(self._few_events, range(count))]))

    def family(self) -> LargestOf:
        """Of every pairwise difference."""
        each = np.eye(len(self.means))
        rows = np.array([first - second for first, second in combinations(each, 2)])
        return LargestOf.contrasts(rows, self.covariance())
