"""The one typed door to Rust."""

from cfmatch.kernels.regret import counterfactual_distance, neighbor_regret
from cfmatch.kernels.search import Neighbors, opposite_arm_knn, search
from cfmatch.kernels.stretches import Stretches, adaptive_k

__all__ = [
    "Neighbors",
    "Stretches",
    "adaptive_k",
    "counterfactual_distance",
    "neighbor_regret",
    "opposite_arm_knn",
    "search",
]
