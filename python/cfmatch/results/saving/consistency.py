"""Whether the arrays of a loaded object describe the same units. Parts come first."""

import numpy as np

from cfmatch.cohort import Cohort
from cfmatch.cohort.estimand import ESTIMANDS
from cfmatch.cohort.trial import Trial
from cfmatch.learn import Nuisances, Predicted
from cfmatch.learn.training import Training
from cfmatch.results.analysis import Analysis
from cfmatch.results.design import Design
from cfmatch.results.matches import Matches
from cfmatch.results.saving import check
from cfmatch.results.settings import Settings


def _agree(what: str, *sizes: int) -> None:
    if len(set(sizes)) > 1:
        raise ValueError(f"the arrays of {what} disagree in shape")


@check.register(Cohort)
@check.register(Trial)
@check.register(Training)
@check.register(Predicted)
def _units(record: object) -> None:
    arrays = [value for value in vars(record).values() if isinstance(value, np.ndarray)]
    _agree("the units", *map(len, arrays))
    if isinstance(record, Cohort):
        _agree("the covariates", record.x.shape[1], len(record.encoder.mean))
        _agree(
            "the table", record.n_input, *map(len, (record.index, record.ids, record.covariates))
        )


@check.register
def _nuisances(record: Nuisances) -> None:
    parts = record.training.x, record.own.x, record.fitted, record.residuals, *record.dealings
    _agree("the models", *map(len, parts))


@check.register(Settings)
def _estimand(record: Settings | Matches) -> None:
    vars(record)["estimand"] = ESTIMANDS[str(record.estimand)]


@check.register
def _matches(record: Matches) -> None:
    _estimand(record)
    parts = record.cohort.x, record.wanted, record.found.group, record.found.lists.start
    _agree("the matches", *map(len, parts))


@check.register
def _analysis(record: Analysis) -> None:
    parts = record.cohort.x, record.nuisances.fitted, record.embedding.points.z
    _agree("the analysis", *map(len, parts))


@check.register
def _design(record: Design) -> None:
    _agree("the design", len(record._matches.wanted), len(record._embedding.points.z))
