"""Estimators of a trial's effects. Each is fitted to a history once, then takes many trials."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LinearRegression

import cfmatch
from cfmatch._types import Floats
from cfmatch.datasets import SurrogateTrial

PAPER_DIM = 10
PLS_ARMS, CONSTANT = "PLS + least squares per arm", "Adjusted constant"


@dataclass(frozen=True, eq=False)
class Answer:
    """Effects on the test set; where given, their intervals, and the average with its own."""

    cate: Floats
    band: tuple[Floats, Floats] | None = None
    average: float = np.nan
    conf_int: tuple[float, float] = (np.nan, np.nan)


Estimator = Callable[[SurrogateTrial], Answer]


def roles(sample: SurrogateTrial) -> dict[str, Any]:
    return {"covariates": sample.covariates, "surrogates": sample.surrogates, "outcome": "outcome"}


def pretrain(sample: SurrogateTrial, threads: int = 1, **options: Any) -> "cfmatch.Representation":
    return cfmatch.pretrain(sample.history(), **roles(sample), **options, threads=threads)


def learner(representation: "cfmatch.Representation", target: str, name: str = "auto") -> Estimator:
    def estimate(sample: SurrogateTrial) -> Answer:
        result = cfmatch.trial_cate(
            sample.trial(), representation, treatment="treated", target=target, learner=name
        )
        table = result.predict(sample.test())
        cate, low, high = table[["cate", "cate_low", "cate_high"]].to_numpy(float).T
        return Answer(cate, (low, high), result.estimate, result.conf_int)

    return estimate


def baselines(history: SurrogateTrial) -> dict[str, Estimator]:
    """Two that use scikit-learn alone, on PLS scores of the history's surrogates and outcome."""
    targets = np.column_stack([history.history_s, history.history_y])
    pls = PLSRegression(min(PAPER_DIM, targets.shape[1])).fit(history.history_x, targets)

    def per_arm(sample: SurrogateTrial) -> Answer:
        scores, new = pls.transform(sample.trial_x), pls.transform(sample.test_x)
        control, treated = (
            LinearRegression().fit(scores[rows], sample.trial_y[rows]).predict(new)
            for rows in (sample.trial_arm == 0, sample.trial_arm == 1)
        )
        return Answer(treated - control)

    def constant(sample: SurrogateTrial) -> Answer:
        """The arm's coefficient, given the outcome that the history predicts."""
        design = np.column_stack([sample.trial_arm, pls.predict(sample.trial_x)[:, -1]])
        effect = LinearRegression().fit(design, sample.trial_y).coef_[0]
        return Answer(np.full(len(sample.test_x), effect))

    return {PLS_ARMS: per_arm, CONSTANT: constant}
