"""What `match` returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from cfmatch.cohort.identity import same_analysed_units
from cfmatch.cohort.table import snapshot
from cfmatch.diagnostics.balance import balance_table
from cfmatch.diagnostics.disclosure import shareable
from cfmatch.errors import announce
from cfmatch.inference.variance import Estimate, effect
from cfmatch.learn import serial_blas
from cfmatch.report.summary import Summary
from cfmatch.report.text import Page
from cfmatch.results import cautions, prediction, subgroups, tables
from cfmatch.results.analysis import Analysis
from cfmatch.results.average import AverageEffect
from cfmatch.results.charts import ResultPlots
from cfmatch.results.heterogeneity import Heterogeneity, heterogeneity
from cfmatch.results.reporting import Reported
from cfmatch.results.reporting.cells import with_media
from cfmatch.results.reporting.two_arms import result_report
from cfmatch.results.sensitivity import Sensitivity, sensitivity
from cfmatch.results.to_r import SentToR


@dataclass(frozen=True, repr=False, eq=False)
class Result(AverageEffect, ResultPlots, Reported, SentToR):
    """A population effect, and each unit's stand-ins. Tables are built on first use."""

    _analysis: Analysis
    _effect: Estimate
    _data: Any  # the user's table, for columns that the analysis did not use
    _cautions: tuple[str, ...] = ()

    @classmethod
    def _of(cls, analysis: Analysis, data: Any) -> "Result":
        found, estimate = cautions.of_analysis(analysis), effect(analysis.cohort, analysis.headline)
        announce(found := (*found, *cautions.of_estimate(estimate)), stacklevel=4)
        return cls(analysis, estimate, snapshot(data), found)

    @property
    def _headline(self) -> tuple[Estimate, float]:
        return self._effect, self._analysis.settings.level

    @property
    def estimand(self) -> str:
        """The estimand's name or, once some of its units have left, whose effect this is."""
        return self._analysis.estimand

    @property
    def estimator(self) -> str:
        """The row of `estimates` that `estimate` comes from."""
        return self._analysis.settings.estimator

    @property
    @serial_blas()
    def notes(self) -> tuple[str, ...]:
        """The cautions, who was left out, and wherever the method gave way to another."""
        return (*self._cautions, *self._analysis.notes)

    @property
    def estimates(self) -> pd.DataFrame:
        """The unadjusted, matching, corrected and AIPW estimates, side by side."""
        return self._estimates.copy()

    @property
    def units(self) -> pd.DataFrame:
        """One row per input row, in input order."""
        return tables.handed_out(self._units)

    @property
    def pairs(self) -> pd.DataFrame:
        """One row per unit and neighbour, nearest first. Weights sum to 1 per `id`."""
        return tables.handed_out(self._pairs)

    @property
    def support(self) -> pd.Series:
        """Who was answered, the effect among them alone, and how thinly the donors are spread."""
        return self._support.copy()

    @property
    def geometry_weights(self) -> pd.Series:
        """Each column's weight, largest first; empty for a geometry that learns none."""
        weights = pd.Series(self._analysis.embedding.learned, dtype=float, name="weight")
        return weights.sort_values(ascending=False, kind="stable")

    def balance(self, *, squares: bool = False, interactions: bool = False) -> pd.DataFrame:
        """Compare the arms on each covariate: before matching, after it, and under AIPW's weights.

        Args:
            squares: Add a row for the square of each numeric covariate.
            interactions: Add a row for the product of each pair of covariates.

        Returns:
            A row for each covariate, level and gap, with its standardised differences, variance
                ratios and Kolmogorov-Smirnov distances.

        Examples:
            >>> worst = fit.balance()["smd_weighted"].abs().max()
        """
        if squares or interactions:
            return self._balance_with(squares=squares, interactions=interactions)
        return self._balance.copy()

    def matched_data(
        self,
        data: Any = None,
        *,
        by_set: bool = False,
        weight: Hashable = "weight",
        set: Hashable = "set",
    ) -> Any:
        """Return the user's matched rows, with their weights and, without replacement, their sets.

        Args:
            data: A table of the same units, to use instead; a loaded object needs it.
            by_set: Repeat a reused donor in each set that it serves, so that every row has a set.
            weight: The name of the added column of weights.
            set: The name of the added column of matched sets.

        Returns:
            The rows, in a table of the input's own type.

        Examples:
            >>> rows = plan.analyze(table, "outcome").matched_data()
        """
        matches = self._analysis.matches
        if data is not None:
            matches = replace(matches, cohort=same_analysed_units(matches.cohort, data))
        rows = matches.data(self._data if data is None else data, by_set, weight, set)
        announce(cautions.of_matched_data(self._analysis), stacklevel=2)
        return rows

    def explain(self, id: Hashable) -> pd.DataFrame:
        """Show one unit beside its neighbours.

        Args:
            id: The unit's id or, if the call had no `id=`, its row position.

        Returns:
            The unit in the first row and then its neighbours, nearest first, with their weights,
                outcomes and covariates.

        Examples:
            >>> beside = fit.explain(fit.pairs["id"].iloc[0])
        """
        table = tables.explanation(self._analysis, self._units, id)
        return with_media(table, self._analysis.cohort)

    @serial_blas()
    def by(self, column: Hashable, *, data: Any = None) -> pd.DataFrame:
        """Estimate the effect within each level of a column, and test whether the effects differ.

        A matching estimator serves if every matched set lies within one level, and AIPW if not.

        Args:
            column: A column measured before treatment. Many numbers are cut into quartiles.
            data: A table of the same units, for a column that the result does not hold.

        Returns:
            A row for each level, with its effect, interval, sizes, estimator and status.

        Examples:
            >>> p_value = fit.by("x0")["p_difference"].iloc[0]
        """
        analysis, cohort = self._analysis, self._analysis.cohort
        if data is None:
            return subgroups.by(analysis, self._data, column, cohort)
        return subgroups.by(analysis, data, column, same_analysed_units(cohort, data))

    @serial_blas()
    def heterogeneity(self, groups: int = 4) -> Heterogeneity:
        """Test, out of fold, whether the predicted effects tell units apart.

        Args:
            groups: The number of quantiles of the prediction to estimate an effect in.

        Returns:
            The calibration slope and its test, the effects by quantile, and the gain from
                targeting.

        Examples:
            >>> quantiles = fit.heterogeneity(groups=3).quantiles
        """
        return heterogeneity(self._analysis, groups)

    @serial_blas()
    def sensitivity(
        self,
        outcome_share: float = 0.03,
        treatment_share: float = 0.03,
        *,
        rho: float = 1.0,
        benchmarks: Sequence[Hashable] | None = None,
    ) -> Sensitivity:
        """Find how strong a hidden confounder must be to explain the result away.

        Args:
            outcome_share: The share of the outcome's residual variance that it would explain.
            treatment_share: The share of the treatment weights' mean square that it would explain.
            rho: The correlation of the two errors that omitting it causes; 1 is the worst case.
            benchmarks: Covariates to compare it with; by default the strongest.

        Returns:
            Bounds on the effect under that confounder, robustness values and E-values.

        Examples:
            >>> low, high = fit.sensitivity(0.05, 0.05, benchmarks=["x0"]).bounds
        """
        return sensitivity(self._analysis, outcome_share, treatment_share, rho, benchmarks)

    @serial_blas()
    def predict(self, table: Any) -> pd.DataFrame:
        """Predict the effect for new rows.

        Args:
            table: New rows, with the covariates and any column of known propensities.

        Returns:
            Each row's `cate`, and a `status` that is `abstained` where an arm cannot stand in for
                it.

        Examples:
            >>> predicted = fit.predict(table.head())
        """
        return prediction.predict(self._analysis, table)

    @cached_property
    @serial_blas()
    def _estimates(self) -> pd.DataFrame:
        return tables.estimates_table(self._analysis)

    @cached_property
    @serial_blas()
    def _units(self) -> pd.DataFrame:
        return tables.units_table(self._analysis)

    @cached_property
    @serial_blas()
    def _support(self) -> pd.Series:
        return tables.support_table(self._analysis)

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        return tables.pairs_table(self._analysis.matches)

    @cached_property
    def _balance(self) -> pd.DataFrame:
        return self._balance_with()

    @serial_blas()
    def _balance_with(self, **terms: bool) -> pd.DataFrame:
        analysis = self._analysis
        after = {"matched": analysis.matching_weights, "weighted": analysis.scores("aipw").weights}
        estimand, threads = analysis.settings.estimand, analysis.settings.rules.threads
        return balance_table(analysis.cohort, estimand, after, threads=threads, **terms)

    @cached_property
    def _shareable_balance(self) -> pd.DataFrame:
        cohort, used = self._analysis.cohort, self._analysis.matching_weights > 0
        return shareable(self._balance, cohort, cohort.arm, used)

    @property
    def _stage(self) -> str:
        """The columns of the balance table that the estimate rests on."""
        return "weighted" if self.estimator == "aipw" else "matched"

    @property
    def _summary(self) -> Summary:
        analysis = self._analysis
        cohort, settings = analysis.cohort, analysis.settings
        return Summary(
            treatment=cohort.roles.treatment,
            outcome=cohort.roles.outcome,
            labels=cohort.labels,
            binary=cohort.binary,
            estimator=settings.estimator,
            level=settings.level,
            estimates=self._estimates,
            balance=self._balance,
            matching=tables.matching_summary(analysis.matches, settings, analysis.fingerprint),
            support=self._support,
            notes=analysis.notes,
            cautions=self._cautions,
        )

    def _page(self) -> Page:
        return self._summary.page()

    def _report(self, units: bool) -> Page:
        return result_report(self, units)
