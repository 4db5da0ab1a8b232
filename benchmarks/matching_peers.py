"""Other ways to choose neighbours. Each gives coordinates and the metric to use on them."""

import time
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from boosted import Study
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LassoCV, LogisticRegression
from sklearn.model_selection import train_test_split

from cfmatch._types import Floats

MALTS_SECONDS = 40
MALTS_ROWS = 300

Space = tuple[Floats, str]
Importance = Callable[[Floats, Floats], Floats]


def raw(study: Study) -> Space:
    return study.x, "l2"


def mahalanobis(study: Study) -> Space:
    within = np.vstack([study.x[rows] - study.x[rows].mean(axis=0) for rows in study.arms])
    variances, axes = np.linalg.eigh(np.cov(within.T))
    kept = variances > 1e-9 * variances.max()  # one-hot columns are collinear
    return study.x @ axes[:, kept] / np.sqrt(variances[kept]), "l2"


def propensity(study: Study) -> Space:
    model = LogisticRegression(max_iter=1000).fit(study.x, study.arm)
    return model.predict_proba(study.x)[:, 1:], "l1"


def _lasso(x: Floats, y: Floats) -> Floats:
    return np.abs(LassoCV(alphas=30, eps=3e-3, max_iter=3000).fit(x, y).coef_)


def _forest(x: Floats, y: Floats) -> Floats:
    forest = RandomForestRegressor(60, min_samples_leaf=5, max_features=0.5, random_state=0)
    return forest.fit(x, y).feature_importances_


@lru_cache(maxsize=2)
def stretch(importance: Importance, study: Study) -> Space:
    """Model-to-Match: each column weighted by its importance, averaged over the arms."""
    weights = [importance(study.x[rows], study.y[rows]) for rows in study.arms]
    shares = sum(arm / arm.sum() for arm in weights if arm.any())
    return study.x * (shares if np.any(shares) else 1.0), "l1"


def counterfactual(study: Study) -> Space:
    """The paper's Eq. 16, with λ = 1."""
    return study.nuisances, "l1"


def hybrid(importance: Importance, study: Study) -> Space:
    """The paper's Eq. 17, with the α that gives both blocks one spread."""
    blocks = stretch(importance, study)[0], study.nuisances
    return np.hstack([block / block.std(axis=0).sum() for block in blocks]), "l1"


def malts(study: Study) -> Space:
    """The metric that pymalts2 learns from a fifth of the rows, as its `malts_mf` does.

    Its own search calls `DataFrame.append`, which pandas 2 removed, so only the metric is its.
    """
    import pymalts2

    deadline = time.process_time() + MALTS_SECONDS

    class Timed(pymalts2.malts):
        def objective(self, weights: Floats) -> float:
            if time.process_time() > deadline:
                raise TimeoutError(f"over {MALTS_SECONDS} s")
            return super().objective(weights)

    # It orders columns through a set, and only integers keep their order from run to run.
    table = pd.DataFrame(np.column_stack([study.x, study.y, study.arm]))
    *columns, outcome, arm = table.columns
    rows = min(len(table) // 5, MALTS_ROWS)
    train, _ = train_test_split(table, train_size=rows, stratify=study.arm, random_state=0)
    model = Timed(outcome, arm, train, k=min(15, int(train[arm].value_counts().min()) - 2))
    model.fit()
    return study.x * model.M_opt[columns].to_numpy(), "l2"


PEERS: dict[str, Callable[[Study], Space]] = {
    "Raw": raw,
    "Mahalanobis": mahalanobis,
    "Propensity": propensity,
    "Lasso stretch": partial(stretch, _lasso),
    "Forest stretch": partial(stretch, _forest),
    "Eq. 16": counterfactual,
    "Hybrid, lasso": partial(hybrid, _lasso),
    "Hybrid, forest": partial(hybrid, _forest),
    "pymalts2": malts,
}
