"""What `pretrain` returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Floats
from cfmatch.cohort.table import Table, column_names
from cfmatch.cohort.trial import FEWEST_PER_ARM, Trial
from cfmatch.errors import InputError, announce
from cfmatch.geometry.coordinates import FromHistory
from cfmatch.learn import serial_blas
from cfmatch.report.text import Page
from cfmatch.results.charts import RepresentationPlots
from cfmatch.results.reporting import Shown
from cfmatch.results.to_r import SentToR
from cfmatch.trial import diagnostics
from cfmatch.trial.pretraining import Placed, Pretrained, complete, reference_from
from cfmatch.trial.study import Study


@dataclass(frozen=True, repr=False, eq=False)
class Representation(RepresentationPlots, Shown, SentToR):
    """A few numbers per unit that carry what its covariates say of its outcomes."""

    _model: Pretrained

    @property
    def dim(self) -> int:
        return len(self._model.baseline.matrices[0])

    @property
    def method(self) -> str:
        return self._model.method

    @property
    def losses(self) -> Floats:
        """The curve that `plot("training")` draws and labels; empty for a one-step method."""
        return self._model.losses.copy()

    def _read(self, table: Any) -> tuple[Floats, Placed, pd.Index]:
        schema = self._model.schema
        x, _ = schema.encoder.transform(table)
        return x, self._model.place(x), Table.read(table, schema.covariates[:1]).index

    def _surrogates(self, table: Any) -> Floats:
        schema = self._model.schema
        return schema.read_surrogates(Table.read(table, schema.surrogates).columns)

    @serial_blas()
    def transform(self, table: Any) -> pd.DataFrame:
        """Compute φ for each row. An unseen level counts as none, and an unseen gap as the mean.

        Args:
            table: Rows with the history's covariates.

        Returns:
            A column for each dimension of φ, under the table's index.

        Examples:
            >>> phi = rep.transform(trial)
        """
        _, placed, index = self._read(table)
        return pd.DataFrame(placed.phi, index=index).add_prefix("phi")

    @serial_blas()
    def surrogate_index(self, table: Any) -> pd.Series:
        """Predict the outcome that each row's covariates and surrogates foretell.

        Args:
            table: Rows with the history's covariates and surrogates.

        Returns:
            The index in the outcome's units, or NaN where a surrogate is missing.

        Examples:
            >>> foretold = rep.surrogate_index(trial)
        """
        _, placed, index = self._read(table)
        s, schema = self._surrogates(table), self._model.schema
        standard = self._model.index_of(np.nan_to_num(s), placed)
        values = standard * schema.scale[-1] + schema.center[-1]
        values[np.isnan(s).any(axis=1)] = np.nan
        return pd.Series(values, index=index, name="surrogate_index")

    @serial_blas()
    def diagnose(
        self,
        trial: Any,
        *,
        treatment: Hashable | None = None,
        treated: Any = None,
        outcome: Hashable | None = None,
        strata: Any = None,
        as_is: Sequence[Hashable] = (),
        missing: str = "drop",
        history: Any = None,
    ) -> pd.Series:
        """Check whether the history covers the trial, and whether φ and the surrogates suffice.

        The other arguments are those of `trial_cate`, and serve the checks by arm.

        Args:
            trial: A table with the history's covariates.
            treatment: The column that holds the arms. The surrogacy test also needs the outcome.
            history: The table that a loaded representation was learned from. Without it,
                `cohort_auc` and the coverages are NaN.

        Returns:
            Each check's figure, under its name.

        Examples:
            >>> checks = rep.diagnose(trial, treatment="treated")
        """
        if treatment is None and not (
            treated is outcome is strata is None and missing == "drop" and not as_is
        ):
            raise InputError(
                "Every argument but history= serves the checks by arm. Add treatment=."
            )
        model = self._model
        if history is not None:
            model = replace(model, reference=reference_from(model, history))
        past = model.reference
        before = model.place(past.x)
        x, placed, _ = self._read(trial)
        order = np.lexsort(x.T)
        found = {
            "cohort_auc": diagnostics.cohort_auc(past.x, x[order]) if len(past.x) else np.nan,
            "coverage": _covered(before.phi, placed.phi).mean(),
            "outcome_sufficiency": outcome_sufficiency(model),
        }
        if treatment is not None:
            read = Trial.from_table(
                trial, model.schema, treatment, treated, outcome, strata, True, missing, as_is
            )
            announce(read.cautions, stacklevel=3)
            found |= _by_arm(Study(model, read, True, "auto", 0), np.hstack([before.phi, past.s]))
        elif set(model.schema.surrogates) <= set(column_names(trial)):
            s = self._surrogates(trial)
            if (~np.isnan(s)).sum(axis=0).min() >= FEWEST_PER_ARM:
                known = np.hstack([placed.phi, placed.baseline])
                s = complete(s, placed)[0]
                found["surrogate_sufficiency"] = diagnostics.leftover(
                    x[order], s[order], known[order]
                )
        return pd.Series(found, dtype=float, name="diagnostics")

    def _as_geometry(self) -> FromHistory:
        """Matching on φ, which no outcome of the matched table has shaped."""
        schema = self._model.schema
        return FromHistory(HistoryCoordinates(self), (*schema.surrogates, schema.outcome))

    def _page(self) -> Page:
        model, schema = self._model, self._model.schema
        lines = [
            f"It maps {len(schema.covariates):,} covariates to {self.dim:,} numbers, learned from "
            f"{model.rows:,} rows, {len(schema.surrogates):,} surrogates and {schema.outcome}.",
            *model.reference.notes,
        ]
        return Page(f"Representation ({model.method})", lines, {})


@dataclass(frozen=True, eq=False)
class HistoryCoordinates:
    representation: Representation

    def __call__(self, table: Any) -> Floats:
        return self.representation._read(table)[1].phi


def outcome_sufficiency(model: Pretrained) -> float:
    if model.outcome_sufficiency is not None:
        return model.outcome_sufficiency
    past = model.reference
    with serial_blas():
        before = model.place(past.x)
        known = np.hstack([before.phi, before.baseline, past.s])
        return diagnostics.leftover(past.x, past.y[:, None], known)


def _covered(history: Floats, trial: Floats) -> Floats:
    if not len(history):
        return np.full(len(trial), np.nan)
    return diagnostics.covered(history, trial).astype(float)


def _by_arm(study: Study, history: Floats) -> dict[str, float]:
    trial, rows = study.trial, study.rows
    if trial.s is None:
        return {}
    s, known = study.surrogates[0], np.hstack([rows.phi, rows.baseline])
    inside = _covered(history, np.hstack([rows.phi, s]))
    found = {}
    for name, side in (("control", ~trial.arm), ("treated", trial.arm)):
        found[f"coverage_{name}"] = float(inside[side].mean())
        found[f"surrogate_sufficiency_{name}"] = diagnostics.leftover(
            trial.x[side], s[side], known[side]
        )
    return found if trial.y is None or not study.has_index else found | diagnostics.surrogacy(study)
