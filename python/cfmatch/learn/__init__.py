"""Cross-fitting and the default learners."""

from cfmatch.learn.nuisances import (
    Learning,
    Nuisances,
    OutOfFold,
    Predicted,
    fit_nuisances,
    fit_small_sample,
    pool_identical,
    refit_propensity,
    second_opinion,
)
from cfmatch.learn.training import in_arm
from cfmatch.learn.workers import Workers, serial_blas

__all__ = [
    "Learning",
    "Nuisances",
    "OutOfFold",
    "Predicted",
    "Workers",
    "fit_nuisances",
    "fit_small_sample",
    "in_arm",
    "pool_identical",
    "refit_propensity",
    "second_opinion",
    "serial_blas",
]
