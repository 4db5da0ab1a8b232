import numpy as np
from numpy.typing import NDArray

from cfmatch._types import Bools, Floats

def opposite_arm_knn(
    z: Floats,
    arm: Bools,
    k: int,
    metric: str,
    weights: list[float] | None,
    slack: float,
    threads: int | None,
) -> tuple[NDArray[np.int64], Floats]: ...
def search(
    queries: Floats,
    donors: Floats,
    k: int,
    metric: str,
    tolerance: float,
    slack: float,
    threads: int | None,
) -> tuple[
    NDArray[np.uint32], NDArray[np.int64], NDArray[np.int64], NDArray[np.uint32], Floats
]: ...
def search_eligible(
    rules: object, k: int, metric: str, tolerance: float, slack: float, threads: int | None
) -> tuple[
    NDArray[np.uint32], NDArray[np.int64], NDArray[np.int64], NDArray[np.uint32], Floats
]: ...
def greedy(
    rules: object, k: int, metric: str, closest_first: bool, threads: int | None
) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]: ...
def gather(lists: object, values: Floats, times_distance: bool) -> Floats: ...
def scatter(lists: object, values: Floats, group_count: int) -> Floats: ...
def shorten(
    lists: object, donors: Floats, queries: Floats, slope: float, offset: float, tolerance: float
) -> tuple[NDArray[np.int64], Floats]: ...
def counterfactual_distance(
    surfaces: Floats, weights: list[float], indices: NDArray[np.integer]
) -> Floats: ...
def average_models(
    gram: Floats,
    log_odds: Floats,
    variances: list[float],
    freedom: float,
    start: Floats,
    sweeps: tuple[int, int],
    seed: int,
) -> tuple[Floats, Floats, Floats]: ...
def evaluate_terms(columns: Floats, factors: Floats) -> Floats: ...
def predict_terms(x: Floats, factors: Floats, coefficients: Floats) -> Floats: ...
def match_on_line(
    units: Floats, is_query: Bools, widths: list[float], k: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
def best_offers(
    buyers: tuple[Floats, NDArray[np.integer], NDArray[np.integer]],
    sellers: tuple[Floats, NDArray[np.integer], NDArray[np.integer]],
    metric: str,
    widths: list[float],
    scale: float,
    threads: int | None,
) -> tuple[NDArray[np.int64], NDArray[np.int64], Floats]: ...
def release_freed_memory() -> None: ...
