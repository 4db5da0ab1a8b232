"""Predictions for rows that were not in the analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.cohort.arms import Arms, read_known
from cfmatch.cohort.table import Table
from cfmatch.cohort.units import read_complete, read_propensity
from cfmatch.errors import InputError
from cfmatch.geometry.arms import join_arms
from cfmatch.learn.arms import summing_to_one
from cfmatch.results.analysis import Analysis


def predict(analysis: Analysis, table: Any) -> pd.DataFrame:
    """A new row has no arm, so it is answered only when both arms can stand in for it."""
    cohort, roles, place = analysis.cohort, analysis.cohort.roles, analysis.embedding.place
    if place is None:
        raise InputError(
            f"The geometry {analysis.settings.geometry.name!r} is made of each unit's own outcome, "
            "so it cannot place new rows. Use another geometry."
        )
    x, unseen = cohort.encoder.transform(table)
    known = () if roles.propensity is None else (roles.propensity,)
    given = Table.read(table, [*known, *roles.coordinates, *roles.covariates[:1]])
    if not len(x):
        return pd.DataFrame({"cate": np.empty(0), "status": np.empty(0, str)}, index=given.index)
    propensity = read_propensity(given.columns[known[0]]) if known else None
    coordinates = [read_complete(given.columns[name]) for name in roles.coordinates]
    points = analysis.settings.geometry.read(table)
    rows = replace(
        analysis.nuisances.predict(x, propensity),
        coordinates=np.column_stack([x[:, :0], *coordinates]) if points is None else points,
    )
    z = place(rows)
    abstains = unseen | analysis.abstains(z, rows, False) | analysis.abstains(z, rows, True)
    cate = np.where(unseen, np.nan, rows.mu[:, 1] - rows.mu[:, 0])
    status = np.where(abstains, "abstained", "matched")
    return pd.DataFrame({"cate": cate, "status": status}, index=given.index)


def predict_arms(arms: Arms, analyses: Sequence[Analysis], table: Any) -> pd.DataFrame:
    """For each arm in turn, the outcome that the rows would have in it."""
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
    parts = []
    for arm in arms.shown:
        rows = predicted[arm]
        abstains = unseen | analyses[arm].abstains(z, rows, True)
        columns = {
            "arm": [arms.labels[arm]] * len(x),
            "mu": np.where(unseen, np.nan, rows.mu[:, 1]),
            "status": np.where(abstains, "abstained", "matched"),
        }
        parts.append(pd.DataFrame(columns, index=given.index))
    return pd.concat(parts)
