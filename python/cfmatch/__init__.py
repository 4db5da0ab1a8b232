"""Counterfactual matching: effects, honest intervals and each unit's stand-ins."""

from cfmatch import datasets, geometry, kernels
from cfmatch.api import match
from cfmatch.compare import compare_geometries, evaluate
from cfmatch.errors import CfmatchError, CfmatchWarning, InputError, OverlapError
from cfmatch.results import Representation, Result, TrialResult
from cfmatch.trial_api import pretrain, trial_cate

__all__ = [
    "CfmatchError",
    "CfmatchWarning",
    "InputError",
    "OverlapError",
    "Representation",
    "Result",
    "TrialResult",
    "compare_geometries",
    "datasets",
    "evaluate",
    "geometry",
    "kernels",
    "match",
    "pretrain",
    "trial_cate",
]
