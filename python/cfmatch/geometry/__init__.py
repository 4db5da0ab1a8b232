"""The notions of closeness that `match` can use."""

from cfmatch.geometry.auto import Auto
from cfmatch.geometry.base import Embedding, Geometry
from cfmatch.geometry.covariates import Euclidean

NAMED: dict[str, Geometry] = {geometry.name: geometry for geometry in (Auto(), Euclidean())}

__all__ = ["NAMED", "Auto", "Embedding", "Euclidean", "Geometry"]
