"""An order of the rows, columns and levels that depends on what they hold and on nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfmatch._types import Bools, Ints
from cfmatch.cohort.sorting import dense_ranks, rough_order

Hashes = NDArray[np.uint64]
Ranks = NDArray[np.uint32]
_BLOCK = 2**15  # rows whose hashes stay in cache


def place_levels(
    ranks: Sequence[Ranks], labelled: Sequence[int], arm: Bools | None
) -> dict[int, Ranks]:
    """Return a place for each level of the `labelled` columns, whatever the levels are called.

    The commonest come first. Equally common levels are told apart by the rest of their rows.
    """
    counts = {j: np.bincount(ranks[j]) for j in labelled}
    keys: dict[int, list[np.ndarray]] = {j: [-counts[j]] for j in labelled}
    if tied := [j for j in labelled if len(np.unique(counts[j])) < len(counts[j])]:
        rest = np.zeros(len(ranks[0]), dtype=np.uint64)
        for j, column in enumerate(ranks):
            rest += mix_bits(counts[j].astype(np.uint64))[column] if j in counts else column
        sizes = [] if arm is None else [np.bincount(arm).astype(np.uint64)[arm * 1]]
        for row in (rest, *(rest + size for size in sizes)):
            marks = mix_bits(row) >> 40  # few bits, so that their sums are exact
            for j in tied:
                keys[j].insert(0, np.bincount(ranks[j], marks))
    return {j: np.argsort(np.lexsort(keys[j])).astype(np.uint32) for j in labelled}


def hash_rows(ranks: Sequence[Ranks]) -> tuple[Hashes, Ints]:
    """Return a hash of each row's ranks, and an order of the columns, however they are listed."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(ranks[0]), _BLOCK)]
    # Columns are put in order by how their ranks go with the rest of the row. Only columns
    # that this cannot tell apart, as in a full factorial design, stay in the order listed.
    signatures = np.zeros(len(ranks), dtype=np.uint64)
    for rows in blocks:
        total = np.zeros(len(ranks[0][rows]), dtype=np.uint64)
        for column in ranks:
            total += column[rows]
        mixed = mix_bits(total)
        signatures += np.array([column[rows] @ mixed for column in ranks])
    salts, order = np.empty_like(signatures), np.argsort(signatures, kind="stable")
    salts[order] = mix_bits(np.arange(len(ranks), dtype=np.uint64))
    hashes = np.zeros(len(ranks[0]), dtype=np.uint64)
    for rows in blocks:
        for column, salt in zip(ranks, salts | np.uint64(1), strict=True):
            hashes[rows] += column[rows] * salt
        hashes[rows] = mix_bits(hashes[rows])
    return hashes, order


def number_clusters(labels: Ints, hashes: Hashes, keys: Sequence[np.ndarray]) -> Ints:
    """Number clusters by their rows. Labels only decide between clusters that are alike."""
    signatures = []
    for key in keys:
        hashes = mix_bits(hashes + dense_ranks(key))
        signatures.append(np.zeros(labels.max() + 1, dtype=np.uint64))
        np.add.at(signatures[-1], labels, hashes)
    return np.argsort(np.lexsort(signatures[::-1]))[labels]


def canonical_order(hashes: Hashes, keys: Sequence[np.ndarray], ids: pd.Series | None) -> Ints:
    """Rows by hash, then by each key in turn, then by id."""
    order, tied = rough_order(hashes.copy())
    rows = np.sort(order[tied])
    ranked = [key[rows] for key in (hashes, *keys)]
    if ids is not None:
        ranked.append(pd.factorize(ids.iloc[rows].to_numpy(), sort=True)[0])
    order[tied] = rows[np.lexsort(ranked[::-1])]
    return order


@dataclass(frozen=True)
class Ties:
    """What orders rows whose covariates are the same, and clusters."""

    arm: Bools
    strata: Ints | None
    renumber: bool  # the covariates do not tell the strata apart, so their names would count
    keys: Sequence[np.ndarray]
    cluster: Ints | None
    ids: pd.Series | None

    def _keys(self, hashes: Hashes) -> list[np.ndarray]:
        if (strata := self.strata) is None:
            return [self.arm, *self.keys]
        strata = number_clusters(strata, hashes, [self.arm]) if self.renumber else strata
        return [self.arm, strata, *self.keys]

    def clusters(self, hashes: Hashes) -> Ints:
        assert self.cluster is not None
        return number_clusters(self.cluster, hashes, self._keys(hashes))

    def order(self, hashes: Hashes) -> Ints:
        last = [] if self.cluster is None else [self.clusters(hashes)]
        return canonical_order(hashes, self._keys(hashes) + last, self.ids)


def mix_bits(values: Hashes) -> Hashes:
    """The output function of SplitMix64."""
    z = values + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    z ^= z >> 31
    return z
