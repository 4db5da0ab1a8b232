"""Small boosted trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cfmatch._types import Floats


@dataclass(frozen=True)
class Trees:
    booster: Any

    def gains(self) -> Floats:
        return self.booster.feature_importance("gain")


def boost(x: Floats, y: Floats, weights: Floats, rounds: int, **settings: Any) -> Trees:
    """Fit on one thread."""
    import lightgbm

    parameters = {
        "objective": "l2",
        "num_leaves": 8,
        "learning_rate": 0.15,
        "min_data_in_leaf": int(np.clip(len(y) // 30, 3, 20)),
        "max_bin": 63,
        "num_threads": 1,
        "force_row_wise": True,
        "deterministic": True,
        "feature_pre_filter": False,
        "verbosity": -1,
    } | settings
    data = lightgbm.Dataset(x, y, weight=weights, params=parameters)
    return Trees(lightgbm.train(parameters, data, rounds))
