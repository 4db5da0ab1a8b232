"""A history, a trial and a test set, and how they are drawn from a process."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from cfmatch._types import Floats, Ints


@dataclass(frozen=True, eq=False)
class SurrogateTrial:
    """One draw of history, trial and test set."""

    history_x: Floats
    history_s: Floats
    history_y: Floats
    trial_x: Floats
    trial_arm: Ints
    trial_s: Floats
    trial_y: Floats
    test_x: Floats
    test_cate: Floats

    @property
    def covariates(self) -> list[str]:
        return [f"x{j}" for j in range(self.history_x.shape[1])]

    @property
    def surrogates(self) -> list[str]:
        return [f"s{j}" for j in range(self.history_s.shape[1])]

    def history(self) -> pd.DataFrame:
        """The covariates, the surrogates and `outcome` of the untreated history."""
        return self._table(self.history_x, self.history_s, self.history_y)

    def trial(self) -> pd.DataFrame:
        """The covariates, the surrogates, `outcome` and `treated` of the trial."""
        return self._table(self.trial_x, self.trial_s, self.trial_y).assign(treated=self.trial_arm)

    def test(self) -> pd.DataFrame:
        """The covariates of new units. Their true effects are in `test_cate`."""
        return pd.DataFrame(self.test_x, columns=self.covariates)

    def _table(self, x: Floats, s: Floats, y: Floats) -> pd.DataFrame:
        names = [*self.covariates, *self.surrogates, "outcome"]
        return pd.DataFrame(np.column_stack([x, s, y]), columns=names, copy=False)


class Process(Protocol):
    """How surrogates, outcome and effect follow from the covariates."""

    def outcomes(self, x: Floats, arm: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw the surrogates and the outcome of units `x` under `arm`."""

    def cate(self, x: Floats) -> Floats:
        """The true effect on the outcome at each row of `x`."""


def assign_arms(n: int, rng: np.random.Generator) -> Ints:
    """Complete randomisation, one to one."""
    return rng.permutation(np.arange(n, dtype=np.int64) % 2)


def draw_trial(
    process: Process, seed: int, n_trial: int, n_history: int, n_test: int, d: int
) -> SurrogateTrial:
    """Draw standard normal units. Each part has its own stream, so no size moves another part."""
    if n_trial < 2 or n_history < 1 or n_test < 1:
        raise ValueError("need n_trial >= 2, n_history >= 1 and n_test >= 1")
    history_rng, trial_rng, test_rng = np.random.default_rng(seed).spawn(3)

    history_x = history_rng.standard_normal((n_history, d))
    untreated = np.zeros(n_history, dtype=np.int64)
    history_s, history_y = process.outcomes(history_x, untreated, history_rng)

    trial_x = trial_rng.standard_normal((n_trial, d))
    arm = assign_arms(n_trial, trial_rng)
    trial_s, trial_y = process.outcomes(trial_x, arm, trial_rng)

    test_x = test_rng.standard_normal((n_test, d))
    return SurrogateTrial(
        history_x, history_s, history_y,
        trial_x, arm, trial_s, trial_y,
        test_x, process.cate(test_x),
    )  # fmt: skip
