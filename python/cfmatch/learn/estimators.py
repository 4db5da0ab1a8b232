"""A user's scikit-learn estimator as a learner."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort.encoder import Layout
from cfmatch.errors import InputError
from cfmatch.learn.crossfit import Learner
from cfmatch.learn.training import Training


@dataclass(frozen=True)
class Fitted:
    """One fitted estimator per output; a number stands for a target that never varied."""

    models: tuple[Any, ...]
    layout: Layout | None

    def predict(self, x: Floats) -> Floats:
        x = x if self.layout is None else self.layout(x)
        values = np.column_stack([_predict(model, x) for model in self.models])
        if not np.isfinite(values).all():
            raise InputError(f"{self.models[0]!r} predicted a missing or infinite value.")
        return values[..., None]


def _predict(model: Any, x: Floats) -> Floats:
    from sklearn.base import is_classifier

    if isinstance(model, float):
        return np.full(len(x), model)
    values = model.predict_proba(x)[:, 1] if is_classifier(model) else model.predict(x)
    return np.asarray(values, dtype=float).reshape(len(x))


def _weight_argument(estimator: Any) -> str | None:
    """Return the argument of `fit` that takes weights to every model and score inside, if any."""
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    given = estimator.get_params(deep=False)
    members = [given.get(name) for name in ("estimator", "regressor", "final_estimator")]
    members += [model for _, model in given.get("estimators") or ()]
    inside = {_weight_argument(model) for model in members if hasattr(model, "fit")}
    if isinstance(estimator, TransformedTargetRegressor):
        return inside.pop() if inside else "sample_weight"
    # A search, a stack and a vote pass the weights on, though they do not name them.
    passes_on = given.keys() & {"param_grid", "param_distributions", "estimators"}
    takes = passes_on or has_fit_parameter(estimator, "sample_weight")
    return "sample_weight" if takes and inside <= {"sample_weight"} else None


def require_weights_reach(**models: Any) -> None:
    """Refuse an estimator, named by its argument, that would drop the sampling weights."""
    for argument, model in models.items():
        is_estimator = hasattr(model, "get_params") and not isinstance(model, type)
        if is_estimator and hasattr(model, "fit") and not _weight_argument(model):
            raise InputError(
                f"{argument} is a {type(model).__name__}, which cannot take sampling weights to "
                "every model in it. Use models whose fit takes sample_weight, with no Pipeline "
                f"inside a search or an ensemble, or leave {argument}= out."
            )


def fit_clone(estimator: Any, data: Training) -> Any:
    """Fit a copy to shuffled rows, seeded and on one thread wherever the user left that open."""
    from sklearn.base import clone

    if np.ptp(data.y) == 0:
        return float(data.y[0])
    model = clone(estimator)
    given = model.get_params()
    unset = [name for name, value in given.items() if value is None]
    chosen = {name: data.seed for name in unset if name.endswith("random_state")}
    for name in unset:
        # To scikit-learn None is one job; to LightGBM and XGBoost it is every core.
        owner, _, last = name.rpartition("__")
        if last == "n_jobs" and not type(given.get(owner, model)).__module__.startswith("sklearn"):
            chosen[name] = 1
    for value in given.values():
        if hasattr(value, "get_n_splits") and getattr(value, "random_state", 0) is None:
            value.random_state = data.seed  # the clone has a splitter of its own
    # In canonical order like rows lie together, and an inner fold would hold them out whole.
    data = data.take(np.random.default_rng(data.seed).permutation(len(data.y)))
    argument = _weight_argument(model) if np.ptp(data.weights) > 0 else None
    weights = {argument: data.weights} if argument else {}
    try:
        return model.set_params(**chosen).fit(data.x, data.y, **weights)
    except ValueError as error:
        raise InputError(
            f"{estimator!r} could not fit {len(data.y):,} rows: {error}\nIt is given the "
            "covariates as a numeric array, already encoded and standardised, without names."
        ) from error


def _fit(estimator: Any, per_arm: bool, layout: Layout | None, data: Training) -> Fitted:
    data = data if layout is None else replace(data, x=layout(data.x))
    parts = [data.take(data.arm == arm) for arm in (0, 1)] if per_arm else [data]
    return Fitted(tuple(fit_clone(estimator, part) for part in parts), layout)


def as_learner(
    estimator: Any, argument: str, *, per_arm: bool, binary: bool, layout: Layout | None = None
) -> Learner:
    """Check `estimator`, given as `argument`, and fit it once or once per arm, under `layout`."""
    from sklearn.base import is_classifier

    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("fit", "get_params")
    ):
        raise InputError(
            f"{argument} must be a scikit-learn estimator such as Ridge(), not {estimator!r}."
        )
    if is_classifier(estimator) and not binary:
        raise InputError(f"{argument} is a classifier, but its target is not 0/1. Use a regressor.")
    if is_classifier(estimator) and not hasattr(estimator, "predict_proba"):
        raise InputError(f"{argument} gives no probabilities. Use one that has predict_proba.")
    return Learner(partial(_fit, estimator, per_arm, layout))
