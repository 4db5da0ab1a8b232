"""The arguments of `match` and `design`, on their way to roles and settings."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._checks import require_choice, require_flag, require_weight
from cfmatch.cohort import Cohort, Roles
from cfmatch.cohort.estimand import estimand_named
from cfmatch.cohort.table import is_dask
from cfmatch.errors import InputError
from cfmatch.geometry import OCC, Geometry, Propensity, Stretch
from cfmatch.learn import Learning, Workers
from cfmatch.learn.estimators import require_weights_reach
from cfmatch.neighbors import Rules
from cfmatch.results import Representation
from cfmatch.results.settings import Settings, require_max_k_acts, resolve_geometry


def _widths(caliper: object) -> tuple[float, ...]:
    if caliper is None:
        return ()
    if not isinstance(caliper, Mapping):
        raise InputError(
            f"caliper is {caliper!r}. Give a width for each column, as caliper={{'age': 5}}. "
            "For a width in standard deviations of the score, use propensity_caliper=."
        )
    widths = []
    for name, width in caliper.items():
        if isinstance(width, timedelta | np.timedelta64):
            width = pd.Timedelta(width) / pd.Timedelta(days=1)
        require_weight(f"The caliper on {name!r}", width)
        widths.append(float(width))
    return tuple(widths)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments as they were given, unchecked. `match` documents them, and has the defaults."""

    data: Any
    treatment: Hashable
    outcome: Hashable | None
    covariates: Sequence[Hashable]
    treated: Any
    categorical: Sequence[Hashable]
    as_is: Sequence[Hashable]
    id: Hashable | None
    missing: str
    estimand: str
    level: float
    estimator: str | None
    geometry: str | Geometry | Representation
    k: int | str
    max_k: int
    epsilon: float | None
    abstain: float | str | None
    replace: bool | None
    method: str
    exact: Sequence[Hashable]
    caliper: Mapping[Hashable, Any] | None
    propensity_caliper: float | None
    propensity_scale: str | None
    sampling_weights: Hashable | None
    cluster: Hashable | None
    outcome_model: Any
    propensity_model: Any
    folds: int
    repeats: int | None
    seed: int
    threads: int | None
    progress: bool | None

    def _geometry_and_scale(self) -> tuple[Geometry, str]:
        """Return both, since the propensity geometry and the propensity caliper share one scale."""
        geometry, scale = resolve_geometry(self.geometry), self.propensity_scale
        if scale is None:
            return geometry, geometry.scale if isinstance(geometry, Propensity) else "probability"
        require_choice("propensity_scale", scale, ("probability", "logit"))
        if not isinstance(geometry, Propensity):
            if self.propensity_caliper is None:
                raise InputError(
                    "propensity_scale needs geometry='propensity' or propensity_caliper=."
                )
            return geometry, scale
        if not isinstance(self.geometry, str) and geometry.scale != scale:
            raise InputError(f"propensity_scale is {scale!r}, but the geometry is {geometry!r}.")
        return Propensity(scale), scale

    def settings(self) -> Settings:
        """Check every argument that names no column."""
        geometry, scale = self._geometry_and_scale()
        reuse = self.method != "optimal" if self.replace is None else self.replace
        require_flag("replace", reuse)
        k = 1 if self.k == "auto" and not (geometry.uses_outcomes and reuse) else self.k
        scored = isinstance(geometry, Propensity) or self.propensity_caliper is not None
        models = {"outcome_model": self.outcome_model, "propensity_model": self.propensity_model}
        if self.sampling_weights is not None:
            own = geometry.model if isinstance(geometry, Stretch | OCC) else None
            require_weights_reach(**models, model=own)
        rules = Rules(
            k=k,
            max_k=self.max_k,
            epsilon=self.epsilon,
            threads=self.threads,
            replace=reuse,
            method=self.method,
            caliper=_widths(self.caliper),
            propensity_caliper=self.propensity_caliper,
            propensity_scale=scale,
            own_score=scored and self.propensity_model is not None,
        )
        workers = Workers(self.threads, self.progress)
        learning = Learning(
            **models, folds=self.folds, repeats=self.repeats, seed=self.seed, workers=workers
        )
        usual = "aipw" if geometry.uses_outcomes else "corrected"
        estimator = usual if self.estimator is None else self.estimator
        estimand = estimand_named(self.estimand)
        found = Settings(estimand, self.level, estimator, geometry, self.abstain, rules, learning)
        require_max_k_acts(k, self.max_k)
        return found

    def roles(self, coordinates: Sequence[Hashable], as_codes: bool = False) -> Roles:
        """Check the arguments that name columns against each other."""
        roles = Roles(
            treatment=self.treatment,
            outcome=self.outcome,
            covariates=self.covariates,
            treated=self.treated,
            categorical=self.categorical,
            id=self.id,
            missing=self.missing,
            sampling_weights=self.sampling_weights,
            cluster=self.cluster,
            propensity=self.propensity_model if isinstance(self.propensity_model, str) else None,
            coordinates=coordinates,
            exact=self.exact,
            caliper=tuple(self.caliper or ()),
            as_codes=as_codes,
            as_is=self.as_is,
        )
        if is_dask(self.data):
            roles.refuse_media("on a Dask table")
        return roles

    def cohort(
        self,
        geometry: Geometry,
        coordinates: Sequence[Hashable] | None = None,
        as_codes: bool = False,
    ) -> Cohort:
        """Read the table, with the geometry's own columns or else with `coordinates`."""
        geometry.check_ready()
        roles = self.roles(geometry.columns if coordinates is None else coordinates, as_codes)
        shown = Workers(progress=self.progress).shown
        cohort = Cohort.from_table(self.data, roles, self.threads, shown)
        if coordinates is None and (points := geometry.read(self.data)) is not None:
            cohort = replace(cohort, coordinates=points[cohort.rows])
        return cohort
