"""What `trial_cate` returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._checks import require_between
from cfmatch._types import Floats
from cfmatch.cohort.table import Table, column_names
from cfmatch.diagnostics.disclosure import few_differ
from cfmatch.inference.variance import Estimate
from cfmatch.learn import serial_blas
from cfmatch.report.text import Facts, Page, effect_facts, label, number, p_text
from cfmatch.results.average import AverageEffect
from cfmatch.results.charts import TrialPlots
from cfmatch.results.reporting import Reported
from cfmatch.results.reporting.trial import trial_report
from cfmatch.results.to_r import SentToR
from cfmatch.trial.diagnostics import surrogacy
from cfmatch.trial.effects import Effects
from cfmatch.trial.index import ForestIndex
from cfmatch.trial.study import Study

_COLUMNS = ["cate", "cate_low", "cate_high"]


@dataclass(frozen=True, repr=False, eq=False)
class TrialResult(AverageEffect, TrialPlots, Reported, SentToR):
    """A trial's average effect, and the effect at any covariates."""

    _study: Study
    _model: Any
    _level: float
    _cautions: tuple[str, ...] = ()

    @property
    def estimand(self) -> str:
        """`"ATE"` or, once rows were dropped for missing values, whose effect this is."""
        return f"effect on {self._remaining}" if self._remaining else "ATE"

    @property
    def estimator(self) -> str:
        """The difference between the arms, less that in the history's prediction."""
        return "adjusted difference"

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions, and who was left out."""
        return (*self._cautions, *self._study.trial.notes)

    @property
    def _remaining(self) -> str:
        count, lost = len(self._study.trial.arm), self._study.trial.lost
        return f"the {count:,} of {count + lost:,} units that remain" * bool(lost)

    @property
    def _scale(self) -> float:
        return float(self._study.history.schema.scale[-1])

    @property
    def _widest(self) -> float:
        """A risk difference lies within ±1."""
        study = self._study
        risks = study.history.schema.binary[-1] and np.ptp(study.target) <= 1
        return 1.0 if risks else np.inf

    def _in_units(self, found: Estimate) -> Estimate:
        value, error = found.value * self._scale, found.std_error * self._scale
        return Estimate(value, error, found.freedom, self._widest)

    @cached_property
    def _headline(self) -> tuple[Estimate, float]:
        return self._in_units(self._study.average()), self._level

    @property
    def target(self) -> str:
        """`"outcome"`, or `"index"` when the effect is on the surrogate index."""
        return "index" if self._study.on_index else "outcome"

    def _effects(self, rows: Any) -> Floats:
        values = self._study.predict(self._model, rows, self._level) * self._scale
        return np.clip(values, -self._widest, self._widest)

    @serial_blas()
    def predict(self, table: Any) -> pd.DataFrame:
        """Predict the effect for new rows.

        Args:
            table: New rows, with the covariates of the fit.

        Returns:
            Each row's `cate` with pointwise limits, or NaN if it is unlike any in the history.

        Examples:
            >>> predicted = result.predict(trial.head())
        """
        study, schema = self._study, self._study.history.schema
        x, unseen = schema.encoder.transform(table)
        strata, stratum = study.trial.strata, np.full(len(x), -1)
        if strata.columns and set(strata.columns) <= column_names(table):
            stratum = strata.read(table)
        values = self._effects(study.rows_of(x, stratum)) if len(x) else np.empty((0, 3))
        values[unseen | (schema.encoder.overshoot(x) > 1).any(axis=1)] = np.nan
        return pd.DataFrame(values, Table.read(table, schema.covariates[:1]).index, _COLUMNS)

    @property
    @serial_blas()
    def units(self) -> pd.DataFrame:
        """The trial's rows in input order, with `rank` 1 for the largest predicted effect."""
        trial = self._study.trial
        values = np.full((len(trial.index), 3), np.nan)
        values[trial.rows] = self._effects(self._study.rows)
        values[trial.rows[trial.unseen]] = np.nan
        table = pd.DataFrame(values, trial.index, _COLUMNS)
        return table.assign(rank=table["cate"].rank(method="min", ascending=False).astype("Int64"))

    @serial_blas()
    def targeting(self, shares: Sequence[float] = (0.2, 0.4, 0.6, 0.8, 1.0)) -> pd.DataFrame:
        """Estimate the mean effect among those who are predicted, out of fold, to benefit most.

        Args:
            shares: The top shares of the trial to estimate it in.

        Returns:
            A row for each share. `value` is what treating it adds to everyone's mean outcome.

        Examples:
            >>> top = result.targeting([0.25, 0.5])
        """
        rows = {}
        for share in np.atleast_1d(shares):
            require_between("A share", share, 0, 1 + 1e-12, "a number above 0 and up to 1")
            top = self._study.ranks < round(share * len(self._study.ranks))
            found = self._in_units(self._study.average(top))
            limits = found.interval(self._level)
            rows[share] = top.sum(), found.value, found.std_error, *limits, found.value * top.mean()
        names = ["units", "estimate", "std_error", "conf_low", "conf_high", "value"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=names).rename_axis("share")

    def _assumptions(self) -> Iterator[str]:
        study, strata = self._study, self._study.trial.strata.columns
        within = f" within {', '.join(map(str, strata))}" if strata else ", with one chance for all"
        yield f"Treatment was randomised{within}."
        if study.on_index:
            yield (
                "Surrogacy: the treatment moves the outcome only through the surrogates. If not, "
                "the effect on the outcome differs, and no interval here shows it."
            )
            yield "Comparability: surrogates foretell the outcome here as they did in the history."
            if isinstance(index := study.history.index, ForestIndex):
                yield (
                    "The surrogates stay in the history's range: a forest cannot extrapolate."
                    if index.uses_surrogates
                    else "This index ignores the surrogates, so it can show no effect at all."
                )
        elif not self._remaining:
            yield "The average effect needs nothing more: the outcome was observed."
        if self._remaining:
            yield (
                "Neither the treatment nor the outcome decided who was left out. Randomisation "
                "does not ensure that, and those who left may have had another effect."
            )
        yield (
            "Sufficiency: each unit's effect depends on its covariates only through what the "
            "history and the trial could find. If not, it is the mean over similar units."
        )

    def _findings(self) -> Iterator[str]:
        study = self._study
        effects = self._effects(study.rows)[:, 0]
        low, high = np.quantile(effects, [0.1, 0.9])
        yield (
            f"Predicted effects run from {number(low, self.std_error)} to "
            f"{number(high, self.std_error)} (10th to 90th percentile); targeting() tests them."
        )
        if not low <= self.estimate <= high:
            yield (
                f"Their mean is {number(effects.mean(), self.std_error)}. It differs from the "
                "average effect because their learner makes its own adjustment, fitted to the "
                "trial, for chance differences between the arms. Report the average effect."
            )
        parts = self._model.parts if isinstance(self._model, Effects) else ()
        if columns := sorted({int(column) for part in parts for column in part.recovered}):
            every = study.history.schema.encoder.names
            named = [
                "a rare value" if few_differ(study.trial.x[:, j]) else every[j] for j in columns
            ]
            names = ", ".join(dict.fromkeys(named))
            yield f"Beyond what the history showed, the treated arm points to {names}."
        trial = study.trial
        if trial.y is not None and study.has_index and study.slope == 1:
            p_value = surrogacy(replace(study, on_index=True))["surrogacy_p"]
            verdict = "differs between the arms" if p_value < 0.05 else "shows no clear difference"
            yield f"Surrogacy test: the outcome less its index {verdict} ({p_text(p_value)})."

    @property
    def _measure(self) -> str:
        return "the surrogate index of " * self._study.on_index + str(self._study.trial.outcome)

    @property
    def _sizes(self) -> str:
        arm = self._study.trial.arm
        return f"{arm.sum():,} treated and {(~arm).sum():,} control units"

    def _facts(self) -> Facts:
        return effect_facts(self.estimate, self.std_error, self.conf_int, self.p_value, self._level)

    def _page(self) -> Page:
        trial = self._study.trial
        control, treated = map(label, trial.labels)
        sections = {
            "Who benefits": self._findings(),
            "This rests on": self._assumptions(),
            "Notes": trial.notes,
        }
        title = f"Average effect ({treated} against {control}) on {self._measure}"
        title += f", among {self._remaining}" * bool(self._remaining)
        cautions = [f"Caution: {caution}" for caution in self._cautions]
        return Page(title, [self._facts(), Facts([self._sizes]), *cautions], sections)

    def _report(self, units: bool) -> Page:
        return trial_report(self, units)
