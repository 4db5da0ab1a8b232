"""Running estimators on fresh trials: a row of scores for each estimator and trial."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from warnings import catch_warnings

import numpy as np
import pandas as pd
from common import OUTPUT
from threadpoolctl import threadpool_limits

from cfmatch._types import Floats
from cfmatch.datasets import SurrogateTrial, normalised_pehe, policy_value
from trials.estimators import Answer, Estimator

CACHE = OUTPUT / "trial_cache"
Process = Callable[..., SurrogateTrial]


def draw_history(process: Process) -> SurrogateTrial:
    return process(0, 2, n_test=1)


def _scores(answer: Answer, truth: Floats) -> dict[str, float]:
    scores = {
        "mse": np.mean((answer.cate - truth) ** 2),
        "true_average": truth.mean(),
        "average": answer.average,
        "low": answer.conf_int[0],
        "high": answer.conf_int[1],
    }
    if answer.band is not None:
        scores["pointwise"] = np.mean((answer.band[0] <= truth) & (truth <= answer.band[1]))
    if np.ptp(truth) > 0:
        scores["pehe"] = normalised_pehe(answer.cate, truth)
        scores["policy"] = policy_value(answer.cate, truth)
    return scores


def evaluate(
    estimators: dict[str, Estimator],
    process: Process,
    sizes: Iterable[int],
    draws: int,
    n_test: int = 500,
) -> pd.DataFrame:
    """Every call with one process sees the same trials, and no two sizes share units."""
    rows = []
    for n, draw in product(sizes, range(draws)):
        sample = process(10_000 * n + draw, n, n_history=1, n_test=n_test)
        rows += [
            {"method": name, "n": n, "draw": draw} | _scores(estimate(sample), sample.test_cate)
            for name, estimate in estimators.items()
        ]
    return pd.DataFrame(rows)


def cached(name: str, compute: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    path = CACHE / f"{name}.csv"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        compute().to_csv(path, index=False)
    return pd.read_csv(path)


@contextmanager
def one_quiet_thread() -> Iterator[None]:
    """Designs that break an assumption on purpose would warn on every trial."""
    with threadpool_limits(1), catch_warnings(action="ignore", category=UserWarning):
        yield
