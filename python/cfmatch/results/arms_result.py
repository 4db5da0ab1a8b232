"""What `match_arms` returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.cohort.estimand import ATE
from cfmatch.diagnostics.disclosure import shareable
from cfmatch.inference.arms import ArmScores
from cfmatch.learn import serial_blas
from cfmatch.report.arms import ArmsSummary
from cfmatch.report.population import Whose
from cfmatch.report.text import Page
from cfmatch.results import arms_tables
from cfmatch.results.analysis import Analysis
from cfmatch.results.charts import ArmsPlots
from cfmatch.results.prediction import predict_arms
from cfmatch.results.reporting import Reported
from cfmatch.results.reporting.arms import arms_report
from cfmatch.results.to_r import SentToR


@dataclass(frozen=True, repr=False, eq=False)
class ArmsResult(ArmsPlots, Reported, SentToR):
    """Every contrast, and each unit's stand-ins in every arm. Tables are built on first use."""

    _stage = "weighted"
    _scores: ArmScores
    _analyses: tuple[Analysis, ...]  # each arm against the rest, all on the same points
    _cautions: tuple[str, ...] = ()

    @property
    def arms(self) -> tuple[Any, ...]:
        """The labels, the control first."""
        return tuple(self._scores.arms.labels[arm] for arm in self._scores.arms.shown)

    @property
    def estimand(self) -> str:
        """`"ATE"` or, once rows were dropped for missing values, whose effect this is."""
        return self._whose.name

    @property
    def estimator(self) -> str:
        """The estimator of every mean and contrast."""
        return self._analyses[0].settings.estimator

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions, and who was left out."""
        return (*self._cautions, *self._analyses[0].cohort.notes)

    @property
    def _whose(self) -> Whose:
        cohort = self._analyses[0].cohort
        return Whose(ATE, np.bincount(cohort.arm), lost=cohort.lost)

    @property
    def contrasts(self) -> pd.DataFrame:
        """Each `arm` minus each earlier one, among everyone, with pointwise and joint intervals."""
        return self._contrasts.copy()

    @property
    def means(self) -> pd.DataFrame:
        """The mean outcome if everyone had each arm."""
        return self._means.copy()

    @property
    def units(self) -> pd.DataFrame:
        """For each arm in turn, one row per input row, in input order."""
        return self._units.copy()

    @property
    def counterfactuals(self) -> pd.DataFrame:
        """One row per input row and a column per arm; a unit's own arm holds its outcome."""
        values = self._units["counterfactual"].to_numpy().reshape(len(self.arms), -1).T
        columns = pd.Index(self.arms, name="arm", tupleize_cols=False)
        return pd.DataFrame(values, self._analyses[0].cohort.index.copy(), columns, copy=True)

    @property
    def pairs(self) -> pd.DataFrame:
        """One row per unit, arm and neighbour. Weights sum to 1 per `id` and `arm`."""
        return self._pairs.copy()

    def balance(self) -> pd.DataFrame:
        """Compare the two arms of each contrast: before matching, after it, and weighted by AIPW.

        Returns:
            A row for each `arm`, arm that it is compared `against`, and covariate.

        Examples:
            >>> worst = arms.balance()["smd_weighted"].abs().max()
        """
        return self._balance.copy()

    @serial_blas()
    def explain(self, id: Hashable) -> pd.DataFrame:
        """Show one unit beside its neighbours in every other arm.

        Args:
            id: The unit's id or, if the call had no `id=`, its row position.

        Returns:
            The unit in the first row, and then each arm's neighbours.

        Examples:
            >>> beside = arms.explain(0)
        """
        return arms_tables.explanation(self._scores.arms, self._analyses, id)

    @serial_blas()
    def predict(self, table: Any) -> pd.DataFrame:
        """Predict the outcome that new rows would have in each arm.

        Args:
            table: New rows, with the covariates of the fit.

        Returns:
            For each `arm` in turn, each row's mean outcome `mu` and its `status`.

        Examples:
            >>> predicted = arms.predict(table.head())
        """
        return predict_arms(self._scores.arms, self._analyses, table)

    @property
    def _level(self) -> float:
        return self._analyses[0].settings.level

    @cached_property
    @serial_blas()
    def _contrasts(self) -> pd.DataFrame:
        return arms_tables.contrasts_table(self._scores, self._level)

    @cached_property
    @serial_blas()
    def _means(self) -> pd.DataFrame:
        return arms_tables.means_table(self._scores, self._level)

    @cached_property
    @serial_blas()
    def _units(self) -> pd.DataFrame:
        return arms_tables.units_table(self._scores, self._analyses)

    @cached_property
    @serial_blas()
    def _pairs(self) -> pd.DataFrame:
        return arms_tables.pairs_table(self._scores.arms, self._analyses)

    @cached_property
    @serial_blas()
    def _balance(self) -> pd.DataFrame:
        return arms_tables.balance_table(self._scores, self._analyses)

    @cached_property
    def _shareable_balance(self) -> pd.DataFrame:
        arm = self._scores.arms.received
        return shareable(self._balance, self._analyses[0].cohort, arm, arm >= 0)

    @cached_property
    def _summary(self) -> ArmsSummary:
        cohort = self._analyses[0].cohort
        with serial_blas():
            support = arms_tables.support_table(self._scores.arms, self._analyses)
        return ArmsSummary(
            treatment=cohort.roles.treatment,
            outcome=cohort.roles.outcome,
            binary=cohort.binary,
            level=self._level,
            contrasts=self._contrasts,
            means=self._means,
            support=support,
            balance=self._balance,
            notes=self.notes,
            whose=str(self._whose),
        )

    def _page(self) -> Page:
        return self._summary.page()

    def _report(self, units: bool) -> Page:
        return arms_report(self, units)
