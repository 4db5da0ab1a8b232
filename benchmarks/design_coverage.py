"""Count how often the intervals of classical designs cover, over the coverage study's settings.

python benchmarks/design_coverage.py [--draws 200]
"""

import argparse
import warnings
from multiprocessing import Pool

import numpy as np
import pandas as pd
from common import print_table, roles
from trust.settings import draw

import cfmatch
from cfmatch.api import prepare
from cfmatch.inference.variance import effect
from cfmatch.learn import serial_blas
from cfmatch.results.analysis import Analysis, learn

CELLS = [(name, 500) for name in ("good", "weak", "binary", "clustered")]
PAIRS = {"replace": False, "propensity_caliper": 0.2}
DESIGNS = {
    "propensity, with replacement": {"geometry": "propensity"},
    "propensity 1:1, caliper": {"geometry": "propensity", **PAIRS},
    "the same, uncorrected": {"geometry": "propensity", **PAIRS, "estimator": "matching"},
    "propensity 2:1, caliper": {"geometry": "propensity", **PAIRS, "k": 2},
    "Mahalanobis 3:1, with replacement": {"geometry": "mahalanobis", "k": 3},
    "Mahalanobis, optimal": {"geometry": "mahalanobis", "method": "optimal"},
    "Mahalanobis, strata of 5": {"geometry": "mahalanobis", "exact": ["household"]},
    "default, 1:1, caliper": PAIRS,
    "default, strata of 5": {"exact": ["household"]},
}


def run(setting: str, n: int, seed: int) -> list[dict[str, object]]:
    one, rows, models = draw(setting, seed, n), [], {}
    table = one.sample.table().assign(**one.columns, household=np.arange(n) // 5)
    shared = roles(one.sample) | one.options | {"threads": 1, "repeats": 1, "folds": 3}
    with serial_blas(), warnings.catch_warnings(action="ignore", category=cfmatch.CfmatchWarning):
        for name, options in DESIGNS.items():
            # What `match` does, but the designs of one draw share their models.
            cohort, settings = prepare(table, **shared | options)
            if cohort.roles not in models:
                models[cohort.roles] = learn(cohort, settings)
            fitted = models[cohort.roles]
            analysis = Analysis(cohort, settings, fitted, settings.geometry.embed(cohort, fitted))
            low, high = effect(cohort, analysis.headline).interval(0.95)
            truth = (one.sample.mu1 - one.sample.mu0)[cohort.rows]
            row = {"design": name, "cell": f"{setting}, {n}", "low": low, "high": high}
            rows.append(row | {"truth": np.average(truth, weights=analysis.target)})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    jobs = [(*cell, seed) for cell in CELLS for seed in range(parser.parse_args().draws)]
    with Pool() as pool:
        draws = pd.DataFrame([row for rows in pool.starmap(run, jobs, 5) for row in rows])
    # The population is the units that the design keeps, over all draws.
    truth = draws.groupby(["design", "cell"]).truth.transform("mean")
    draws["Coverage"] = (draws.low <= truth) & (truth <= draws.high)
    draws["Width"] = draws.high - draws.low
    for figure in ("Coverage", "Width"):
        table = draws.pivot_table(figure, "design", "cell", sort=False).reset_index()
        print_table(figure, list(table.columns), table.itertuples(index=False))


if __name__ == "__main__":
    main()
