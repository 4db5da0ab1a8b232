"""Greedy matching without replacement."""

from numpy.typing import ArrayLike

from cfmatch import _core
from cfmatch.kernels.arguments import read_count, read_rules, read_threads
from cfmatch.kernels.eligibility import Eligibility, Pairs


def greedy(
    queries: ArrayLike,
    donors: ArrayLike,
    k: int,
    *,
    metric: str = "l1",
    closest_first: bool,
    eligible: Eligibility | None = None,
    threads: int | None = None,
) -> Pairs:
    """Give each query up to `k` eligible donors, and use no donor twice.

    There are `k` rounds, in each of which a query takes its nearest free donor. Queries take
    turns in the order given or, with `closest_first`, the closest pair left goes next. Exact
    ties go to the earlier query, then the earlier donor.
    """
    return Pairs(
        *_core.greedy(
            read_rules(queries, donors, eligible),
            read_count("k", k),
            str(metric),
            bool(closest_first),
            read_threads(threads),
        )
    )
