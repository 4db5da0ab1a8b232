"""Counterfactual matching: effects, honest intervals and each unit's stand-ins."""

from cfmatch import datasets, geometry, kernels
from cfmatch.api import design, match
from cfmatch.arms_api import match_arms
from cfmatch.compare import compare_geometries, evaluate
from cfmatch.errors import CfmatchError, CfmatchWarning, InputError, OverlapError
from cfmatch.media import Image, Series, Text
from cfmatch.results import ArmsResult, Design, Representation, Result, TrialResult
from cfmatch.results.saving import load
from cfmatch.trial_api import pretrain, trial_cate

__all__ = [
    "ArmsResult",
    "CfmatchError",
    "CfmatchWarning",
    "Design",
    "Image",
    "InputError",
    "OverlapError",
    "Representation",
    "Result",
    "Series",
    "Text",
    "TrialResult",
    "compare_geometries",
    "datasets",
    "design",
    "evaluate",
    "geometry",
    "kernels",
    "load",
    "match",
    "match_arms",
    "pretrain",
    "trial_cate",
]
