"""A large untreated history and a small randomised trial, with known effects.

Follows the synthetic process of Swaroop et al., appendices F.1, C.3 and D.1::

    z_s, z_y = two 5-vectors, each linear in its own 10 columns of x ~ N(0, I)
    s = b0 + B z_s + arm * (g0 + sqrt(1 - alpha^2) G_s z_s + alpha G_y z_y) + noise
    y = w . s + arm * delta * (u . z_y) + noise
"""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.datasets.trial_sample import SurrogateTrial, draw_trial

N_LATENT = 5
N_ACTIVE = 10
N_SURROGATES = 10
NOISE_SD = 0.1


@dataclass(frozen=True, eq=False)
class Mechanism:
    """The coefficients, all expressed on the columns of x."""

    s_intercept: Floats  # (surrogates,)
    s_slope: Floats  # (d, surrogates)
    shift_intercept: Floats  # (surrogates,)
    shift_slope: Floats  # (d, surrogates)
    y_weights: Floats  # (surrogates,)
    direct_slope: Floats  # (d,)
    s_noise: float = NOISE_SD
    y_noise: float = NOISE_SD

    def outcomes(self, x: Floats, arm: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw the surrogates and the outcome of units `x` under `arm`."""
        s = self.s_intercept + x @ self.s_slope
        s += arm[:, None] * (self.shift_intercept + x @ self.shift_slope)
        s += rng.normal(0.0, self.s_noise, s.shape)
        y = s @ self.y_weights + arm * (x @ self.direct_slope)
        return s, y + rng.normal(0.0, self.y_noise, y.shape)

    def cate(self, x: Floats) -> Floats:
        """The true effect on the outcome at each row of `x`."""
        slope = self.shift_slope @ self.y_weights + self.direct_slope
        return self.shift_intercept @ self.y_weights + x @ slope


def draw_mechanism(d: int, alpha: float, delta: float, design_seed: int) -> Mechanism:
    """Draw the coefficients; `alpha` and `delta` only reweight the same draws."""
    if d < 2 * N_ACTIVE:
        raise ValueError(f"d must be at least {2 * N_ACTIVE}, got {d}")
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must lie in [0, 1], got {alpha}")
    if not delta >= 0:
        raise ValueError(f"delta must be non-negative, got {delta}")
    rng = np.random.default_rng(design_seed)
    blocks = rng.normal(size=(2, N_ACTIVE, N_LATENT))
    blocks /= np.linalg.norm(blocks, axis=1, keepdims=True)
    s_intercept = rng.normal(0.0, 0.5, N_SURROGATES)
    s_loading = rng.normal(size=(N_LATENT, N_SURROGATES))
    shift_intercept = rng.normal(0.0, 0.5, N_SURROGATES)
    seen_loading, unseen_loading = rng.normal(0.0, 0.3, (2, N_LATENT, N_SURROGATES))
    y_weights = rng.normal(size=N_SURROGATES)
    direct_loading = rng.normal(size=N_LATENT)

    columns = rng.permutation(d)
    to_z_s, to_z_y = np.zeros((2, d, N_LATENT))
    to_z_s[columns[:N_ACTIVE]] = blocks[0]
    to_z_y[columns[N_ACTIVE : 2 * N_ACTIVE]] = blocks[1]

    # x is standard normal, so the norm of a slope is the sd of its contribution.
    seen = to_z_s @ seen_loading
    effect_sd = np.linalg.norm(seen @ y_weights)
    unseen = to_z_y @ unseen_loading
    unseen *= effect_sd / np.linalg.norm(unseen @ y_weights)
    direct = to_z_y @ direct_loading
    direct *= effect_sd / np.linalg.norm(direct)
    return Mechanism(
        s_intercept=s_intercept,
        s_slope=to_z_s @ s_loading,
        shift_intercept=shift_intercept,
        shift_slope=np.sqrt(1 - alpha**2) * seen + alpha * unseen,
        y_weights=y_weights,
        direct_slope=delta * direct,
    )


def surrogate_trial(
    seed: int,
    n_trial: int,
    n_history: int = 10_000,
    n_test: int = 2_000,
    d: int = 1_000,
    alpha: float = 0,
    delta: float = 0,
    *,
    design_seed: int = 42,
) -> SurrogateTrial:
    """Draw one data set: `seed` picks the units, `design_seed` the coefficients.

    `alpha` moves effect heterogeneity onto columns that the history cannot reveal;
    `delta` adds an effect that bypasses the surrogates. The history depends on
    neither, nor on `n_trial`, so a model fitted to it can be reused across them.
    """
    mechanism = draw_mechanism(d, alpha, delta, design_seed)
    return draw_trial(mechanism, seed, n_trial, n_history, n_test, d)
