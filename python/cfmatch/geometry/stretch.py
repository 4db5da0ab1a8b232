"""Covariates stretched by how much each one matters to the outcome."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfmatch._checks import require_choice
from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.errors import InputError
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.diagonal import learn_diagonal
from cfmatch.geometry.placing import Scaled
from cfmatch.geometry.samples import bounded_rows, bounded_sample
from cfmatch.learn import Nuisances
from cfmatch.learn.boosting import boost
from cfmatch.learn.estimators import as_learner, fit_clone
from cfmatch.learn.training import Training
from cfmatch.neighbors import Points

_ROWS_PER_ARM = {"importance": 5_000, "metric": 600}
# A share of the largest weight. Lesser columns hardly move a match, and each slows the search.
_NEGLIGIBLE = 0.01


@dataclass(frozen=True)
class Stretch(Geometry):
    """Standardised covariates, each times a weight. The weights sum to 1.

    Args:
        method: `"importance"` takes a model's importances, with L1 distance (Model-to-Match).
            `"metric"` learns the weights under which neighbours predict best, with L2 (MALTS).
        model: For `"importance"`, a scikit-learn estimator with `coef_` or
            `feature_importances_`, fitted per arm. By default, boosted trees.
    """

    method: str = "importance"
    model: Any = None
    name = "stretch"

    def __post_init__(self) -> None:
        require_choice("method", self.method, _ROWS_PER_ARM)
        if self.model is not None:
            if self.method == "metric":
                raise InputError("method='metric' fits no model. Leave out one of the two.")
            _require_importances(self.model)

    def embed(self, cohort: Cohort, nuisances: Nuisances) -> Embedding:
        rows = bounded_rows(cohort, _ROWS_PER_ARM[self.method])
        weights = self._weigh(bounded_sample(cohort, rows, cohort.y, nuisances.learning.seed))
        # When no column matters, all weights are 0, and none is preferred.
        weights = weights * (weights > _NEGLIGIBLE * weights.max()) + (not weights.any())
        weights /= weights.sum()
        place = Scaled.of(weights)
        points = Points(place.apply(cohort.x), "l2" if self.method == "metric" else "l1")
        names = cohort.encoder.names
        return Embedding(points, place, dict(zip(names, weights.tolist(), strict=True)))

    def _weigh(self, data: Training) -> Floats:
        if self.method == "metric":
            return learn_diagonal(data)
        if self.model is None:
            return _boosted_importances(data)
        per_arm = [_importances(self.model, data.take(data.arm == arm)) for arm in (0, 1)]
        return np.mean([values / (values.sum() or 1.0) for values in per_arm], axis=0)


def _boosted_importances(data: Training) -> Floats:
    """The root of each column's gain, which is in the outcome's unit, beyond what noise gains."""
    noise = np.random.default_rng(data.seed).standard_normal((len(data.y), 5))
    trees = boost(np.column_stack([data.x, data.arm, noise]), data.y, data.weights, 60)
    gains = trees.gains()
    return np.sqrt(np.maximum(gains[: data.x.shape[1]] - 2 * gains[-5:].mean(), 0))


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
