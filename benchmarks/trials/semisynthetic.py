"""The small-trials paper's medical design (its appendix F.3), on public covariates.

Real: the covariates of the 4,802 rows of the ACIC 2016 data challenge, as distributed in causallib.

As in the paper: the surrogates are the first five principal components of 37 binary diagnoses,
fitted on the history. Treatment moves them along the outcome's direction by a score of 10 of the
40 relevant columns, with sd 0.5. The outcome is binary, logistic in the covariates and in twice
the surrogates' score, and treatment reaches it through the surrogates alone.

Simulated here, where the paper has records or fits them: the diagnoses, the choice of relevant
columns, the baseline risk and the outcome's direction. The paper gives no form for the effect
score; ours is linear with mean zero. Our history has 2,800 rows against its 10,000, and is a
random part of the trial's cohort, so there is no shift between the two.
"""

from dataclasses import dataclass
from functools import cache

import cohorts
import numpy as np
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from cfmatch._types import Floats, Ints
from cfmatch.datasets import SurrogateTrial
from cfmatch.datasets.trial_sample import assign_arms

N_HISTORY = 2_800
N_RELEVANT, N_MODIFIERS, N_DIAGNOSES, N_SURROGATES = 40, 10, 37, 5
SURROGATE_WEIGHT = 2
TRUTH_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Diagnoses:
    """Each follows one of five liabilities, half of whose variance the covariates explain."""

    liability: Floats  # (units, liabilities): the covariates' part
    base_logit: Floats  # (diagnoses,)

    def draw(self, rows: Ints, rng: np.random.Generator) -> Floats:
        liability = self.liability[rows] + rng.normal(size=(len(rows), N_SURROGATES))
        logit = self.base_logit + liability[:, np.arange(N_DIAGNOSES) % N_SURROGATES]
        return (rng.random(logit.shape) < expit(logit)).astype(float)


@dataclass(frozen=True, eq=False)
class Population:
    x: Floats
    diagnoses: Diagnoses
    components: Pipeline
    baseline: Floats  # (units,)
    direction: Floats  # (surrogates,)
    effect_score: Floats  # (units,)

    def _untreated(self, rows: Ints, rng: np.random.Generator) -> Floats:
        return self.components.transform(self.diagnoses.draw(rows, rng))

    def _shift(self, rows: Ints) -> Floats:
        return np.outer(self.effect_score[rows], self.direction / np.sum(self.direction**2))

    def _chance_of_health(self, rows: Ints, s: Floats) -> Floats:
        return 1 - expit(self.baseline[rows] + SURROGATE_WEIGHT * s @ self.direction)

    def outcomes(self, rows: Ints, arm: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        s = self._untreated(rows, rng) + arm[:, None] * self._shift(rows)
        return s, (rng.random(len(rows)) < self._chance_of_health(rows, s)).astype(float)

    def cate(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """The effect given the covariates alone, so averaged over draws of the diagnoses."""
        shift, total = self._shift(rows), np.zeros(len(rows))
        for _ in range(TRUTH_DRAWS):
            s = self._untreated(rows, rng)
            total += self._chance_of_health(rows, s + shift) - self._chance_of_health(rows, s)
        return total / TRUTH_DRAWS


@cache
def _population(design_seed: int) -> tuple[Population, Floats]:
    """Shuffled units, the history's first, and the true effects of the others."""
    rng = np.random.default_rng(design_seed)
    x = rng.permutation(cohorts.acic(1).x)
    # Rare indicators would otherwise give a handful of rows nearly all of each score's variance.
    relevant = np.clip(scale(x), -5, 5)[:, rng.permutation(x.shape[1])[:N_RELEVANT]]

    def score(width: int) -> Floats:
        return scale(relevant[:, :width] @ rng.normal(size=width))

    liability = np.column_stack([score(N_RELEVANT) for _ in range(N_SURROGATES)])
    diagnoses = Diagnoses(liability, rng.uniform(-4, -1.5, N_DIAGNOSES))
    components = make_pipeline(StandardScaler(), PCA(N_SURROGATES, whiten=True, svd_solver="full"))
    components.fit(diagnoses.draw(np.arange(N_HISTORY), rng))
    direction = rng.normal(size=N_SURROGATES)
    direction /= SURROGATE_WEIGHT * np.linalg.norm(direction)  # sd 1 on the logit, as the baseline
    baseline, effect_score = score(N_RELEVANT) - 2, 0.5 * score(N_MODIFIERS)
    population = Population(x, diagnoses, components, baseline, direction, effect_score)
    return population, population.cate(np.arange(N_HISTORY, len(x)), rng)


def semisynthetic_trial(
    seed: int,
    n_trial: int,
    n_history: int = N_HISTORY,
    n_test: int = 1_000,
    *,
    design_seed: int = 42,
) -> SurrogateTrial:
    """`design_seed` picks the coefficients and the history's rows; `seed` picks all else."""
    population, effects = _population(design_seed)
    if n_history > N_HISTORY or n_trial + n_test > len(effects):
        raise ValueError(f"need n_history <= {N_HISTORY} and n_trial + n_test <= {len(effects)}")
    history_rng, trial_rng = np.random.default_rng(seed).spawn(2)
    history = np.arange(n_history)
    pool = N_HISTORY + trial_rng.permutation(len(effects))
    trial, test, arm = pool[:n_trial], pool[-n_test:], assign_arms(n_trial, trial_rng)
    return SurrogateTrial(
        population.x[history], *population.outcomes(history, np.zeros_like(history), history_rng),
        population.x[trial], arm, *population.outcomes(trial, arm, trial_rng),
        population.x[test], effects[test - N_HISTORY],
    )  # fmt: skip
