"""The default small-trial pipeline against simple baselines and the paper's best pipelines.

    python benchmarks/trial_quality.py [--only PART ...] [--draws 4] [--trials 200]

Each design has one history, on which every method is pretrained once. Normalised PEHE is 1 for the
best constant. The paper's pipelines are slow, so their scores are kept in
benchmarks/output/trial_cache: delete that folder after changing them.
"""

import argparse
from collections.abc import Iterable
from functools import cache, partial

import numpy as np
import pandas as pd
from common import print_table
from trials import estimators
from trials.estimators import CONSTANT, PAPER_DIM, Estimator
from trials.published import SIZES, TABLES, TARGETS
from trials.scoring import Process, cached, draw_history, evaluate, one_quiet_thread
from trials.semisynthetic import semisynthetic_trial

from cfmatch.datasets import constant_trial, noisy_trial, nonlinear_trial, surrogate_trial

DESIGN_SEEDS = (42, 1, 2)
TWO_SEEDS = DESIGN_SEEDS[:2]
PEERS = ("infonce", "prediction", "pls")
ON_OUTCOME, ON_INDEX = "auto, outcome", "auto, index"
GOAL = (0.20, 0.11, 0.07, 0.05, 0.04)


@cache
def pretrained(process: Process, design_seed: int) -> dict[str, Estimator]:
    history = draw_history(partial(process, design_seed=design_seed))
    representation = estimators.pretrain(history)
    ours = {f"auto, {target}": estimators.learner(representation, target) for target in TARGETS}
    return ours | estimators.baselines(history)


def run(
    process: Process,
    draws: int,
    seeds: Iterable[int] = DESIGN_SEEDS,
    sizes: Iterable[int] = SIZES,
    trials_from: Process | None = None,
) -> pd.DataFrame:
    """With `trials_from`, a process that has the same history, the index is left out."""
    frames = []
    for seed in seeds:
        methods = pretrained(process, seed).copy()
        if trials_from:
            del methods[ON_INDEX]
        design = partial(trials_from or process, design_seed=seed)
        frames.append(evaluate(methods, design, sizes, draws))
    return pd.concat(frames)


def peer(process: Process, design_seed: int, method: str, draws: int) -> pd.DataFrame:
    def compute() -> pd.DataFrame:
        design = partial(process, design_seed=design_seed)
        # The peers use the observed outcome, their better target, so they need no forest.
        representation = estimators.pretrain(draw_history(design), method=method, dim=PAPER_DIM)
        dml = estimators.learner(representation, "outcome", "dml")
        return evaluate({f"{method} + DML": dml}, design, SIZES, draws)

    return cached(f"{process.__name__}-{design_seed}-{method}-{draws}", compute)


def means(scores: pd.DataFrame, score: str = "pehe") -> pd.DataFrame:
    return scores.pivot_table(score, "method", "n", sort=False)


def with_coverage(scores: pd.DataFrame) -> pd.DataFrame:
    coverage = means(scores, "pointwise").rename(index="Pointwise coverage: {}".format)
    return pd.concat([means(scores), coverage])


def show(title: str, table: pd.DataFrame) -> None:
    print_table(title, ["n =", *table.columns], table.itertuples())


def paper(args: argparse.Namespace) -> None:
    table = with_coverage(run(surrogate_trial, args.draws))
    table.loc["The paper's best, as published"] = TABLES[2].frame["outcome"].min()
    table.loc["Goal for auto"] = GOAL
    show(f"The paper's process, {len(DESIGN_SEEDS)} designs: normalised PEHE", table)


def violations(args: argparse.Namespace) -> None:
    for name, level in (("alpha", 0.5), ("alpha", 1), ("delta", 1)):
        broken = partial(surrogate_trial, **{name: level})
        table = with_coverage(run(surrogate_trial, args.draws, TWO_SEEDS, trials_from=broken))
        show(f"{name} = {level}, 2 designs: normalised PEHE (goal: 0.10 from n = 250)", table)


def against_peers(title: str, process: Process, args: argparse.Namespace) -> None:
    theirs = means(
        pd.concat(peer(process, seed, name, args.draws) for seed in TWO_SEEDS for name in PEERS)
    )
    table = pd.concat([theirs, with_coverage(run(process, args.draws, TWO_SEEDS))])
    table.loc["auto on the outcome / best DML (goal: 0.5)"] = table.loc[ON_OUTCOME] / theirs.min()
    show(f"{title}, 2 designs: normalised PEHE", table)


def semisynthetic(args: argparse.Namespace) -> None:
    table = with_coverage(run(semisynthetic_trial, args.draws, sizes=(100, 250, 500, 750, 1000)))
    show("Semi-synthetic, on ACIC's covariates: normalised PEHE (goal: under 1 by n = 500)", table)


def constant(args: argparse.Namespace) -> None:
    scores = run(noisy_trial, 3 * args.draws, TWO_SEEDS, trials_from=constant_trial)
    own = scores[scores.method == ON_OUTCOME]
    own = own.assign(method="auto's average effect", mse=(own.average - own.true_average) ** 2)
    table = np.sqrt(means(pd.concat([scores, own]), "mse"))
    for name in (CONSTANT, "auto's average effect"):
        table.loc[f"auto / {name} (goal: 1.5)"] = table.loc[ON_OUTCOME] / table.loc[name]
    show("A constant effect: root mean squared error", table)


def coverage(args: argparse.Namespace) -> None:
    rows = []
    narrow = partial(surrogate_trial, d=100)  # reading wide tables would take most of the time
    for title, process in (("The paper's, 100 columns", narrow), ("Nonlinear", nonlinear_trial)):
        methods = pretrained(process, DESIGN_SEEDS[0])
        ours = {name: methods[name] for name in (ON_OUTCOME, ON_INDEX)}
        design = partial(process, design_seed=DESIGN_SEEDS[0])
        scores = evaluate(ours, design, [100], args.trials, n_test=100)
        truth = scores.true_average.mean()  # over all test sets, which are independent of trials
        scores["covered"] = (scores.low <= truth) & (truth <= scores.high)
        scores["width"] = scores.high - scores.low
        table = scores.groupby("method", sort=False)[["covered", "width", "pointwise"]].mean()
        rows += [(title, *row) for row in table.itertuples()]
    print_table(
        f"Coverage of 95% intervals over {args.trials} trials of 100",
        ["Process", "Method", "Population average (goal: 0.93)", "Width", "Pointwise (goal: 0.90)"],
        rows,
    )


PARTS = {
    "paper": paper,
    "violations": violations,
    "nonlinear": partial(against_peers, "Dense and nonlinear", nonlinear_trial),
    "noisy": partial(against_peers, "Noisy", noisy_trial),
    "semisynthetic": semisynthetic,
    "constant": constant,
    "coverage": coverage,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--draws", type=int, default=4, help="trials for each design and size")
    parser.add_argument("--trials", type=int, default=200, help="for each row of coverage")
    args = parser.parse_args()
    if min(args.draws, args.trials) < 1:
        parser.error("--draws and --trials must be 1 or more")
    print(
        f"Means of {args.draws} trials for each design and size (a constant effect: thrice that).\n"
    )
    with one_quiet_thread():
        for name in args.only:
            PARTS[name](args)


if __name__ == "__main__":
    main()
