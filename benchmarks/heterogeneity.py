"""Count how often the tests for a varying effect reject, with and without a real one.

python benchmarks/heterogeneity.py [--draws 400]
"""

import argparse
import warnings
from multiprocessing import Pool

import numpy as np
from common import print_table, roles
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import cfmatch

ROWS = [
    ("Constant", "Linear, correct", "ATE"),
    ("Constant", "Linear, wrong", "ATT"),
    ("Constant", "Tree of depth 4", "ATT"),
    ("Varying", "Linear, wrong", "ATT"),
]


def run(effect: str, model: str, estimand: str, seed: int) -> list[bool]:
    sample, correct = cfmatch.datasets.coverage(seed, 500, "good"), model == "Linear, correct"
    table = sample.table().assign(chance=sample.propensity)
    if effect == "Constant":
        noise = sample.y - np.where(sample.arm, sample.mu1, sample.mu0)
        table["outcome"] = (table.x0 if correct else sample.mu0) + sample.arm + noise
    with warnings.catch_warnings(action="ignore", category=cfmatch.CfmatchWarning):
        fit = cfmatch.match(
            table,
            **roles(sample),
            estimand=estimand,
            outcome_model=LinearRegression()
            if "Linear" in model
            else DecisionTreeRegressor(max_depth=4),
            propensity_model="chance" if correct else LogisticRegression(),
            repeats=1,
            threads=1,
        )
    return [fit.heterogeneity().p_value < 0.05, fit.by("x4").p_difference.iloc[0] < 0.05]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=400)
    seeds = range(1000, 1000 + parser.parse_args().draws)
    with Pool() as pool:
        rates = [np.mean(pool.starmap(run, [(*row, s) for s in seeds]), axis=0) for row in ROWS]
    header = ["Effect", "Outcome model", "Estimand", "heterogeneity()", "by()"]
    print_table(
        "Rejections", header, [(*row, *rate) for row, rate in zip(ROWS, rates, strict=True)]
    )


if __name__ == "__main__":
    main()
