"""Observational simulations, after the verbal descriptions in the geometries paper."""

from dataclasses import replace

import numpy as np

from cfmatch._types import Floats
from cfmatch.datasets.sample import Sample, observe
from cfmatch.errors import InputError


def _with_manifold(rng: np.random.Generator, z: Floats, dims: int) -> Floats:
    """Append high-variance columns near a curved rank-4 manifold that is independent of z."""
    rng = rng.spawn(1)[0]  # its own stream, so arms and outcomes do not depend on dims
    latent = rng.standard_normal((len(z), 4))
    flat, bent = latent @ rng.standard_normal((2, 4, dims)) / 2.0
    return np.hstack([z, 3.0 * (flat + np.sin(bent) + 0.3 * rng.standard_normal(flat.shape))])


def _causal_core(z: Floats) -> tuple[Floats, Floats, Floats]:
    """Baseline, effect and assignment logit of three causal coordinates."""
    a, b, c = z.T
    mu0 = 1.0 * a + 0.8 * np.sin(1.5 * b) + 0.4 * a * c + 0.3 * b**2
    tau = 1.0 + 0.8 * np.tanh(a) + 0.5 * b * (c > 0)
    return mu0, tau, 0.7 * a - 0.5 * b + 0.3 * c


def nuisance(seed: int, n: int = 1000, nuisance_dims: int = 60) -> Sample:
    """Three causal columns followed by irrelevant ones that dominate distances (Table 2)."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((n, 3))
    return observe(rng, _with_manifold(rng, z, nuisance_dims), *_causal_core(z), noise=0.4)


def equal_effect(seed: int, n: int = 1000) -> Sample:
    """The effect follows one column; others move the baseline a long way (Tables 3 to 5)."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((n, 4))
    a, b, c, d = z.T
    mu0 = 3.6 * b + 2.0 * np.sin(1.5 * c) + 0.9 * b * d + 0.5 * c**2 + 0.5 * a
    tau = 2.0 + 1.5 * np.tanh(1.5 * a) + 0.2 * d
    logit = 0.6 * a + 0.4 * b - 0.4 * c
    return observe(rng, _with_manifold(rng, z, 12), mu0, tau, logit, noise=0.4)


def misspecified(seed: int, n: int = 700) -> Sample:
    """Logistic assignment on ten columns, with surfaces no linear model fits (Table 7)."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 10))
    a, b, c, d, e = x[:, :5].T
    mu0 = 1.2 * np.sin(1.5 * a) + 0.6 * (b**2 - 1.0) + 0.6 * c * d + 0.5 * e
    tau = 1.0 + 0.6 * np.tanh(a) + 0.4 * b * e + 0.4 * np.cos(1.5 * c)
    return observe(rng, x, mu0, tau, 0.6 * a - 0.5 * b + 0.4 * c, noise=0.7)


def hidden_confounding(seed: int, n: int = 1000) -> Sample:
    """`nuisance` plus a withheld cause of both arm and outcome (section 6.6).

    mu0, mu1 and propensity condition on the withheld variable; mu1 - mu0 does not depend on it.
    """
    rng = np.random.default_rng(seed)
    z, hidden = rng.standard_normal((n, 3)), rng.standard_normal(n)
    mu0, tau, logit = _causal_core(z)
    x = _with_manifold(rng, z, 20)
    return observe(rng, x, mu0 + 1.15 * hidden, tau, logit + 1.1 * hidden, noise=0.4)


def rotated(seed: int, n: int = 700) -> Sample:
    """`misspecified` in rotated covariates, so that no single column carries the structure."""
    sample = misspecified(seed, n)
    rotation = np.linalg.qr(np.random.default_rng([seed, 1]).standard_normal((10, 10)))[0]
    return replace(sample, x=sample.x @ rotation)


def noisy(seed: int, n: int = 500) -> Sample:
    """A small `nuisance` sample whose noise is larger than its signal."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((n, 3))
    return observe(rng, _with_manifold(rng, z, 20), *_causal_core(z), noise=2.0)


SETTINGS = ("good", "weak", "unequal_noise", "interaction", "rare", "binary")


def coverage(seed: int, n: int, setting: str) -> Sample:
    """The coverage study. Take the population effect from one very large draw."""
    if setting not in SETTINGS:
        raise InputError(f"setting is {setting!r}. Choose one of {SETTINGS}.")
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, 8))
    a, b, c, d, e, f, g, h = x.T
    mu0 = a + np.sin(1.5 * b) + 0.5 * c + 0.7 * np.abs(d) + 0.3 * h
    tau = 1.0 + 0.5 * a + 0.7 * np.tanh(2.0 * e)
    slope, offset = {"weak": (2.2, 0.4), "rare": (1.0, 3.15)}.get(setting, (0.8, 0.4))
    logit = slope * (a + b + g + h) / 2.0 - offset
    if setting == "interaction":  # a confounder that no main effect reveals
        product = np.clip(c * f, -2.5, 2.5)
        mu0, logit = mu0 + product, logit + 0.7 * product
    noise = np.exp(0.5 * a - 0.25) if setting == "unequal_noise" else 1.0
    sample = observe(rng, x, mu0, tau, logit, noise)
    if setting != "binary":
        return sample
    risks = 1.0 / (1.0 + np.exp(1.5 - 0.7 * np.stack([mu0, mu0 + tau])))
    y0, y1 = (rng.random((2, n)) < risks).astype(float)
    y = np.where(sample.arm == 1, y1, y0)
    return replace(sample, y=y, mu0=risks[0], mu1=risks[1], y0=y0, y1=y1)
