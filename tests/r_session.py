"""R through rpy2, in a process of its own.

Embedded R takes over Ctrl-C and cannot be forked, and conda's build fails to load after scipy or
lightgbm. So only a fresh process loads it, and this file imports neither.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

LOCAL = Path(__file__).parents[1] / ".renv"


def _start():
    if LOCAL.exists():
        os.environ["R_HOME"] = str(LOCAL / "lib/R")
    os.environ["RPY2_CFFI_MODE"] = "ABI"
    import rpy2.robjects  # noqa: F401


def _evaluate(code, values):
    from rpy2 import robjects

    def to_r(value):
        if isinstance(value, dict):
            return robjects.DataFrame({name: robjects.FloatVector(v) for name, v in value.items()})
        return robjects.NULL if value is None else value

    scope = robjects.Environment()
    for name, value in values.items():
        scope[name] = to_r(value)
    found = robjects.r["eval"](robjects.r["parse"](text=code), scope)
    return {name: list(value) for name, value in found.items()}


class RSession(ProcessPoolExecutor):
    def __init__(self):
        super().__init__(1, get_context("spawn"), _start)

    def __call__(self, code, **values):
        """Run `code` on scalars and numeric pandas tables. It ends in a named list of vectors."""
        for name, value in values.items():
            if hasattr(value, "columns"):
                values[name] = value.astype(float).to_dict("list")
        return self.submit(_evaluate, code, values).result()
