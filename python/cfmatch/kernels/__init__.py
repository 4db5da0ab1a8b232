"""The one typed door to Rust."""

from cfmatch._core import average_models, evaluate_terms, predict_terms, release_freed_memory
from cfmatch.kernels.eligibility import Eligibility, Pairs
from cfmatch.kernels.greedy import greedy
from cfmatch.kernels.regret import counterfactual_distance, neighbor_regret
from cfmatch.kernels.search import Neighbors, opposite_arm_knn, search
from cfmatch.kernels.stretches import Stretches, adaptive_k

__all__ = [
    "Eligibility",
    "Neighbors",
    "Pairs",
    "Stretches",
    "adaptive_k",
    "average_models",
    "counterfactual_distance",
    "evaluate_terms",
    "greedy",
    "neighbor_regret",
    "opposite_arm_knn",
    "predict_terms",
    "release_freed_memory",
    "search",
]
