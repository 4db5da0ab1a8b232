"""Histories and trials that are less kind than the paper's: noise, no heterogeneity, curvature.

As in `surrogate_trial`, `seed` picks the units and `design_seed` the coefficients, the history
does not depend on `n_trial`, and the whole effect passes through the surrogates.
"""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.datasets.trial_sample import SurrogateTrial, draw_trial
from cfmatch.datasets.trials import N_SURROGATES, Mechanism, draw_mechanism

N_FACTORS = 4
N_WAVES = 8


def _noisy_mechanism(d: int, design_seed: int) -> Mechanism:
    """Noise as large as the signal of x: half through the surrogates, half after them."""
    quiet = draw_mechanism(d, 0, 0, design_seed)
    each_half = float(np.linalg.norm(quiet.s_slope @ quiet.y_weights) / np.sqrt(2))
    s_noise = each_half / float(np.linalg.norm(quiet.y_weights))
    return replace(quiet, s_noise=s_noise, y_noise=each_half)


def noisy_trial(
    seed: int,
    n_trial: int,
    n_history: int = 10_000,
    n_test: int = 2_000,
    d: int = 1_000,
    *,
    design_seed: int = 42,
) -> SurrogateTrial:
    """The paper's process, with noise such that x explains half of the untreated outcome."""
    return draw_trial(_noisy_mechanism(d, design_seed), seed, n_trial, n_history, n_test, d)


def constant_trial(
    seed: int,
    n_trial: int,
    n_history: int = 10_000,
    n_test: int = 2_000,
    d: int = 1_000,
    *,
    design_seed: int = 42,
) -> SurrogateTrial:
    """`noisy_trial`, with the same effect for everyone."""
    noisy = _noisy_mechanism(d, design_seed)
    constant = replace(noisy, shift_slope=np.zeros_like(noisy.shift_slope))
    return draw_trial(constant, seed, n_trial, n_history, n_test, d)


@dataclass(frozen=True, eq=False)
class FactorMechanism:
    """Surrogates, and their shift under treatment, are sums of smooth waves in a few factors."""

    loading: Floats  # (d, factors)
    direction: Floats  # (factors, waves)
    phase: Floats  # (waves,)
    s_weights: Floats  # (waves, surrogates)
    shift_intercept: Floats  # (surrogates,)
    shift_weights: Floats  # (waves, surrogates)
    y_weights: Floats  # (surrogates,)
    noise: float = 0.3

    def _waves(self, x: Floats) -> Floats:
        return np.sin(x @ self.loading @ self.direction + self.phase)

    def _shift(self, x: Floats) -> Floats:
        return self.shift_intercept + self._waves(x) @ self.shift_weights

    def outcomes(self, x: Floats, arm: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw the surrogates and the outcome of units `x` under `arm`."""
        s = self._waves(x) @ self.s_weights + arm[:, None] * self._shift(x)
        s += rng.normal(0.0, self.noise, s.shape)
        return s, s @ self.y_weights + rng.normal(0.0, self.noise, len(x))

    def cate(self, x: Floats) -> Floats:
        """The true effect on the outcome at each row of `x`."""
        return self._shift(x) @ self.y_weights


def _unit_columns(matrix: Floats) -> Floats:
    return matrix / np.sqrt(np.sum(matrix**2, axis=0))


def nonlinear_trial(
    seed: int,
    n_trial: int,
    n_history: int = 10_000,
    n_test: int = 2_000,
    d: int = 100,
    *,
    design_seed: int = 42,
) -> SurrogateTrial:
    """Four factors, each loading on every column, drive the surrogates and the effect by sines."""
    if d < N_FACTORS:
        raise ValueError(f"d must be at least {N_FACTORS}, got {d}")
    rng = np.random.default_rng(design_seed)
    mechanism = FactorMechanism(
        loading=_unit_columns(rng.normal(size=(d, N_FACTORS))),
        direction=1.25 * _unit_columns(rng.normal(size=(N_FACTORS, N_WAVES))),
        phase=rng.uniform(0.0, 2 * np.pi, N_WAVES),
        s_weights=rng.normal(size=(N_WAVES, N_SURROGATES)),
        shift_intercept=rng.normal(0.0, 0.5, N_SURROGATES),
        shift_weights=rng.normal(0.0, 0.3, (N_WAVES, N_SURROGATES)),
        y_weights=rng.normal(size=N_SURROGATES),
    )
    return draw_trial(mechanism, seed, n_trial, n_history, n_test, d)
