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
