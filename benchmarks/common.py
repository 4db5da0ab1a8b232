"""Calling cfmatch on a Sample, and printing what came of it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cfmatch
from cfmatch._types import Floats
from cfmatch.datasets import Sample
from cfmatch.geometry import Coordinates, Geometry

OUTPUT = Path(__file__).parent / "output"
K = 5
ORACLE = Coordinates(["mu0", "mu1"])


def roles(sample: Sample) -> dict[str, Any]:
    return {"treatment": "treated", "outcome": "outcome", "covariates": sample.covariates}


def match_everyone(sample: Sample, k: int = K, **options: Any) -> cfmatch.Result:
    """Match both ways. Where overlap rules out the ATE, the ATO gives the same pairs."""
    options |= roles(sample) | {"k": k, "abstain": None, "threads": 1}
    try:
        return cfmatch.match(sample.table(), estimand="ATE", **options)
    except cfmatch.OverlapError:
        return cfmatch.match(sample.table(), estimand="ATO", **options)


def compare(
    sample: Sample, geometries: dict[str, Geometry], k: int = K, **options: Any
) -> pd.DataFrame:
    """Scores against the truth from one shared fit, in the order and under the labels given."""
    truth = {name: getattr(sample, name) for name in ("mu0", "mu1", "y0", "y1")}
    options |= roles(sample) | truth | {"k": k, "threads": 1}
    chosen = list(geometries.values())
    # Only ORACLE reads the true columns: they are not among the covariates.
    table = cfmatch.compare_geometries(sample.table().assign(**truth), geometries=chosen, **options)
    rows = [each.name if each.name in table.index else repr(each) for each in chosen]
    return table.loc[rows].set_axis(list(geometries))


def pehe(sample: Sample, cate: Floats) -> float:
    return float(np.sqrt(np.mean((cate - (sample.mu1 - sample.mu0)) ** 2)))


def mean_table(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).groupby(level=0, sort=False).mean()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, with three decimals for floats."""
    print(f"## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
