"""Counterfactual matching: effects, honest intervals and each unit's stand-ins."""

from cfmatch import datasets, geometry, kernels
from cfmatch.api import match
from cfmatch.compare import compare_geometries, evaluate
from cfmatch.errors import CfmatchError, CfmatchWarning, InputError, OverlapError
from cfmatch.results import Result

__all__ = [
    "CfmatchError",
    "CfmatchWarning",
    "InputError",
    "OverlapError",
    "Result",
    "compare_geometries",
    "datasets",
    "evaluate",
    "geometry",
    "kernels",
    "match",
]
