"""The checked options of an analysis."""

from dataclasses import dataclass

from cfmatch._checks import require_between, require_choice, require_whole
from cfmatch.diagnostics.overlap import ESTIMANDS
from cfmatch.errors import InputError
from cfmatch.geometry import NAMED, Geometry
from cfmatch.learn import Learning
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


@dataclass(frozen=True)
class Settings:
    estimand: str
    level: float
    estimator: str
    geometry: Geometry
    abstain: float | str | None
    rules: Rules
    learning: Learning

    def __post_init__(self) -> None:
        rules, learning = self.rules, self.learning
        require_choice("estimand", self.estimand, ESTIMANDS)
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
        for name, value in (("repeats", learning.repeats), ("threads", rules.threads)):
            if value is not None:
                require_whole(name, value, 1)
