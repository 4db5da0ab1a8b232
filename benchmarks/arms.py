"""Count how often the statements of `match_arms` hold, over repeated draws of three arms.

python benchmarks/arms.py [--draws 200] [--only good weak] [--folds 5] [--repeats 2]
"""

import argparse
import time
from functools import cache
from multiprocessing import Pool
from typing import Any

import numpy as np
import pandas as pd
from common import print_table
from scipy.special import expit

import cfmatch
from cfmatch._types import Floats
from cfmatch.datasets import coverage

N = 600
SETTINGS = ("good", "weak", "binary")
COVARIATES = list("abcdefgh")


def draw(setting: str, seed: int, n: int) -> tuple[pd.DataFrame, Floats, Floats]:
    """The coverage study's `good` with a third arm: the table, the means and the outcomes."""
    rng, two = np.random.default_rng([seed, 3]), coverage(seed, n, "good")
    a, b, c, *_, g, h = two.x.T
    mu = np.column_stack([two.mu0, two.mu1, two.mu0 - 0.5 + 0.6 * b - 0.5 * c * (a > 0)])
    slope = 0.8 if setting == "weak" else 0.4
    logits = slope * np.column_stack([0 * a, a + b + g + h, c - a + g]) - [0, 0.4, 0.7]
    arm = (logits + rng.gumbel(size=(n, 3))).argmax(axis=1)
    outcomes = mu + rng.standard_normal((n, 3))
    if setting == "binary":
        mu = expit(0.7 * mu - 1.5)
        outcomes = 1.0 * (rng.random((n, 3)) < mu)
    table = pd.DataFrame(two.x, columns=COVARIATES)
    return table.assign(arm=arm, outcome=outcomes[np.arange(n), arm]), mu, outcomes


@cache
def truth(setting: str) -> Floats:
    return draw(setting, 10**6, 1_000_000)[1].mean(axis=0)


def run(setting: str, seed: int, means: Floats, options: dict[str, Any]) -> dict[str, Any]:
    (table, mu, outcomes), start = draw(setting, seed, N), time.process_time()
    roles = {"treatment": "arm", "control": 0, "outcome": "outcome", "covariates": COVARIATES}
    try:
        fit = cfmatch.match_arms(table, **roles, **options, threads=1)
    except cfmatch.OverlapError:
        return {"refused": 1.0}
    contrasts, units, pairs = fit.contrasts, fit.units, fit.pairs
    effects = np.array([means[arm] - means[against] for arm, against in contrasts.index])
    alone = (contrasts.conf_low <= effects) & (effects <= contrasts.conf_high)
    answered = (units.status == "matched").to_numpy()
    cells = N * pairs.arm + pairs.id
    donors = np.bincount(cells, pairs.weight * mu[pairs.match_id, pairs.arm], 3 * N)
    realized = outcomes.T.ravel() - units.outcome
    inside = (units.effect_low <= realized) & (realized <= units.effect_high)
    return {
        "each covers": alone.mean(),
        "all three cover": alone.all(),
        "joint covers": (
            (contrasts.joint_low <= effects) & (effects <= contrasts.joint_high)
        ).all(),
        "width": (contrasts.conf_high - contrasts.conf_low).mean(),
        "joint width": (contrasts.joint_high - contrasts.joint_low).mean(),
        "mean covers": ((fit.means.conf_low <= means) & (means <= fit.means.conf_high)).mean(),
        "answered": answered.sum() / (2 * N),
        "bound holds": (np.abs(donors - mu.T.ravel()) <= units.bias_bound)[answered].mean(),
        "conformal covers": inside[answered].mean(),
        "refused": 0.0,
        "CPU seconds": time.process_time() - start,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=SETTINGS)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--repeats", type=int)
    args = parser.parse_args()
    options = {"folds": args.folds, "repeats": args.repeats}
    for setting in args.only:
        jobs = [(setting, seed, truth(setting), options) for seed in range(args.draws)]
        with Pool() as pool:
            means = pd.DataFrame(pool.starmap(run, jobs, 5)).astype(float).mean()
        print_table(f"Three arms: {setting}", list(means.index), [means.tolist()])


if __name__ == "__main__":
    main()
