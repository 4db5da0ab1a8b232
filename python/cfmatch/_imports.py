"""Importing an optional library into a process that may already hold R."""

import ctypes
import os
import sys
from importlib import import_module
from typing import Any


def import_optional(name: str) -> Any:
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
