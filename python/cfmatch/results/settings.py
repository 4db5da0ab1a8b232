"""The checked options of an analysis."""

from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real

from cfmatch.diagnostics.overlap import ESTIMANDS
from cfmatch.errors import InputError
from cfmatch.geometry import NAMED, Geometry
from cfmatch.learn import Learning
from cfmatch.neighbors import Rules

ESTIMATORS = ("matching", "corrected", "aipw")
MAX_FOLDS = 20


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        spellings = {choice.lower(): choice for choice in choices}
        close = get_close_matches(str(value).lower(), spellings, n=1)
        hint = f" Did you mean {spellings[close[0]]!r}?" if close else ""
        raise InputError(f"{name} is {value!r}. Use one of {', '.join(map(repr, choices))}.{hint}")


def require_whole(name: str, value: object, least: int, most: int = 2**63 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Use a whole number, {least} or more.")
    if int(value) > most:
        raise InputError(f"{name} is {value!r}. The limit is {most:,}.")


def require_between(name: str, value: object, low: float, high: float, wanted: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise InputError(f"{name} is {value!r}. Use {wanted}.")


def resolve_geometry(geometry: object) -> Geometry:
    if isinstance(geometry, Geometry):
        return geometry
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
