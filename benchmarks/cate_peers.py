"""Other estimators of the conditional effect. Each predicts at the sample's own rows."""

from collections.abc import Callable

import grf
import numpy as np
from boosted import SelfTuned, Study, tuned
from sklearn.base import BaseEstimator, clone

from cfmatch._types import Floats

TREES = 500


def causal_forest_dml(study: Study) -> Floats:
    from econml.dml import CausalForestDML  # slow to import, and not needed for cached scores

    forest = CausalForestDML(
        model_y=tuned(study.x, study.y),
        model_t=study.propensity_model,
        discrete_treatment=True,
        cv=study.folds,
        n_estimators=TREES,
        n_jobs=1,
        random_state=0,
    )
    return forest.fit(study.y, study.arm, X=study.x).effect(study.x)


def dr_learner(study: Study, final: BaseEstimator | None = None) -> Floats:
    from econml.dr import DRLearner

    learner = DRLearner(
        model_regression=tuned(np.column_stack([study.x, study.arm]), study.y),
        model_propensity=study.propensity_model,
        model_final=SelfTuned() if final is None else final,
        min_propensity=0.05,
        cv=study.folds,
        random_state=0,
    )
    return learner.fit(study.y, study.arm, X=study.x).effect(study.x)


def t_learner(study: Study) -> Floats:
    mu0, mu1 = (
        clone(model).fit(study.x[rows], study.y[rows]).predict(study.x)
        for model, rows in zip(study.arm_models, study.arms, strict=True)
    )
    return mu1 - mu0


def grf_forest(study: Study) -> Floats:
    return grf.causal_forest(study.x, study.arm, study.y, TREES)[0]


PEERS: dict[str, Callable[[Study], Floats]] = {
    "CausalForestDML": causal_forest_dml,
    "DR-learner": dr_learner,
    "T-learner": t_learner,
    "grf": grf_forest,
}
