"""How alike the arms are, before and after weighting."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats
from cfmatch.cohort import Cohort
from cfmatch.diagnostics.terms import balance_terms


def _moments(values: Floats, weights: Floats, binary: bool) -> tuple[float, float]:
    """The weighted mean and unbiased variance; p(1 − p) for a 0/1 column."""
    if not weights.sum() > 0:
        return np.nan, np.nan
    if np.ptp(used := values[weights > 0]) == 0:
        return float(used[0]), 0.0  # rounding must not pass for spread
    share = weights / weights.sum()
    mean = float(share @ values)
    spread = float(share @ (values - mean) ** 2)
    return mean, spread if binary else spread / max(1 - share @ share, 1e-300)


def _compare(
    values: Floats, arm: Bools, weightings: Mapping[str, Floats], estimand: str
) -> dict[str, float]:
    binary = bool(((values == 0) | (values == 1)).all())
    order = np.argsort(values)
    origin = values[order[len(order) // 2]]  # a large offset must not cost precision
    run_ends = np.r_[np.diff(values[order]) > 0, True]
    arms = [np.flatnonzero(arm == a) for a in (0, 1)]
    shifted = [values[rows] - origin for rows in arms]
    row: dict[str, float] = {}
    for stage, weights in weightings.items():
        (mean0, var0), (mean1, var1) = (
            _moments(part, weights[rows], binary) for part, rows in zip(shifted, arms, strict=True)
        )
        if not row:
            pooled = (var0 + var1) / 2
            scale = np.sqrt({"ATT": var1, "ATC": var0}.get(estimand, pooled) or pooled)
            row |= {"mean_treated": mean1 + origin, "mean_control": mean0 + origin}
        elif stage == "matched":
            row |= {"mean_treated_matched": mean1 + origin, "mean_control_matched": mean0 + origin}
        totals = np.bincount(arm, weights, minlength=2)
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = weights / np.where(arm, totals[1], -totals[0])
            row[f"variance_ratio_{stage}"] = np.nan if binary else np.divide(var1, var0)
            row[f"ks_{stage}"] = np.abs(np.cumsum(steps[order])[run_ends]).max()
            row[f"smd_{stage}"] = 0.0 if mean1 == mean0 else (mean1 - mean0) / scale
    return row


def balance_table(
    cohort: Cohort,
    estimand: str,
    after: Mapping[str, Floats],
    *,
    squares: bool = False,
    interactions: bool = False,
    threads: int | None = None,
) -> pd.DataFrame:
    """One row per covariate, level or missingness indicator, scaled by the unmatched sample."""
    weightings = {"before": cohort.weights, **after}
    names, rows = [], []
    for name, values in balance_terms(cohort, squares, interactions):
        seen = ~np.isnan(values)
        if not seen.any():
            continue
        kept = slice(None) if seen.all() else seen
        parts = {stage: weights[kept] for stage, weights in weightings.items()}
        names.append(name)
        rows.append(_compare(values[kept], cohort.arm[kept], parts, estimand))
    measures = [
        f"{kind}_{stage}" for kind in ("smd", "variance_ratio", "ks") for stage in weightings
    ]
    index = pd.Index(names, name="covariate", tupleize_cols=False)
    return pd.DataFrame(
        rows,
        index=index,
        columns=[
            "mean_treated",
            "mean_control",
            "mean_treated_matched",
            "mean_control_matched",
            *measures,
        ],
    )
