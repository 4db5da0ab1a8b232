"""Whole numbers that were taken as measurements, but act as the labels of categories."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from cfmatch._types import Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.coding import NumberCoding
from cfmatch.cohort.factors import is_nested

_GLANCE = 1000
_FEWEST_VALUES = 10  # the learners give fewer a step each
_FEWEST_ROWS = 3  # per value
_CERTAIN = 5.0  # standard errors
_LIKELY = 2.5
_LEAST_SHARE = 0.03  # of the residual variance


def _jump(codes: Ints, residuals: Floats) -> bool:
    """Return whether the mean residual jumps from each value to the next, as no curve would."""
    sizes = np.bincount(codes)
    steps = np.diff(totals(codes, residuals) / sizes) ** 2
    noise = totals(codes, residuals**2) / sizes**2
    noise = noise[1:] + noise[:-1] + 1e-300
    excess = (np.mean(steps / noise) - 1) * np.sqrt(len(steps) / 3)
    share = np.average(steps - noise, weights=np.minimum(sizes[1:], sizes[:-1])) / 2
    return bool(excess > _CERTAIN and share > _LEAST_SHARE * np.mean(residuals**2))


def _go_together(codes: Ints, residuals: Floats, surprises: Floats) -> bool:
    """Return whether the values with higher outcomes are treated more, or less (Hausman)."""
    products = totals(codes, residuals) * totals(codes, surprises - surprises.mean())
    return bool(abs(products.sum()) > _LIKELY * np.linalg.norm(products))


def acting_as_categories(cohort: Cohort, residuals: Floats, propensity: Floats) -> list[Hashable]:
    """Return the numeric covariates whose values each have an effect of their own."""
    encoder, found = cohort.encoder, []
    center, scale = encoder.center, encoder.scale
    for coding, at in encoder.spans():
        if type(coding) is not NumberCoding or coding.per_unit != 1 or coding.span < _FEWEST_VALUES:
            continue
        first = cohort.x[:_GLANCE, at.start] * scale[at.start] + center[at.start]
        if np.mean(np.abs(first - np.rint(first)) < 1e-3) < 0.5:
            continue
        codes, values = pd.factorize(cohort.x[:, at.start], sort=True)
        repeated = _FEWEST_VALUES <= len(values) <= len(codes) / _FEWEST_ROWS
        if not (repeated and _jump(codes, residuals)):
            continue
        # What a cluster's rows share is allowed for in the error, unless it confounds.
        shared = cohort.cluster is not None and is_nested(cohort.cluster, codes)
        if not shared or _go_together(codes, residuals, cohort.arm - propensity):
            found.append(coding.name)
    return found
