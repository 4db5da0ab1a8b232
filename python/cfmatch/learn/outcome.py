"""The default model of both response surfaces: a stack of products and two kinds of network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.learn.background import surfaces_with_background
from cfmatch.learn.crossfit import Learner
from cfmatch.learn.network import Network, fit_network
from cfmatch.learn.noise import Noise
from cfmatch.learn.products import Products, ProductSearch
from cfmatch.learn.stacking import simplex_weights
from cfmatch.learn.training import Training, coarse, in_arm
from cfmatch.learn.unskew import Unskew

_PILOT_ROUNDS = 3
_ROUNDS = 6
_MANY_ROWS = 30_000
_START_ROWS = 2500  # past `_MANY_ROWS`, networks start on these and end on more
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
    unskew: Unskew
    products: Products
    inputs: Inputs
    networks: tuple[Network, ...]
    index_columns: Ints
    index: Network

    def predict(self, x: Floats) -> Floats:
        x = self.unskew(x)
        inputs = self.inputs(x)
        members = [
            self.products.predict(x),
            np.mean([network.predict(inputs) for network in self.networks], axis=0),
            self.index.predict(x[:, self.index_columns]),
        ]
        return self.center + self.scale * np.stack(members, axis=2)

    def importance(self, x: Floats) -> Floats:
        """Return each column's part in the found terms. Lines are in nearly every column."""
        x, products = self.unskew(x), self.products
        return products.only(products.inclusion > 0).importance(x) + products.importance(x) / 10


def _weigh_by_precision(data: Training, pilot: Products, noise: Noise) -> Training:
    spread = noise(data.x, data.arm, in_arm(pilot.predict(data.x), data.arm))
    return replace(data, weights=data.weights / spread**2)


def _search(data: Training, binary: bool) -> tuple[Products, Training]:
    """The products, and all the rows, weighted by their precision."""
    search = data.search_sample()
    finder = ProductSearch(search)
    pilot = finder.run(search, _PILOT_ROUNDS, averaged=0)
    if not binary:
        data = _weigh_by_precision(data, pilot, Noise.fit(search, finder.fitted))
        search = data.search_sample()
    if search is data:
        return finder.run(search, _ROUNDS), data
    finder.run(search, _ROUNDS, averaged=0)
    return finder.weigh(data), data


def _fit(data: Training) -> Surfaces:
    binary = bool(np.isin(data.y, (0, 1)).all())
    center, scale = data.y.mean(), data.y.std() or 1.0
    data = data.sample(_MOST_ROWS)
    unskew = Unskew.fit(data.x)
    data = replace(data, x=coarse(unskew(data.x)), y=coarse((data.y - center) / scale))
    products, data = _search(data, binary)
    search = data.search_sample()
    importance = products.importance(search.x)
    ranked = np.argsort(-importance, kind="stable")[:_INDEX_COLUMNS]
    top = ranked[importance[ranked] >= 0.03 * importance.max()][:_NETWORK_COLUMNS]
    inputs = Inputs.of(search.x, products, top)
    few, more = search, None
    if len(data.y) > _MANY_ROWS:
        few, more = search.sample(_START_ROWS), data.sample(2 * len(search.y))

    def grow(read: Callable[[Floats], Floats], sizes: Sequence[int], steps: int) -> list[Network]:
        first, last = replace(few, x=read(few.x)), more and replace(more, x=read(more.x))
        return [fit_network(first, units, steps, last) for units in sizes]

    networks = tuple(grow(inputs, (5, 7), steps=22))
    (index,) = grow(lambda x: x[:, ranked], (1,), steps=14)
    return Surfaces(center, scale, unskew, products, inputs, networks, ranked, index)


@dataclass(frozen=True)
class Mixture:
    weights: Floats

    def combine(self, members: Floats) -> Floats:
        return members @ self.weights


def _stack(data: Training, members: Floats) -> Mixture:
    own = members[np.arange(len(members)), data.arm.astype(int)]
    return Mixture(simplex_weights(own - data.y[:, None], data.weights))


OUTCOME_LEARNER = Learner(
    partial(surfaces_with_background, _fit), _stack, most_rows=_MOST_ROWS, heads=True
)
