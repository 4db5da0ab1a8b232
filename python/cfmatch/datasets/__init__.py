"""Seeded simulations whose potential outcomes are known."""

from cfmatch.datasets.observational import (
    SETTINGS,
    coverage,
    equal_effect,
    hidden_confounding,
    misspecified,
    noisy,
    nuisance,
    rotated,
)
from cfmatch.datasets.sample import Sample
from cfmatch.datasets.trial_sample import SurrogateTrial
from cfmatch.datasets.trial_scores import normalised_pehe, policy_value
from cfmatch.datasets.trial_variants import constant_trial, noisy_trial, nonlinear_trial
from cfmatch.datasets.trials import surrogate_trial

__all__ = [
    "SETTINGS",
    "Sample",
    "SurrogateTrial",
    "constant_trial",
    "coverage",
    "equal_effect",
    "hidden_confounding",
    "misspecified",
    "noisy",
    "noisy_trial",
    "nonlinear_trial",
    "normalised_pehe",
    "nuisance",
    "policy_value",
    "rotated",
    "surrogate_trial",
]
