"""Importing an optional library into a process that may already hold R."""

import ctypes
import os
import sys
from importlib import import_module
from typing import Any

from cfmatch.errors import CfmatchError, InputError


def import_extra(name: str, purpose: str, extra: str) -> Any:
    try:
        return _import(name)
    except ImportError as error:
        raise CfmatchError(
            f"{purpose} needs {name.partition('.')[0]}. "
            f'In a clone of cfmatch, run: pip install ".[{extra}]"'
        ) from error


def check_device(torch: Any, device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each of torch's backends raises a type of its own
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"device is {device!r}, which torch cannot use here ({reason:.200}). Use 'cpu'."
        ) from error


def _import(name: str) -> Any:
    """R makes its BLAS global, and torch then calls that in place of its own, and crashes.

    R's batched product has the name of torch's, and other arguments. So there, a library is
    bound to its own symbols first.
    """
    clash = hasattr(os, "RTLD_DEEPBIND") and hasattr(ctypes.CDLL(None), "sgemm_")
    if name != "torch" or not clash:
        return import_module(name)
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        return import_module(name)
    finally:
        sys.setdlopenflags(flags)
