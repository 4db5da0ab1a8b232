"""The bounded samples that geometries learn from."""

import numpy as np

from cfmatch._types import Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.learn.training import Training


def bounded_rows(cohort: Cohort, per_arm: int) -> Ints:
    """At most `per_arm` rows of each arm. Rows lie in hash order, so even steps are a fair draw."""
    arms = [np.flatnonzero(cohort.arm == arm) for arm in (0, 1)]
    steps = [np.linspace(0, len(rows) - 1, min(len(rows), per_arm)).round() for rows in arms]
    return np.concatenate([rows[at.astype(int)] for rows, at in zip(arms, steps, strict=True)])


def deviation(values: Floats, weights: Floats) -> Floats:
    """The weighted standard deviation of each column."""
    centered = values - np.average(values, axis=0, weights=weights)
    return np.sqrt(np.average(centered**2, axis=0, weights=weights))


def bounded_sample(cohort: Cohort, rows: Ints, target: Floats, seed: int) -> Training:
    """`rows`, weighted to stand for the cohort, with a target that has no unit."""
    arm = cohort.arm[rows]
    stands_for = np.bincount(cohort.arm) / np.bincount(arm)
    weights, y = cohort.weights[rows] * stands_for[arm.astype(int)], target[rows]
    y = (y - np.average(y, weights=weights)) / (deviation(y, weights) or 1.0)
    # Rounding makes the target the same, bit for bit, in any unit; a last bit can flip a split.
    y = np.round(y * 2**16) / 2**16
    # scikit-learn takes seeds of 32 bits.
    return Training(cohort.x[rows], arm, y, weights / weights.mean(), seed % 2**31)
