"""Covariates stretched by how much each one matters to the outcome."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfmatch._checks import require_choice
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.encoder import Layout
from cfmatch.errors import InputError
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.diagonal import learn_diagonal
from cfmatch.geometry.placing import Scaled
from cfmatch.geometry.samples import bounded_rows, bounded_sample
from cfmatch.learn import Nuisances
from cfmatch.learn.boosting import boost
from cfmatch.learn.estimators import as_learner, fit_clone
from cfmatch.learn.linear import FREE, ridge, with_constant
from cfmatch.learn.training import Training
from cfmatch.neighbors import Points

_ROWS_PER_ARM = {"importance": 5_000, "metric": 600}
# A share of the largest weight. Lesser columns hardly move a match, and each slows the search.
_NEGLIGIBLE = 0.01
_RATE = 0.15
_DECOYS = 5
_LINEAR_COLUMNS = 200


@dataclass(frozen=True)
class Stretch(Geometry):
    """Standardised covariates, each times a weight. The weights sum to 1.

    Args:
        method: `"importance"` takes a model's importances, with L1 distance (Model-to-Match).
            `"metric"` learns the weights under which neighbours predict best, with L2 (MALTS).
        model: For `"importance"`, a scikit-learn estimator with `coef_` or
            `feature_importances_`, fitted per arm. By default, boosted trees and a line.
    """

    method: str = "importance"
    model: Any = None
    name = "stretch"
    in_sample = True

    def __post_init__(self) -> None:
        require_choice("method", self.method, _ROWS_PER_ARM)
        if self.model is not None:
            if self.method == "metric":
                raise InputError("method='metric' fits no model. Leave out one of the two.")
            _require_importances(self.model)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        rows = bounded_rows(cohort, _ROWS_PER_ARM[self.method])
        data = bounded_sample(cohort, rows, cohort.y, nuisances.learning.seed)
        weights = self._weigh(data, cohort.encoder.as_listed)
        # When no column matters, all weights are 0, and none is preferred.
        weights = weights * (weights > _NEGLIGIBLE * weights.max()) + (not weights.any())
        weights /= weights.sum()
        place = Scaled.of(weights)
        points = Points(place.apply(cohort.x), "l2" if self.method == "metric" else "l1")
        names = cohort.encoder.names
        return Embedding(points, place, dict(zip(names, weights.tolist(), strict=True)))

    def _weigh(self, data: Training, layout: Layout) -> Floats:
        if self.method == "metric":
            return learn_diagonal(data)
        if self.model is None:
            # Trees find shapes and products; the line finds weak columns that they pass over.
            return np.maximum(_boosted_importances(data), _linear_importances(data))
        data = replace(data, x=layout(data.x))
        per_arm = [_importances(self.model, data.take(data.arm == arm)) for arm in (0, 1)]
        listed = np.mean([values / (values.sum() or 1.0) for values in per_arm], axis=0)
        return listed[np.argsort(layout.columns)]


def _boosted_importances(data: Training) -> Floats:
    """The standard deviation that trees explain by each column, beyond what noise would."""
    decoys = np.random.default_rng(data.seed).standard_normal((len(data.y), _DECOYS))
    x = np.column_stack([data.x, data.arm, decoys])
    gains = boost(x, data.y, data.weights, 60, learning_rate=_RATE).gains()
    excess = np.maximum(gains[: data.x.shape[1]] - 2 * gains[-_DECOYS:].mean(), 0)
    # A damped step realises only this share of its split's gain.
    return np.sqrt(_RATE * (2 - _RATE) * excess / len(data.y))


def _linear_importances(data: Training) -> Floats:
    """The same for a ridge regression: each slope, beyond two standard errors."""
    columns = np.argsort(-np.abs((data.weights * data.y) @ data.x))[:_LINEAR_COLUMNS]
    design = with_constant(np.column_stack([data.arm, data.x[:, columns]]))
    fit = ridge(design, data.y, data.weights, np.r_[FREE, FREE, np.zeros_like(columns)])
    excess = fit.coefficients**2 - 4 * fit.noise * np.diag(fit.covariance)
    importances = np.zeros(data.x.shape[1])
    importances[columns] = np.sqrt(np.maximum(excess[2:], 0))
    return importances


def _importances(estimator: Any, data: Training) -> Floats:
    model = fit_clone(estimator, replace(data, weights=data.weights / data.weights.mean()))
    if isinstance(model, float):  # the outcome never varies in this arm
        return np.zeros(data.x.shape[1])
    return _read_importances(model, data.x.shape[1])


def _read_importances(model: Any, columns: int) -> Floats:
    last = getattr(model, "best_estimator_", model)
    last = last[-1] if hasattr(last, "steps") else last
    values = getattr(last, "coef_", getattr(last, "feature_importances_", None))
    if values is None or np.size(values) != columns:
        raise InputError(
            f"{model!r} has no coef_ or feature_importances_ with one value per column. "
            "Use a model such as LassoCV() or RandomForestRegressor()."
        )
    return np.abs(np.ravel(values)).astype(float)


def _require_importances(estimator: Any) -> None:
    """Importances appear only on fitting, so a toy fit spares the user a late refusal."""
    as_learner(estimator, "model", per_arm=True, binary=False)
    x = np.random.default_rng(0).standard_normal((30, 3))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = fit_clone(estimator, Training(x, x[:, 0] > 0, x[:, 1], np.ones(30), 0))
    except (InputError, IndexError):
        return  # the toy may be too small for it; the real fit will tell
    _read_importances(model, 3)
