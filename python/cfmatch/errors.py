"""The errors and warnings that cfmatch raises."""

import warnings
from collections.abc import Iterable


class CfmatchError(Exception):
    """The base of every error that cfmatch raises on purpose."""


class InputError(CfmatchError, ValueError):
    """The table or an argument cannot be used; the message says what to change."""


class OverlapError(CfmatchError):
    """Too much of the target population has no counterpart in the other arm."""


class CfmatchWarning(UserWarning):
    """The answer stands, but means something other than what was asked for."""


def announce(cautions: Iterable[str], stacklevel: int) -> None:
    for caution in cautions:
        warnings.warn(caution, CfmatchWarning, stacklevel=stacklevel + 1)
