"""Effects for rows that were not in the analysis."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.cohort.table import Table
from cfmatch.cohort.units import read_complete, read_propensity
from cfmatch.errors import InputError
from cfmatch.results.analysis import Analysis

_MARGIN = 1.0  # SDs beyond an arm's range; the two values of a 0/1 column lie further apart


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
    z, everyone, abstains = place(rows), np.ones(len(x), dtype=bool), unseen.copy()
    for arm in (False, True):
        donors = (cohort.arm == arm)[:, None]
        low = cohort.x.min(axis=0, where=donors, initial=np.inf) - _MARGIN
        high = cohort.x.max(axis=0, where=donors, initial=-np.inf) + _MARGIN
        found = analysis.find(z, rows, everyone, everyone & arm)
        outside = ((x < low) | (x > high)).any(axis=1)
        abstains |= analysis.assess(rows, everyone & arm, found, outside).abstains
    cate = np.where(unseen, np.nan, rows.mu[:, 1] - rows.mu[:, 0])
    status = np.where(abstains, "abstained", "matched")
    return pd.DataFrame({"cate": cate, "status": status}, index=given.index)
