"""The default propensity model: a penalised logistic regression, with and without found terms."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.learn.background import WithBackground, logit_with_background
from cfmatch.learn.crossfit import Learner
from cfmatch.learn.linear import FREE, expit, fit_logistic, logistic, with_constant
from cfmatch.learn.products import ProductSearch, term_values
from cfmatch.learn.stacking import simplex_weights
from cfmatch.learn.training import Training, coarse
from cfmatch.learn.unskew import Unskew

_LINEAR_COLUMNS = 150
_MOST_TERMS = 40
_MOST_ROWS = 50_000


@dataclass(frozen=True)
class Assignment:
    columns: Ints
    unskew: Unskew
    factors: Floats
    coefficients: Floats  # the constant, the columns and the terms x members

    def predict(self, x: Floats) -> Floats:
        x = self.unskew(x)
        terms = term_values(x, self.factors)
        return (with_constant(np.hstack([x[:, self.columns], terms])) @ self.coefficients)[:, None]


def _odds(data: Training) -> float:
    return float(data.weights @ data.y / (data.weights @ (1 - data.y)))


def _fit(data: Training) -> Assignment:
    refit = data.sample(_MOST_ROWS)
    unskew = Unskew.fit(refit.x)
    refit = replace(refit, x=coarse(unskew(refit.x)), weights=refit.information)
    search = refit.search_sample()
    promise = np.abs((search.y - search.y.mean()) @ search.x)
    columns = np.sort(np.argsort(-promise, kind="stable")[:_LINEAR_COLUMNS])
    line = fit_logistic(search.x[:, columns], search.y, search.weights)

    # One Newton step from the line turns the search for terms into least squares.
    score = np.clip(with_constant(search.x[:, columns]) @ line, -5, 5)
    curvature = expit(score) * expit(-score)
    working = Training(
        search.x,
        np.zeros(len(score), dtype=bool),
        score + (search.y - expit(score)) / curvature,
        search.weights * curvature,
        search.seed,
        search.efficiency,
    )
    found = ProductSearch(working).run(working, rounds=3)
    best = np.argsort(-found.inclusion, kind="stable")[:_MOST_TERMS]
    factors = found.factors[best[found.inclusion[best] > 0.15]]

    terms = term_values(refit.x, factors)
    scales = np.r_[np.ones(len(columns) + 1), terms.std(axis=0)]
    design = with_constant(np.hstack([refit.x[:, columns], terms])) / scales
    blocks = np.r_[FREE, np.zeros(len(columns), dtype=int), np.ones(len(factors), dtype=int)]
    line = np.r_[line, np.zeros(len(factors))]
    line[0] += np.log(_odds(refit) / _odds(search))
    rich = logistic(design, refit.y, refit.weights, blocks, start=line) / scales
    return _unsample(
        Assignment(columns, unskew, factors, np.column_stack([line, rich])), data, refit
    )


def _unsample(model: Any, whole: Training, sample: Training) -> Any:
    """Sampling by arm moves only the constant."""
    if isinstance(model, WithBackground):
        return replace(model, model=_unsample(model.model, whole, sample))
    coefficients = model.coefficients.copy()
    coefficients[0] += np.log(_odds(whole) / _odds(sample))
    return replace(model, coefficients=coefficients)


@dataclass(frozen=True)
class LogitMixture:
    weights: Floats

    def combine(self, members: Floats) -> Floats:
        return expit(members @ self.weights)


def _stack(data: Training, members: Floats) -> LogitMixture:
    """Minimise the log loss by reweighted least squares on the simplex."""
    scores = members[:, 0]
    mixture = np.full(scores.shape[1], 1 / scores.shape[1])
    for _ in range(4):
        score = scores @ mixture
        fitted = expit(score)
        curvature = np.maximum(fitted * (1 - fitted), 1e-4)
        working = score + (data.y - fitted) / curvature
        mixture = simplex_weights(scores - working[:, None], data.weights * curvature)
    return LogitMixture(mixture)


PROPENSITY_LEARNER = Learner(
    partial(logit_with_background, _fit),
    _stack,
    nested=False,
    most_rows=_MOST_ROWS,
    unsample=_unsample,
    heads=True,
)
