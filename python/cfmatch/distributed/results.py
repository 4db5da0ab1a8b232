"""What `match` and `design` return for a Dask table."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cfmatch._arguments import known_arguments
from cfmatch.cohort import Roles
from cfmatch.cohort.table import is_dask
from cfmatch.distributed import tables
from cfmatch.distributed.matching import pairs_of
from cfmatch.distributed.study import Study, refuse
from cfmatch.distributed.tasks import Lazy, join, task
from cfmatch.errors import InputError, announce
from cfmatch.geometry import Propensity
from cfmatch.inference.variance import FEW_EVENTS, Estimate, effect, few_events_variance
from cfmatch.learn import serial_blas
from cfmatch.report.matching import MatchingSummary, shaped_by
from cfmatch.report.population import Whose
from cfmatch.report.summary import DesignSummary, Summary
from cfmatch.report.text import Page
from cfmatch.results import Design, Result
from cfmatch.results.average import AverageEffect
from cfmatch.results.prediction import predict
from cfmatch.results.reporting import Shown
from cfmatch.results.settings import ESTIMATORS, Settings
from cfmatch.results.tables import estimate_row


class _Unavailable(InputError, AttributeError):
    """An attribute error too, so that `hasattr` answers truthfully."""


def _table(parts: list[Lazy], study: Study) -> Any:
    import dask
    import dask.dataframe as dd

    (meta,) = study.cluster.fetch([parts[0].head(0)])
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(parts, meta=meta, verify_meta=False)


@dataclass(frozen=True, repr=False, eq=False)
class _Distributed(Shown):
    _in_memory: ClassVar[type]
    _study: Study

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(self._in_memory, name):
            if hasattr(type(self), name):  # its own code raised an AttributeError: show that one
                return object.__getattribute__(self, name)
            raise _Unavailable(str(refuse(repr(name), "Use units, pairs and balance()")))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def estimand(self) -> str:
        """The estimand's name or, once rows were dropped for missing values, whose effect it is."""
        study = self._study
        sizes = study.source.powers[0].astype(int)
        return Whose(study.settings.estimand, sizes, lost=study.sample.cohort.lost).name

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions, who was left out, and wherever the method gave way to another."""
        return (*self._study.doubts, *self._study.sample.cohort.notes)

    @property
    def pairs(self) -> Any:
        """A Dask table with one row per unit and neighbour, nearest first."""
        return self._pairs.copy()

    def balance(self, *, squares: bool = False, interactions: bool = False) -> pd.DataFrame:
        """Each covariate's difference between the arms, over all units."""
        if squares or interactions:
            raise refuse(f"balance({'squares' if squares else 'interactions'}=True)")
        return self._study.balance.copy()

    @cached_property
    def _pairs(self) -> Any:
        study, source = self._study, self._study.source
        found = [task(pairs_of, cell, study.shared_context) for cell in study.cells]
        dtype = np.int64 if source.roles.id is None else study.sample.cohort.ids.dtype
        parts = study.cluster.route(found, len(source.starts))
        return _table([task(tables.pairs_frame, part, dtype) for part in parts], study)

    def _units_by(self, parts: list[Lazy], work: Any, *args: Any) -> Any:
        study, source = self._study, self._study.source
        blocks = zip(parts, study.embedded[1], source.starts, strict=True)
        return _table([task(work, *each, bool(source.left_out), *args) for each in blocks], study)

    @cached_property
    def _tallies(self) -> dict[Any, Any]:
        return self._study.total(tables.tallies, self._study.matched)

    def _matching(self, fingerprint: str | None) -> MatchingSummary:
        study, settings = self._study, self._study.settings
        counts = np.array(sorted(key for key in self._tallies if isinstance(key, int)))
        below = np.cumsum([self._tallies[count] for count in counts])
        middle = counts[np.searchsorted(below, [(below[-1] + 1) // 2, below[-1] // 2 + 1])]
        return MatchingSummary(
            estimand=settings.estimand,
            geometry=settings.geometry.name,
            shaped_by=shaped_by(settings.geometry, settings.rules, study.source.roles.outcome),
            rules=settings.rules,
            exact=(),
            calipers={},
            arm_sizes=study.source.powers[0].astype(int),
            used=self._tallies["used"],
            dropped=np.zeros(2, dtype=int),
            neighbor_counts=np.r_[counts[0], middle, counts[-1]],  # the same range and median
            fingerprint=fingerprint,
            lost=study.sample.cohort.lost,
        )


@dataclass(frozen=True, repr=False, eq=False)
class DaskResult(AverageEffect, _Distributed):
    """A population effect, and each unit's stand-ins. Its tables need the client to stay open."""

    _in_memory = Result
    _effect: Estimate
    _fingerprint: str | None

    @classmethod
    def _of(
        cls, data: Any, roles: Roles, settings: Settings, design: "DaskDesign | None" = None
    ) -> "DaskResult":
        study = Study.of(data, roles, settings, design._study if design else None)
        announce(study.doubts, stacklevel=4)
        scored = study.scored(settings.estimator)
        return cls(
            study, effect(scored.units, scored.scores), design.fingerprint if design else None
        )

    @property
    def _headline(self) -> tuple[Estimate, float]:
        return self._effect, self._study.settings.level

    @property
    def estimator(self) -> str:
        """The row of `estimates` that `estimate` comes from."""
        return self._study.settings.estimator

    @property
    def notes(self) -> tuple[str, ...]:
        """The cautions, who was left out, and wherever the method gave way to another."""
        scored = self._study.scored(self.estimator)
        padded = scored.units.binary and few_events_variance(scored.units, scored.scores.weights)
        return (*super().notes, *filter(None, [scored.scores.note, FEW_EVENTS * bool(padded)]))

    @property
    def estimates(self) -> pd.DataFrame:
        """The unadjusted, matching, corrected and AIPW estimates, side by side."""
        study = self._study
        scored = {name: study.scored(name) for name in ("unadjusted", *ESTIMATORS)}
        rows = {n: estimate_row(s.units, s.scores, study.settings.level) for n, s in scored.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("estimator")

    @property
    def units(self) -> Any:
        """A Dask table with one row per input row, in input order."""
        return self._units.copy()

    @cached_property
    def _units(self) -> Any:
        study, estimator = self._study, self._study.settings.estimator
        checks = study.cluster.reduce(join, [task(tables.checks_of, p) for p in study.matched])
        weights = study.shared_weighing, estimator, study.scored(estimator).scale
        return self._units_by(
            study.weighted(study.matched, estimator),
            tables.result_units,
            *weights,
            study.cluster.share(checks),
            isinstance(study.settings.geometry, Propensity),
        )

    @property
    def support(self) -> pd.Series:
        """Who was answered, the effect among them alone, and how thinly the donors are spread."""
        study, sums = self._study, self._tallies
        units = sum(times for key, times in sums.items() if isinstance(key, int))
        values = {"units": units, "answered": units - sums["abstained"]}
        values |= {name: sums[name] for name in ("abstained", "unsupported")}
        found = [np.nan] * 4
        if values["answered"] >= 2:
            scored = study.scored("answered" if sums["abstained"] else "corrected")
            among = effect(scored.units, scored.scores)
            found = [among.value, among.std_error, *among.interval(study.settings.level)]
        names = ("estimate", "std_error", "conf_low", "conf_high")
        values |= {f"answered_{name}": value for name, value in zip(names, found, strict=True)}
        controls, treated = study.scored(study.settings.estimator).units.sizes
        values |= {
            "matching_bias_bound": sums["bias"] / sums["target"],
            "effective_treated": treated,
            "effective_control": controls,
            "heaviest_reuse": study.cluster.reduce(
                max, [task(tables.heaviest_reuse, part) for part in study.matched]
            ),
        }
        return pd.Series(values, dtype=float, name="support")

    @serial_blas()
    def predict(self, table: Any) -> Any:
        """`cate` and `status` for new rows. The status is judged against the sampled donors."""
        study, analysis = self._study, self._study.analysis
        assert analysis is not None
        if not is_dask(table):
            return predict(analysis, table)
        serial = replace(study.settings, rules=study.context.rules)
        shared = study.cluster.share(replace(analysis, settings=serial))
        return _table([task(tables.predictions, p, shared) for p in table.to_delayed()], study)

    def _page(self) -> Page:
        cohort, settings = self._study.sample.cohort, self._study.settings
        return Summary(
            treatment=cohort.roles.treatment,
            outcome=cohort.roles.outcome,
            labels=cohort.labels,
            binary=cohort.binary,
            estimator=settings.estimator,
            level=settings.level,
            estimates=self.estimates,
            balance=self.balance(),
            matching=self._matching(self._fingerprint),
            cautions=self._study.doubts,
            support=self.support,
            notes=self.notes[len(self._study.doubts) :],
        ).page()


@dataclass(frozen=True, repr=False, eq=False)
class DaskDesign(_Distributed):
    """Matches made without any outcome, and frozen."""

    _in_memory = Design

    @classmethod
    def _of(cls, data: Any, roles: Roles, settings: Settings) -> "DaskDesign":
        study = Study.of(data, roles, settings)
        announce(study.doubts, stacklevel=4)
        return cls(study)

    @property
    def fingerprint(self) -> str:
        """A digest of the units and their matches, whatever their order and partitions."""
        study = self._study
        digest = f"{study.settings.estimand} {study.source.blind} {self._tallies['digest'] % 2**64}"
        return hashlib.sha256(digest.encode()).hexdigest()

    @property
    def units(self) -> Any:
        """A Dask table with one row per input row, in input order."""
        scored = isinstance(self._study.settings.geometry, Propensity)
        return self._units_by(self._study.matched, tables.design_units, scored)

    @known_arguments
    @serial_blas()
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
    ) -> DaskResult:
        """Estimate the effect on one outcome, as `Design.analyze` does. The matches stay."""
        if not is_dask(data):
            raise InputError("This design was made on a Dask table. Give analyze a Dask table too.")
        if missing != "error":
            raise refuse(f"analyze(missing={missing!r})")
        roles = self._study.source.roles
        settings = self._study.settings.for_analysis(
            roles,
            level,
            estimator,
            abstain,
            progress,
            outcome_model=outcome_model,
            propensity_model=propensity_model,
            folds=folds,
            repeats=repeats,
        )
        roles = roles.for_analysis(outcome, roles.missing, propensity_model, as_is)
        return DaskResult._of(data, roles, settings, self)

    def _page(self) -> Page:
        cohort, matching = self._study.sample.cohort, self._matching(self.fingerprint)
        treatment = cohort.roles.treatment
        return DesignSummary(
            treatment, cohort.labels, matching, self.balance(), cohort.notes, self._study.doubts
        ).page()
