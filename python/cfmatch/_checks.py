"""Checks of a user's settings."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral, Real

from cfmatch._scope import VALUES
from cfmatch.errors import InputError


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        spellings = {choice.lower(): choice for choice in choices}
        close = get_close_matches(given := str(value).lower(), spellings, n=1, cutoff=0.75)
        hint = f" Did you mean {spellings[close[0]]!r}?" if close else ""
        if given in VALUES.get(name, ()):
            hint = f" {VALUES[name][given]}"
        raise InputError(f"{name} is {value!r}. Use one of {', '.join(map(repr, choices))}.{hint}")


def require_whole(name: str, value: object, least: int, most: int = 2**63 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. Use a whole number, {least} or more.")
    if int(value) > most:
        raise InputError(f"{name} is {value!r}. The limit is {most:,}.")


def require_between(name: str, value: object, low: float, high: float, wanted: str) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        raise InputError(f"{name} is {value!r}. Use {wanted}.")


def require_weight(name: str, value: object) -> None:
    require_between(name, value, -1e-300, float("inf"), "a number, 0 or more")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise InputError(f"{name} is {value!r}. Use True or False.")
