"""An order of the rows that depends on what they hold and on nothing else."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfmatch._types import Ints
from cfmatch.cohort.sorting import dense_ranks, rough_order

Hashes = NDArray[np.uint64]
_BLOCK = 2**15  # rows whose hashes stay in cache


def hash_rows(ranks: Sequence[NDArray[np.uint32]]) -> Hashes:
    """A hash of each row's ranks, whatever order the columns are listed in."""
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
    salts = np.empty_like(signatures)
    salts[np.argsort(signatures, kind="stable")] = mix_bits(np.arange(len(ranks), dtype=np.uint64))
    hashes = np.zeros(len(ranks[0]), dtype=np.uint64)
    for rows in blocks:
        for column, salt in zip(ranks, salts | np.uint64(1), strict=True):
            hashes[rows] += column[rows] * salt
        hashes[rows] = mix_bits(hashes[rows])
    return hashes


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


def mix_bits(values: Hashes) -> Hashes:
    """The output function of SplitMix64."""
    z = values + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    z ^= z >> 31
    return z
