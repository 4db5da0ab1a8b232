"""EconML's effect learners, set up as in appendix F of Swaroop et al."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from cfmatch._imports import import_extra
from cfmatch._types import Bools, Floats, Ints
from cfmatch.errors import InputError
from cfmatch.learn import serial_blas

LEARNERS = ("dml", "x", "dr")

_FOLDS = 3
_ITERATIONS = 40
_MOST_DEVIATIONS = 5.0


def _econml(module: str) -> Any:
    return import_extra(f"econml.{module}", "This learner", "econml")


def check_learner(learner: object) -> None:
    """Refuse all but one of `LEARNERS` and an unfitted EconML estimator for a plain trial."""
    if isinstance(learner, str) and learner in LEARNERS:
        _econml("dml")
        return
    if not any(kind.__name__ == "BaseCateEstimator" for kind in type(learner).__mro__):
        raise InputError(
            f"learner is {learner!r}. Use 'auto', 'dml', 'x', 'dr', or an EconML estimator such "
            "as econml.dml.LinearDML(discrete_treatment=True)."
        )
    estimator: Any = learner
    name = type(estimator).__name__
    if hasattr(estimator, "_d_y"):
        raise InputError(f"This {name} is already fitted. Give a new one.")
    for argument in signature(estimator.fit).parameters.values():
        if argument.name in ("Z", "groups") and argument.default is argument.empty:
            raise InputError(
                f"{name} needs {argument.name}, which a trial does not have. Use an estimator "
                "that takes an outcome, a treatment and features."
            )


@dataclass(frozen=True, eq=False)
class Clipped:
    """Features in the trial's standard deviations, cut off at 5. Constant ones become 0."""

    center: Floats
    scale: Floats

    @classmethod
    def of(cls, features: Floats) -> "Clipped":
        varies = np.ptp(features, axis=0) > 0
        return cls(features.mean(axis=0), np.where(varies, features.std(axis=0), np.inf))

    def __call__(self, features: Floats) -> Floats:
        return np.clip((features - self.center) / self.scale, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)


@dataclass(frozen=True, eq=False)
class KnownChance:
    """Stands in for a propensity model, and learns nothing from who was treated."""

    look_up: Callable[[Floats], Floats]

    def fit(self, *_: Any, **__: Any) -> "KnownChance":
        return self

    def predict_proba(self, features: Floats) -> Floats:
        chance = self.look_up(features)
        return np.column_stack([1 - chance, chance])


@dataclass(frozen=True, eq=False)
class Metalearner:
    """A fitted EconML estimator, and how its features are prepared."""

    estimator: Any
    prepare: Callable[[Floats], Floats]

    def effect(self, features: Floats) -> Floats:
        with serial_blas():
            return np.ravel(self.estimator.effect(self.prepare(features)))

    def interval(self, features: Floats, level: float) -> tuple[Floats, Floats]:
        """The estimator's own pointwise interval, or NaN if it has none."""
        rows = self.prepare(features)
        try:
            with serial_blas():
                low, high = self.estimator.effect_interval(rows, alpha=1 - level)
        except (AttributeError, NotImplementedError):  # how EconML says that it has none
            low, high = np.full((2, len(rows)), np.nan)
        return np.ravel(low), np.ravel(high)


def fit_metalearner(
    learner: Any, features: Floats, arm: Ints | Bools, y: Floats, chance: Floats, seed: int
) -> Metalearner:
    """Fit one of `LEARNERS`, or a copy of an EconML estimator.

    The named learners use `chance`, each row's known probability of treatment. "dml" and "dr"
    end in the paper's ridge regression; like "x", they have no intervals. An estimator keeps its
    own models, sees the features unchanged, and takes `seed` if it has none.
    """
    check_learner(learner)
    arm, seed = arm.astype(int), seed % 2**32  # as scikit-learn takes it
    prepare: Callable[[Floats], Floats] = np.asarray
    if isinstance(learner, str):
        if (fewest := min(arm.sum(), len(arm) - arm.sum())) < _FOLDS:
            raise InputError(
                f"learner={learner!r} needs {_FOLDS} rows in each arm, and one arm has {fewest}."
            )
        prepare = Clipped.of(features)
        estimator = _published(learner, prepare(features), chance, seed)
        options = {"inference": None}
    else:
        estimator, options = deepcopy(learner), {}
        if getattr(estimator, "random_state", seed) is None:
            estimator.random_state = seed
    # The trial's rows are sorted, which would bias any folds inside the estimator.
    order = np.random.default_rng(seed).permutation(len(y))
    with serial_blas():
        estimator.fit(y[order], arm[order], X=prepare(features)[order], **options)
    return Metalearner(estimator, prepare)


def _published(name: str, features: Floats, chance: Floats, seed: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import Ridge
    from sklearn.tree import DecisionTreeRegressor

    boosting = HistGradientBoostingRegressor(max_iter=_ITERATIONS, random_state=seed)
    # EconML asks by features, not by row. They hold the strata, so a full tree is a look-up table.
    known = KnownChance(DecisionTreeRegressor(random_state=seed).fit(features, chance).predict)
    if name == "x":
        return _econml("metalearners").XLearner(models=boosting, propensity_model=known)
    folds = {"cv": _FOLDS, "random_state": seed}
    if name == "dr":
        models = {"model_regression": boosting, "model_propensity": known, "model_final": Ridge()}
        return _econml("dr").DRLearner(**models, **folds)
    models = {"model_y": boosting, "model_t": known, "model_final": Ridge(fit_intercept=False)}
    return _econml("dml").DML(**models, discrete_treatment=True, **folds)
