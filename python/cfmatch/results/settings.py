"""The checked options of an analysis."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from cfmatch._checks import (
    require_between,
    require_choice,
    require_flag,
    require_whole,
)
from cfmatch.cohort import Roles
from cfmatch.cohort.estimand import Estimand
from cfmatch.errors import InputError
from cfmatch.geometry import (
    NAMED,
    Auto,
    Counterfactual,
    Effect,
    Geometry,
    Prognostic,
)
from cfmatch.learn import Learning, Workers
from cfmatch.learn.estimators import require_weights_reach
from cfmatch.neighbors import Rules
from cfmatch.results.representation import Representation

ESTIMATORS = ("matching", "corrected", "aipw")
MAX_FOLDS = 20


def resolve_geometry(geometry: object) -> Geometry:
    if isinstance(geometry, Geometry):
        return geometry
    if isinstance(geometry, Representation):
        return geometry._as_geometry()
    require_choice("geometry", geometry, NAMED)
    return NAMED[str(geometry)]


def require_max_k_acts(k: int | str, max_k: int) -> None:
    if not isinstance(k, str) and max_k != Rules.max_k:
        raise InputError(
            f"max_k={max_k!r} limits a k that is chosen for each unit, but here k is {k}. "
            "Leave it out, and set k= to the number of neighbours."
        )


@dataclass(frozen=True)
class Settings:
    estimand: Estimand
    level: float
    estimator: str
    geometry: Geometry
    abstain: float | str | None
    rules: Rules
    learning: Learning

    @property
    def reads_codes(self) -> bool:
        """Whether only the default learners read the covariates, which need no indicators."""
        learning, surfaces = self.learning, (Auto, Counterfactual, Effect, Prognostic)
        return (
            type(self.geometry) in surfaces
            and self.rules.propensity_caliper is None
            and learning.outcome_model is None
            and isinstance(learning.propensity_model, str | Real | dict | None)
        )

    def for_analysis(
        self,
        roles: Roles,
        level: float,
        estimator: str,
        abstain: Any,
        progress: bool | None,
        **models: Any,
    ) -> "Settings":
        """A design's settings under `analyze`'s arguments; `models` are those of `Learning`."""
        if roles.sampling_weights is not None:
            require_weights_reach(**models)
        if (column := roles.propensity) is not None:
            if (given := models["propensity_model"]) is not None and str(given) != column:
                raise InputError(
                    f"The design was given the propensity, in column {column!r}. "
                    "Leave out propensity_model=."
                )
            models["propensity_model"] = column
        learning = replace(self.learning, workers=Workers(self.rules.threads, progress), **models)
        return replace(self, level=level, estimator=estimator, abstain=abstain, learning=learning)

    def __post_init__(self) -> None:
        rules, learning = self.rules, self.learning
        require_choice("estimator", self.estimator, ESTIMATORS)
        require_between("level", self.level, 0, 1, "a number between 0 and 1, such as 0.95")
        if self.abstain not in ("auto", None):
            wanted = "'auto', None, or the largest tolerated rmse"
            require_between("abstain", self.abstain, 0, float("inf"), wanted)
        if isinstance(rules.k, str):
            require_choice("k", rules.k, ("auto", "bound"))
        else:
            require_whole("k", rules.k, 1)
        require_whole("max_k", rules.max_k, 1)
        if rules.epsilon is not None:
            require_between("epsilon", rules.epsilon, -1e-300, float("inf"), "0 or more")
        elif rules.k == "bound":
            raise InputError("k='bound' needs epsilon, the largest error of the learned distance.")
        require_whole("folds", learning.folds, 3, MAX_FOLDS)
        require_whole("seed", learning.seed, 0)
        if learning.workers.progress is not None:
            require_flag("progress", learning.workers.progress)
        for name, value in (("repeats", learning.repeats), ("threads", rules.threads)):
            if value is not None:
                require_whole(name, value, 1)
        self._check_rules()

    def _check_rules(self) -> None:
        rules = self.rules
        require_choice("method", rules.method, ("nearest", "optimal"))
        if rules.replace and rules.method == "optimal":
            raise InputError("method='optimal' uses each donor once. Leave out replace=True.")
        if rules.propensity_caliper is not None:
            wanted = "a positive width in standard deviations of the score, such as 0.2"
            require_between("propensity_caliper", rules.propensity_caliper, 0, float("inf"), wanted)
        if not rules.replace and len(self.estimand.arms) > 1:
            raise InputError(
                f"The {self.estimand} needs a match for the units of both arms, which takes "
                "replacement. Use replace=True with method='nearest', or the 'ATT' or 'ATC'."
            )
        if not rules.replace and isinstance(rules.k, str):
            raise InputError(f"k={rules.k!r} needs replacement. Give a number of donors, as k=1.")
