"""The objects that R used last. R holds their saved bytes and a key, never a pointer."""

from collections import OrderedDict
from typing import Any

import pandas as pd

from cfmatch.cohort import Cohort
from cfmatch.results import ArmsResult, Design, Result
from cfmatch.results.saving import loads

MOST_OBJECTS = 32
MOST_BYTES = 2**29  # of their saved files
_ALWAYS_KEPT = 2  # one call may need a design and a result

_held: OrderedDict[str, tuple[Any, int]] = OrderedDict()


def holds(key: str) -> bool:
    if key in _held:
        _held.move_to_end(key)
    return key in _held


def get(key: str) -> Any:
    return _held[key][0]


def cohorts(fit: Any) -> list[Cohort]:
    if isinstance(fit, Design):
        return [fit._matches.cohort]
    if isinstance(fit, Result):
        return [fit._analysis.cohort, fit._analysis.matches.cohort]
    if isinstance(fit, ArmsResult):
        return [*fit._scores.arms.cohorts, *(each.cohort for each in fit._analyses)]
    return []


def keep(key: str, fit: Any, size: int) -> None:
    """Save `fit` first: from here on it counts rows from 1, in tables, plots and reports alike."""
    for cohort in cohorts(fit):
        if cohort.roles.id is None:
            object.__setattr__(cohort, "ids", pd.RangeIndex(1, cohort.n_input + 1))
    _held[key] = fit, size
    while len(_held) > _ALWAYS_KEPT and (
        len(_held) > MOST_OBJECTS or sum(size for _, size in _held.values()) > MOST_BYTES
    ):
        _held.popitem(last=False)


def restore(key: str, state: bytes) -> None:
    keep(key, loads(state), len(state))


def forget() -> None:
    _held.clear()
