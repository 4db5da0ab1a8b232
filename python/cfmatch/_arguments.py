"""Refusals of an argument that a function does not take."""

from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import wraps
from inspect import Parameter, signature
from typing import Any, ParamSpec, TypeVar

from cfmatch._scope import ARGUMENTS
from cfmatch.errors import InputError

Given = ParamSpec("Given")
Found = TypeVar("Found")

# Names from MatchIt and from Python's libraries, with `_` for a dot.
_OURS = {
    "ratio": "k",
    "n_neighbors": "k",
    "distance": "geometry",
    "mahvars": "geometry",
    "link": "propensity_scale",
    "s_weights": "sampling_weights",
    "weights": "sampling_weights",
    "sample_weight": "sampling_weights",
    "focal": "treated",
    "random_state": "seed",
    "n_jobs": "threads",
    "verbose": "progress",
}
# Advice for a function that takes the first name.
_ADVICE = {
    "m_order": (
        "replace",
        "Greedy matching serves the hardest score first or, without a score, the closest pair. "
        "With replace=False, method='optimal' depends on no order.",
    ),
    "std_caliper": (
        "caliper",
        "caliper= is in each column's own units, and propensity_caliper= in standard deviations.",
    ),
    "discard": ("caliper", "To leave out units with no close donor, set propensity_caliper=."),
    "reuse_max": ("replace", "A donor serves without limit or, with replace=False, once."),
    "outcome": ("replace", "A design sees no outcome. Give it to analyze() afterwards."),
}


def _hint(name: str, taken: Collection[str]) -> str:
    name = name.replace(".", "_")
    if name.lower() in ARGUMENTS:
        return ARGUMENTS[name.lower()]
    if name in _ADVICE and _ADVICE[name][0] in taken:
        return _ADVICE[name][1]
    close = [_OURS[name]] if _OURS.get(name) in taken else get_close_matches(name, taken, 1, 0.75)
    return f"Did you mean {close[0]}=?" if close else "See the help page."


def require_known(function: Callable[..., Any], names: Iterable[str]) -> None:
    taken = signature(function).parameters
    if all(each.kind != Parameter.VAR_KEYWORD for each in taken.values()):
        for name in names:
            if name not in taken:
                raise InputError(f"There is no argument {name!r}. {_hint(name, taken)}")


def known_arguments(function: Callable[Given, Found]) -> Callable[Given, Found]:
    """Say what to write in place of an unknown keyword. A warning's `stacklevel` counts this."""

    @wraps(function)
    def checked(*given: Given.args, **options: Given.kwargs) -> Found:
        require_known(function, options)
        return function(*given, **options)

    return checked
