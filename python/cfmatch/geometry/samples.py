"""The bounded samples that geometries learn from."""

from dataclasses import replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.learn import Nuisances, Workers
from cfmatch.learn.training import Training, coarse, in_arm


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
    # scikit-learn takes seeds of 32 bits.
    return Training(cohort.x[rows], arm, coarse(y), weights / weights.mean(), seed % 2**31)


def only_rows(
    rows: Bools, cohort: Cohort, nuisances: Nuisances, mu: Floats
) -> tuple[Cohort, Nuisances]:
    """What a geometry reads, cut down to `rows` and with `mu` as the surfaces."""
    part, known = cohort.take(rows), nuisances.take(rows)
    fitted = in_arm(mu[rows], part.arm)
    return part, replace(
        known,
        own=replace(known.own, mu=mu[rows]),
        fitted=fitted,
        residuals=part.y - fitted,
        dealings=known.dealings[:1],
        learning=replace(known.learning, workers=Workers(1, False)),
    )
