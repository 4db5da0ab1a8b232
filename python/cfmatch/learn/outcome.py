"""The default model of both response surfaces: a stack of products and two kinds of network."""

from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.learn.crossfit import Learner
from cfmatch.learn.network import Network, fit_network
from cfmatch.learn.products import Products, fit_products
from cfmatch.learn.stacking import simplex_weights
from cfmatch.learn.training import Training, coarse

_ROUNDS = 7
_MOST_ROWS = 200_000
_INDEX_COLUMNS = 60
_NETWORK_COLUMNS = 12


@dataclass(frozen=True)
class Inputs:
    """The columns that matter most, and the rest as their part in the mean and the effect."""

    columns: Ints
    rest: Products
    center: Floats
    mixing: Floats

    @classmethod
    def of(cls, x: Floats, products: Products, columns: Ints) -> "Inputs":
        rest = products.beyond(columns)
        mu, mixing = rest.predict(x), np.array([[0.5, -1.0], [0.5, 1.0]])
        spread = (mu @ mixing).std(axis=0)
        return cls(columns, rest, mu.mean(axis=0), (mixing / (spread + 0.03))[:, spread > 0.003])

    def __call__(self, x: Floats) -> Floats:
        return np.hstack([x[:, self.columns], (self.rest.predict(x) - self.center) @ self.mixing])


@dataclass(frozen=True)
class Surfaces:
    center: float
    scale: float
    bounds: Floats  # of each column; nothing is extrapolated beyond them
    products: Products
    inputs: Inputs
    networks: tuple[Network, ...]
    index_columns: Ints
    index: Network

    def predict(self, x: Floats) -> Floats:
        x = np.clip(x, *self.bounds)
        inputs = self.inputs(x)
        members = [
            self.products.predict(x),
            np.mean([network.predict(inputs) for network in self.networks], axis=0),
            self.index.predict(x[:, self.index_columns]),
        ]
        return self.center + self.scale * np.stack(members, axis=2)


def _fit(data: Training) -> Surfaces:
    center, scale = data.y.mean(), data.y.std() or 1.0
    data = data.sample(_MOST_ROWS)
    data = replace(data, x=coarse(data.x), y=coarse((data.y - center) / scale))
    search = data.search_sample()
    products = fit_products(search, _ROUNDS, None if search is data else data)
    importance = products.importance(search.x)
    ranked = np.argsort(-importance, kind="stable")[:_INDEX_COLUMNS]
    top = ranked[importance[ranked] >= 0.03 * importance.max()][:_NETWORK_COLUMNS]
    inputs = Inputs.of(search.x, products, top)
    narrow = replace(search, x=inputs(search.x))
    networks = tuple(fit_network(narrow, units, steps=22) for units in (5, 7))
    index = fit_network(replace(search, x=search.x[:, ranked]), 1, steps=14)
    bounds = np.array([data.x.min(axis=0), data.x.max(axis=0)])
    return Surfaces(center, scale, bounds, products, inputs, networks, ranked, index)


@dataclass(frozen=True)
class Mixture:
    weights: Floats

    def combine(self, members: Floats) -> Floats:
        return members @ self.weights


def _stack(data: Training, members: Floats) -> Mixture:
    own = members[np.arange(len(members)), data.arm.astype(int)]
    return Mixture(simplex_weights(own - data.y[:, None], data.weights))


OUTCOME_LEARNER = Learner(_fit, _stack)
