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

__all__ = [
    "SETTINGS",
    "Sample",
    "coverage",
    "equal_effect",
    "hidden_confounding",
    "misspecified",
    "noisy",
    "nuisance",
    "rotated",
]
