"""The settings of the coverage study: the six simulations, and five variations of `good`."""

from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.dummy import DummyRegressor

from cfmatch import datasets
from cfmatch.datasets import Sample
from cfmatch.datasets.sample import observe

VARIATIONS = ("clustered", "weighted", "tied", "wrong_model", "constant")
CLUSTER_SIZE = 10


@dataclass(frozen=True)
class Draw:
    sample: Sample
    columns: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def weights(self) -> Any:
        return self.columns.get("w", np.ones(len(self.sample.y)))


def draw(setting: str, seed: int, n: int) -> Draw:
    if setting in datasets.SETTINGS:
        return Draw(datasets.coverage(seed, n, setting))
    rng, good = np.random.default_rng([seed, 1]), datasets.coverage(seed, n, "good")
    x, mu0, tau, odds = good.x, good.mu0, good.mu1 - good.mu0, logit(good.propensity)
    if setting == "wrong_model":
        return Draw(good, options={"outcome_model": DummyRegressor()})
    if setting == "constant":
        return Draw(observe(rng, x, mu0, np.ones(n), odds, 1.0))
    if setting == "tied":  # 32 distinct rows
        a, b, c, d, e = (x[:, :5] > 0).T * 1.0
        mu0, tau = 1.5 * a + b - c + a * d, 0.5 + a + e * b
        return Draw(observe(rng, np.c_[a, b, c, d, e], mu0, tau, a + b - 0.5 * d - 1, 1.0))
    if setting == "clustered":  # clusters share a baseline, an effect and a taste for treatment
        cluster = np.arange(n) // CLUSTER_SIZE
        level, gain, taste = rng.standard_normal((3, cluster[-1] + 1))[:, cluster]
        sample = observe(rng, x, mu0 + 0.7 * level, tau + 0.5 * gain, odds + taste, 0.8)
        return Draw(replace(sample, mu0=mu0, mu1=mu0 + tau), {"g": cluster}, {"cluster": "g"})
    # Units that gain more are sampled more often, so ignoring the weights would mislead.
    population = datasets.coverage(seed, 3 * n, "good")
    chance = 0.15 + 0.7 * expit(population.x[:, 0] + population.x[:, 4])
    rows = np.flatnonzero(rng.random(3 * n) < chance)[:n]
    sample = Sample(*(getattr(population, each.name)[rows] for each in fields(Sample)))
    return Draw(sample, {"w": 1 / chance[rows]}, {"sampling_weights": "w"})


@cache
def truth(setting: str) -> dict[str, float]:
    """The population effects, from one very large draw."""
    large = draw(setting, 10**6, 1_000_000)
    effect, weights = large.sample.mu1 - large.sample.mu0, large.weights
    return {
        "ATT": np.average(effect, weights=weights * large.sample.propensity),
        "ATE": np.average(effect, weights=weights),
    }
