"""The notions of closeness that `match` can use."""

from cfmatch.geometry.auto import Auto
from cfmatch.geometry.base import Blind, Embedding, Geometry
from cfmatch.geometry.coordinates import Coordinates
from cfmatch.geometry.covariates import PCA, Euclidean, Mahalanobis
from cfmatch.geometry.forest import Forest
from cfmatch.geometry.hybrid import Hybrid, HybridOCC
from cfmatch.geometry.neural import Autoencoder, Distilled, Neural, PropensityNet
from cfmatch.geometry.occ import OCC, RawOCC
from cfmatch.geometry.propensity import Propensity
from cfmatch.geometry.stretch import Stretch
from cfmatch.geometry.surfaces import Counterfactual, Effect, Prognostic

NAMED: dict[str, Geometry] = {
    geometry.name: geometry
    for geometry in (
        Auto(),
        Counterfactual(),
        Hybrid(),
        Stretch(),
        OCC(),
        RawOCC(),
        HybridOCC(),
        Prognostic(),
        Effect(),
        Forest(),
        Neural(),
        Distilled(),
        Euclidean(),
        Mahalanobis(),
        PCA(),
        Autoencoder(),
        Propensity(),
        PropensityNet(),
    )
}

__all__ = [
    "NAMED",
    "OCC",
    "PCA",
    "Auto",
    "Autoencoder",
    "Blind",
    "Coordinates",
    "Counterfactual",
    "Distilled",
    "Effect",
    "Embedding",
    "Euclidean",
    "Forest",
    "Geometry",
    "Hybrid",
    "HybridOCC",
    "Mahalanobis",
    "Neural",
    "Prognostic",
    "Propensity",
    "PropensityNet",
    "RawOCC",
    "Stretch",
]
