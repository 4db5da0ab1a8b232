"""What `design` returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from cfmatch._arguments import known_arguments
from cfmatch.cohort.identity import fingerprint, same_units
from cfmatch.cohort.outcome import with_outcome
from cfmatch.diagnostics.balance import balance_table
from cfmatch.diagnostics.disclosure import shareable
from cfmatch.geometry import Embedding
from cfmatch.learn import serial_blas
from cfmatch.report.summary import DesignSummary
from cfmatch.report.text import Page
from cfmatch.results import tables
from cfmatch.results.analysis import Analysis, learn
from cfmatch.results.charts import DesignPlots
from cfmatch.results.matches import Matches
from cfmatch.results.reporting import Reported
from cfmatch.results.reporting.two_arms import design_report
from cfmatch.results.result import Result
from cfmatch.results.settings import Settings
from cfmatch.results.to_r import SentToR

_NEEDS_IDS = (
    "Some rows are identical, and only their positions tell them apart. To preregister exactly "
    "who is matched, make the design with id=."
)


@dataclass(frozen=True, repr=False, eq=False)
class Design(DesignPlots, Reported, SentToR):
    """Matches made without any outcome, and frozen."""

    _stage = "matched"
    _matches: Matches
    _settings: Settings
    _embedding: Embedding
    _data: Any  # the user's table, for matched_data alone
    _cautions: tuple[str, ...] = ()

    @property
    def estimand(self) -> str:
        """Whose effect `analyze` will estimate."""
        return self._matches.population

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions, and who was left out."""
        return (*self._cautions, *self._matches.cohort.notes, *[_NEEDS_IDS] * self._turns_on_order)

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the units and their matches, to preregister."""
        cohort, found = self._matches.cohort, self._matches.found
        return fingerprint(cohort, self._settings.estimand, found.signatures)

    @property
    def pairs(self) -> pd.DataFrame:
        """One row per unit and neighbour, nearest first. Weights sum to 1 per `id`."""
        return tables.handed_out(self._pairs)

    @property
    def units(self) -> pd.DataFrame:
        """One row per input row, in input order."""
        table = tables.design_table(self._matches, self._settings, self._embedding)
        return tables.handed_out(table)

    @serial_blas()
    def balance(self, *, squares: bool = False, interactions: bool = False) -> pd.DataFrame:
        """Compare the arms on each covariate, before and after matching.

        Args:
            squares: Add a row for the square of each numeric covariate.
            interactions: Add a row for the product of each pair of covariates.

        Returns:
            A row for each covariate, level and gap, as in `Result.balance`.

        Examples:
            >>> worst = plan.balance(squares=True)["smd_matched"].abs().max()
        """
        matches = self._matches
        return balance_table(
            matches.cohort,
            matches.estimand,
            {"matched": matches.weights},
            squares=squares,
            interactions=interactions,
            threads=self._settings.rules.threads,
        )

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
            >>> rows = plan.matched_data(by_set=True)
        """
        if data is None:
            return self._matches.data(self._data, by_set, weight, set)
        return self._on(data).data(data, by_set, weight, set)

    @known_arguments
    def analyze(
        self,
        data: Any,
        outcome: Hashable,
        *,
        as_is: Sequence[Hashable] = (),
        missing: str = "error",
        level: float = 0.95,
        estimator: str = "corrected",
        abstain: float | str | None = "auto",
        outcome_model: Any = None,
        propensity_model: Any = None,
        folds: int = 5,
        repeats: int | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Estimate the effect on one outcome. The matches stay as they are.

        `data` must hold the design's rows. With `missing="drop"`, rows without the outcome leave
        their matches, and nobody takes their place. The other arguments are those of `match`.

        Returns:
            The effect under the design's matches.

        Examples:
            >>> low, high = plan.analyze(table, "outcome").conf_int
        """
        settings = self._settings.for_analysis(
            self._matches.cohort.roles,
            level,
            estimator,
            abstain,
            progress,
            outcome_model=outcome_model,
            propensity_model=propensity_model,
            folds=folds,
            repeats=repeats,
        )
        with serial_blas():
            frozen, embedding = self._on(data), self._embedding
            model = settings.learning.propensity_model
            roles = frozen.cohort.roles.for_analysis(outcome, missing, model, as_is)
            cohort, kept = with_outcome(frozen.cohort, data, roles)
            matches = frozen.take(cohort, kept)
            points = replace(embedding.points, z=embedding.points.z[kept])
            matches.announce_drops("eligible donor" if kept.all() else "donor with the outcome")
            analysis = Analysis(
                cohort,
                settings,
                learn(cohort, settings),
                replace(embedding, points=points),
                matches,
                self.fingerprint,
            )
            return Result._of(analysis, data)

    def _on(self, data: Any) -> Matches:
        """The same matches, under the row positions of `data`."""
        matches = self._matches
        return replace(matches, cohort=same_units(matches.cohort, data, self._turns_on_order))

    @property
    def _turns_on_order(self) -> bool:
        """Identical rows differ in part if only some were used, or if other columns placed them."""
        matches, cohort = self._matches, self._matches.cohort
        tied = cohort.roles.id is None and cohort.twin_group[-1] + 1 < len(cohort.arm)
        return bool(tied and (not matches.replace or cohort.coordinates.size))

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        return tables.pairs_table(self._matches)

    @cached_property
    def _shareable_balance(self) -> pd.DataFrame:
        cohort, used = self._matches.cohort, self._matches.weights > 0
        return shareable(self._summary.balance, cohort, cohort.arm, used)

    @cached_property
    def _summary(self) -> DesignSummary:
        matches = self._matches
        return DesignSummary(
            treatment=matches.cohort.roles.treatment,
            labels=matches.cohort.labels,
            matching=tables.matching_summary(matches, self._settings, self.fingerprint),
            balance=self.balance(),
            notes=(*matches.cohort.notes, *[_NEEDS_IDS] * self._turns_on_order),
            cautions=self._cautions,
        )

    def _page(self) -> Page:
        return self._summary.page()

    def _report(self, units: bool) -> Page:
        return design_report(self, units)
