"""LightGBM tuned by cross-validation: the peers' models, which share no code with ours."""

from functools import cached_property
from typing import Self

import lightgbm
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

from cfmatch._types import Floats
from cfmatch.datasets import Sample

FIXED = {
    "learning_rate": 0.07,
    "min_child_samples": 10,
    "subsample": 0.8,
    "subsample_freq": 1,
    "colsample_bytree": 0.7,
    "max_bin": 63,
    "n_jobs": 1,
    "random_state": 0,
    "verbose": -1,
}
LEAVES = (4, 12)


def tuned(x: Floats, y: Floats, binary: bool = False) -> lightgbm.LGBMModel:
    """An unfitted model with the leaves and rounds that did best in three folds."""
    trials = []
    for leaves in LEAVES:
        settings = FIXED | {"num_leaves": leaves, "objective": "binary" if binary else "l2"}
        stop = lightgbm.early_stopping(25, verbose=False)
        history = lightgbm.cv(
            settings, lightgbm.Dataset(x, y), 600, nfold=3, stratified=binary, callbacks=[stop]
        )
        losses = next(values for name, values in history.items() if name.endswith("-mean"))
        trials.append((losses[-1], leaves, len(losses)))
    _, leaves, rounds = min(trials)
    kind = lightgbm.LGBMClassifier if binary else lightgbm.LGBMRegressor
    return kind(num_leaves=leaves, n_estimators=rounds, **FIXED)


class SelfTuned(RegressorMixin, BaseEstimator):
    """For a target that only exists inside another estimator."""

    def fit(self, x: Floats, y: Floats) -> Self:
        self.model_ = tuned(x, y).fit(x, y)
        return self

    def predict(self, x: Floats) -> Floats:
        return self.model_.predict(x)


class Study:
    """What an analyst sees of one sample, with the models that several peers share."""

    def __init__(self, sample: Sample) -> None:
        self.x, self.arm, self.y = scale(sample.x), sample.arm, sample.y
        self.arms = [self.arm == 0, self.arm == 1]
        self.folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(self.x, self.arm))

    @cached_property
    def arm_models(self) -> list[lightgbm.LGBMModel]:
        return [tuned(self.x[rows], self.y[rows]) for rows in self.arms]

    @cached_property
    def propensity_model(self) -> lightgbm.LGBMModel:
        return tuned(self.x, self.arm, binary=True)

    @cached_property
    def nuisances(self) -> Floats:
        """Out-of-fold mu0, mu1 and propensity, as columns."""
        x, found = self.x, np.empty((len(self.x), 3))
        for train, test in self.folds:
            for arm, model in enumerate(self.arm_models):
                rows = train[self.arm[train] == arm]
                found[test, arm] = clone(model).fit(x[rows], self.y[rows]).predict(x[test])
            assignment = clone(self.propensity_model).fit(x[train], self.arm[train])
            found[test, 2] = assignment.predict_proba(x[test])[:, 1]
        return found
