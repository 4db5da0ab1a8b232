"""The balance table, from each partition's weighted moments."""

from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.encoder import Encoder
from cfmatch.cohort.estimand import Estimand
from cfmatch.diagnostics.balance import column_variance
from cfmatch.diagnostics.terms import is_indicator
from cfmatch.distributed.scores import Weighing
from cfmatch.distributed.source import Part
from cfmatch.distributed.tasks import Rows

_ESTIMATORS = {"before": "unadjusted", "matched": "corrected", "weighted": "aipw"}


def stages_of(modelled: bool) -> list[str]:
    return list(_ESTIMATORS)[: 2 + modelled]


def origins_of(cohort: Cohort) -> Floats:
    """A value of each feature to measure from, so that an offset costs no precision."""
    return np.array([values[np.isnan(values).argmin()] for _, values in cohort.features()])


def moments(
    part: Part, rows: Rows, encoder: Encoder, origins: Floats, weighing: Weighing
) -> dict[str, Floats]:
    """Features x sums x (stage, arm), over the units where each feature is known."""
    weights = np.column_stack(
        [
            weighing.weights(rows, _ESTIMATORS[stage])[1] * (part.arm == arm)
            for stage in stages_of("mu" in rows)
            for arm in (0, 1)
        ]
    )
    squares, sums = weights**2, []
    features = (
        v for coding in encoder.codings for _, v in coding.features(part.columns[coding.name])
    )
    for values, origin in zip(features, origins, strict=True):
        seen = (~np.isnan(values)).astype(float)
        apart = np.where(seen, values - origin, 0.0)
        sums.append([seen @ weights, seen @ squares, apart @ weights, apart**2 @ weights])
    return {"sums": np.array(sums)}


@np.errstate(divide="ignore", invalid="ignore")
def _compare(sums: Floats, origin: float, binary: bool, estimand: Estimand) -> dict[str, Any]:
    mass, squares, first, second = sums.reshape(4, -1, 2)
    means = first / mass
    spreads = np.maximum(second / mass - means**2, 0.0)
    variances = np.vectorize(column_variance)(spreads, squares / mass**2, binary)
    variance = estimand.variance(variances[0])
    total = mass[0].sum()
    within = column_variance(mass[0] @ spreads[0] / total, squares[0].sum() / total**2, binary)
    # Sums leave a constant column a rounding error for a spread.
    scale = np.sqrt(variance if variance > 1e-9 * within else within)
    row = {}
    for at, stage in enumerate(list(_ESTIMATORS)[: len(mass)]):
        suffix, gap = "" if stage == "before" else f"_{stage}", means[at, 1] - means[at, 0]
        row[f"mean_control{suffix}"], row[f"mean_treated{suffix}"] = origin + means[at]
        row[f"smd_{stage}"] = 0.0 if gap == 0 else gap / scale
        row[f"variance_ratio_{stage}"] = np.nan if binary else variances[at, 1] / variances[at, 0]
    return row


def balance_table(
    sample: Cohort, sums: Floats, origins: Floats, estimand: Estimand
) -> pd.DataFrame:
    names, rows = [], []
    for (name, values), each, origin in zip(sample.features(), sums, origins, strict=True):
        if not np.isnan(origin):
            names.append(name)
            rows.append(_compare(each, origin, is_indicator(values[~np.isnan(values)]), estimand))
    means = [f"mean_{arm}{when}" for when in ("", "_matched") for arm in ("treated", "control")]
    stages = stages_of(sums.shape[2] > 4)
    measures = [f"{kind}_{stage}" for kind in ("smd", "variance_ratio") for stage in stages]
    index = pd.Index(names, name="covariate", tupleize_cols=False)
    return pd.DataFrame(rows, index=index, columns=[*means, *measures])
