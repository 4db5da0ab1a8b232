"""Outcomes in every arm, for rows that were not in the analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.cohort.arms import Arms, read_known
from cfmatch.cohort.table import Table
from cfmatch.geometry.arms import join_arms
from cfmatch.learn.arms import summing_to_one
from cfmatch.results.analysis import Analysis
from cfmatch.results.prediction import _MARGIN


def predict(arms: Arms, analyses: Sequence[Analysis], table: Any) -> pd.DataFrame:
    cohort = arms.cohorts[0]
    x, unseen = cohort.encoder.transform(table)
    given = Table.read(table, [*cohort.roles.coordinates, *cohort.roles.covariates[:1]])
    if not len(x):
        return pd.DataFrame(columns=["arm", "mu", "status"], index=given.index).astype(
            {"mu": float}
        )
    known = read_known(arms.known, given.columns, len(x))
    predicted = [
        each.nuisances.predict(x, None if known is None else known[:, arm])
        for arm, each in enumerate(analyses)
    ]
    chances = summing_to_one([rows.propensity for rows in predicted])
    predicted = [replace(rows, propensity=p) for rows, p in zip(predicted, chances, strict=True)]
    places = [each.embedding.place for each in analyses]
    z = join_arms([place(rows) for place, rows in zip(places, predicted, strict=True) if place])
    everyone, parts = np.ones(len(x), dtype=bool), []
    for arm in arms.shown:
        analysis, rows, donors = analyses[arm], predicted[arm], cohort.x[arms.received == arm]
        outside = ((x < donors.min(axis=0) - _MARGIN) | (x > donors.max(axis=0) + _MARGIN)).any(1)
        found = analysis.find(z, rows, everyone, everyone)
        abstains = unseen | analysis.assess(rows, everyone, found, outside).abstains
        columns = {
            "arm": [arms.labels[arm]] * len(x),
            "mu": np.where(unseen, np.nan, rows.mu[:, 1]),
            "status": np.where(abstains, "abstained", "matched"),
        }
        parts.append(pd.DataFrame(columns, index=given.index))
    return pd.concat(parts)
