"""Whether the arrays of a loaded object describe the same units."""

from typing import Any

import numpy as np

from cfmatch.cohort import Cohort
from cfmatch.cohort.trial import Trial
from cfmatch.learn import Nuisances, Predicted
from cfmatch.learn.training import Training
from cfmatch.results.analysis import Analysis
from cfmatch.results.design import Design
from cfmatch.results.matches import Matches


def _agree(what: str, *sizes: int) -> None:
    if len(set(sizes)) > 1:
        raise ValueError(f"the arrays of {what} disagree in shape")


def check(record: Any) -> None:
    """Each part has been checked before the object that holds it."""
    if isinstance(record, Cohort | Trial | Training | Predicted):
        arrays = [value for value in vars(record).values() if isinstance(value, np.ndarray)]
        _agree("the units", *map(len, arrays))
    if isinstance(record, Cohort):
        _agree("the covariates", record.x.shape[1], len(record.encoder.mean))
        _agree(
            "the table", record.n_input, *map(len, (record.index, record.ids, record.covariates))
        )
    elif isinstance(record, Nuisances):
        parts = record.training.x, record.own.x, record.fitted, record.residuals, *record.dealings
        _agree("the models", *map(len, parts))
    elif isinstance(record, Matches):
        parts = record.cohort.x, record.wanted, record.found.group, record.found.lists.start
        _agree("the matches", *map(len, parts))
    elif isinstance(record, Analysis):
        parts = record.cohort.x, record.nuisances.fitted, record.embedding.points.z
        _agree("the analysis", *map(len, parts))
    elif isinstance(record, Design):
        _agree("the design", len(record._matches.wanted), len(record._embedding.points.z))
