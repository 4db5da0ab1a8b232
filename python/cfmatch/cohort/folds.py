"""Folds for cross-fitting."""

import numpy as np

from cfmatch._types import Bools, Ints
from cfmatch.cohort.coding import LevelCoding
from cfmatch.cohort.cohort import Cohort
from cfmatch.cohort.factors import is_nested
from cfmatch.cohort.wording import counted
from cfmatch.errors import InputError

_PLACED_WITH_CARE = 2_000  # clusters; those smaller than all of these even out by themselves


def deal_folds(cohort: Cohort, folds: int, seed: int) -> Ints:
    """Return each unit's fold. Arms are spread evenly, and clusters stay whole unless modelled."""
    rng = np.random.default_rng(seed)
    if cohort.cluster is None or _models_clusters(cohort, cohort.cluster):
        fold = deal_in_turn(cohort.arm, folds, rng)
    else:
        folds = min(folds, int(cohort.cluster.max()) + 1)
        fold = _deal_clusters(cohort.cluster, cohort.arm, folds, rng)[cohort.cluster]
    _check_training_rows(cohort, fold, folds)
    return fold


def _models_clusters(cohort: Cohort, cluster: Ints) -> bool:
    """Return whether a category names the cluster. Whole clusters would hide it from every fit."""
    columns = zip(cohort.encoder.codings, cohort.covariates.items(), strict=True)
    return any(
        is_nested(coding.read(column.take(cohort.rows))[0], cluster)
        for coding, (_, column) in columns
        if isinstance(coding, LevelCoding)
    )


def deal_in_turn(arm: Bools, folds: int, rng: np.random.Generator) -> Ints:
    deck = np.concatenate([rng.permutation(np.flatnonzero(side)) for side in (arm, ~arm)])
    fold = np.empty(len(arm), dtype=np.intp)
    fold[deck] = np.arange(len(arm)) % folds
    return fold


def _deal_clusters(cluster: Ints, arm: Bools, folds: int, rng: np.random.Generator) -> Ints:
    counts = np.bincount(2 * cluster + arm, minlength=2 * (cluster.max() + 1)).reshape(-1, 2)
    shares = counts / counts.sum(axis=0)
    # Largest first, give or take: a strict order would deal the same folds for every seed.
    deck = np.argsort(-shares.max(axis=1) * rng.uniform(1, 1.5, len(shares)), kind="stable")
    large, small = deck[:_PLACED_WITH_CARE], deck[_PLACED_WITH_CARE:]
    fold = np.empty(len(deck), dtype=np.intp)
    small = small[np.lexsort(counts[small].T)]
    fold[small] = np.arange(len(small)) % folds
    load = np.zeros((folds, 2))
    np.add.at(load, fold[small], shares[small])
    holds = np.zeros((folds, 2), dtype=bool)
    for i in large:
        # Bring an arm to a fold that lacks it; after that, add least to the squared loads.
        brought = (~holds & (counts[i] > 0)).sum(axis=1)
        fold[i] = np.lexsort((load.sum(axis=1), (load * shares[i]).sum(axis=1), -brought))[0]
        load[fold[i]] += shares[i]
        holds[fold[i]] |= counts[i] > 0
    return fold


def _check_training_rows(cohort: Cohort, fold: Ints, folds: int) -> None:
    for name, side in (("treated", cohort.arm), ("control", ~cohort.arm)):
        left = np.sort(np.bincount(fold[side], minlength=folds))[:-2].sum()
        if left < 2:
            raise InputError(
                f"The {name} arm has {counted(side.sum())}. Holding out two of {folds} folds "
                f"leaves {left} to fit a model on, and it needs 2. Use more rows or finer clusters."
            )
