"""DoubleML and a plain regression, on a table as a user of theirs would prepare it."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.preprocessing import scale
from trust.scoring import PEERS

from cfmatch._types import Floats

REGRESSION = "least squares"


def _encode(table: pd.DataFrame, roles: dict[str, Any]) -> Floats:
    """Return standardised indicators and numbers, with each gap filled and flagged."""
    x = table[roles["covariates"]].astype(dict.fromkeys(roles.get("categorical", ()), "category"))
    gaps = x.isna().loc[:, x.isna().any()].add_suffix(" missing")
    x = pd.get_dummies(x, drop_first=True).astype(float)
    return scale(pd.concat([x.fillna(x.median()), gaps], axis=1).to_numpy(float))


def estimates(
    table: pd.DataFrame, roles: dict[str, Any], seed: int
) -> dict[tuple[str, str], float]:
    """Return each peer's estimate of each estimand, keyed by both names."""
    x, y, arm = _encode(table, roles), table["outcome"].to_numpy(float), table["treated"].to_numpy()
    weights = np.ones(len(y))
    if "sampling_weights" in roles:
        weights = table[roles["sampling_weights"]].to_numpy(float)
    design = np.column_stack([arm, np.ones(len(y)), x]) * np.sqrt(weights)[:, None]
    slope = np.linalg.lstsq(design, y * np.sqrt(weights))[0][0]
    found = {(REGRESSION, estimand): slope for estimand in ("ATT", "ATE")}
    data = DoubleMLData.from_arrays(x, y, arm)
    for name, learners in PEERS.items():
        np.random.seed(seed)  # noqa: NPY002 - DoubleML deals its folds from the global generator
        with warnings.catch_warnings(action="ignore"):
            ate = DoubleMLIRM(data, *learners).fit()
            fitted = {"d": {model: p[..., 0] for model, p in ate.predictions.items()}}
            att = DoubleMLIRM(data, *learners, score="ATTE").fit(external_predictions=fitted)
        # Its scores are linear in the effect, so sampling weights only average them.
        for estimand, fit in (("ATE", ate), ("ATT", att)):
            slope, level = (fit.psi_elements[part].ravel() for part in ("psi_a", "psi_b"))
            found[name, estimand] = -(weights @ level) / (weights @ slope)
    return found
