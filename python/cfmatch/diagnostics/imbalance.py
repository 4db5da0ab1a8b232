"""Differences in a covariate's mean, spread or distribution that matching should have removed."""

import numpy as np
import pandas as pd

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.diagnostics.balance import balance_table

_GROSS = 0.25  # as a standardised difference, and as a Kolmogorov-Smirnov distance
_GROSS_RATIO = 4  # of the variances
_LEAST_SHARE = 0.05  # a rare level's standardised difference is large by chance
_FALSE_ALARM = 0.01
_JUDGED_UNITS = 20_000


def shapes(balance: pd.DataFrame, stage: str) -> pd.DataFrame:
    """Return each term's `ks` distance and variance `ratio`, and `spread`, its log ratio of SDs.

    A 0/1 term has nothing but a mean, and gets NaN.
    """
    ratio = balance[f"variance_ratio_{stage}"]
    ks = balance.get(f"ks_{stage}", ratio * np.nan).where(ratio.notna())
    with np.errstate(divide="ignore"):
        return pd.DataFrame({"ks": ks, "ratio": ratio, "spread": np.abs(np.log(ratio)) / 2})


def grossly_unbalanced(cohort: Cohort, estimand: Estimand, weights: Floats) -> dict[str, str]:
    """Return the covariates that stay far apart beyond chance, each with its worst measure."""
    sides = [np.flatnonzero((weights > 0) & (cohort.arm == arm)) for arm in (0, 1)]
    sides = [units[:: 2 * len(units) // _JUDGED_UNITS + 1] for units in sides]
    error = np.sqrt(sum(weights[at] @ weights[at] / weights[at].sum() ** 2 for at in sides))
    if error > 0.5:
        return {}
    units = np.concatenate(sides)
    table = balance_table(cohort.take(units), estimand, {"matched": weights[units]}, threads=1)
    chance = error * np.sqrt(2 * np.log(2 * len(table) / _FALSE_ALARM))
    smd, ks, shape = table["smd_matched"].abs(), table["ks_matched"], shapes(table, "matched")
    unlike = shape["ks"] > chance / 2
    found: dict[str, str] = {}
    for gross, sizes, measure in (
        ((smd > max(_GROSS, chance)) & (ks > _LEAST_SHARE), smd, "standardised difference"),
        (unlike & (ks > _GROSS), ks, "Kolmogorov-Smirnov distance"),
        (unlike & (shape["spread"] > np.log(_GROSS_RATIO) / 2), shape["ratio"], "variance ratio"),
    ):
        for term, size in sizes[gross].sort_values(ascending=False).items():
            found.setdefault(_covariate_of(cohort, str(term)), f"{measure} {size:.2f}")
    return found


def _covariate_of(cohort: Cohort, term: str) -> str:
    """Return the term's column, since a caution reaches the report and must name no level."""
    names = map(str, cohort.roles.covariates)
    return max((name for name in names if term.startswith(name)), key=len)
