"""The covariate matrix: redundant columns out, rows in canonical order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.coding import CodeCoding, Coding, Covariate
from cfmatch.cohort.encoder import Encoder, blocks_of, embedded, encode, standardize
from cfmatch.cohort.order import Hashes, hash_rows
from cfmatch.cohort.redundancy import informative_columns, refuse_wild_values
from cfmatch.cohort.separation import one_arm_levels, refuse_separation
from cfmatch.cohort.sorting import dense_ranks
from cfmatch.cohort.threads import in_threads
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError


@dataclass(frozen=True, eq=False)
class Matrix:
    x: Floats
    encoder: Encoder
    order: Ints
    hashes: Hashes  # in input order
    one_arm_level: Bools
    notes: list[str]


def build_matrix(
    covariates: Sequence[Covariate],
    arm: Bools | None,
    sort: Callable[[Hashes], Ints],
    threads: int | None = 1,
) -> Matrix:
    """Encode the covariates. `sort` turns the rows' hashes into their order."""
    kept = [covariate for covariate in covariates if covariate.varies]
    constant = [covariate.coding.name for covariate in covariates if not covariate.varies]
    if not kept:
        raise InputError(
            f"Every covariate is constant ({listed(constant)}), so there is nothing to adjust for. "
            "Add a covariate that varies."
        )
    if arm is not None:
        refuse_separation(kept, arm)

    def arrange(columns: Bools) -> tuple[Hashes, Ints, Floats, Floats, Floats]:
        hashes = hash_rows(in_threads(dense_ranks, [c.key for c in kept], threads))
        order = sort(hashes)
        x = encode(kept, columns, order, threads)
        wholes = blocks_of(embedded([c.coding for c in kept], columns))
        return hashes, order, x, *standardize(x, wholes)

    # Collinearity is judged on sorted rows too, so that no rounding depends on the input's order.
    columns = np.ones(sum(len(covariate.coding.names) for covariate in kept), dtype=bool)
    hashes, order, x, mean, sd = arrange(columns)
    informative = _informative(x, mean, sd, [covariate.coding for covariate in kept])
    needed = [own.any() for own in informative]
    collinear = [c.coding.name for c, need in zip(kept, needed, strict=True) if not need]
    if not all(own.all() for own in informative):
        del x
        kept = list(compress(kept, needed))
        columns = np.concatenate(list(compress(informative, needed)))
        hashes, order, x, mean, sd = arrange(columns)

    codings = tuple(covariate.coding for covariate in covariates)
    encoder = Encoder(codings, tuple(covariate.coding for covariate in kept), columns, mean, sd)
    lonely, lonely_notes = (
        (np.zeros(len(x), bool), []) if arm is None else one_arm_levels(kept, arm)
    )
    notes = [note for covariate in covariates for note in covariate.notes]
    notes += [
        f"Left out {counted(len(names), 'covariate')} {why}: {listed(names)}."
        for names, why in [(constant, "with no variation"), (collinear, "collinear with others")]
        if names
    ]
    return Matrix(x, encoder, order, hashes, lonely[order], notes + lonely_notes)


def _informative(x: Floats, mean: Floats, sd: Floats, codings: Sequence[Coding]) -> list[Bools]:
    """For each covariate, which columns to keep. Embeddings and codes are kept unexamined."""
    whole = [isinstance(coding, VectorCoding | CodeCoding) for coding in codings]
    plain = [coding for coding in codings if not isinstance(coding, VectorCoding | CodeCoding)]
    if any(whole):
        at = ~np.repeat(whole, [len(coding.names) for coding in codings])
        x, mean, sd = x[:, at], mean[at], sd[at]
    names = [name for coding in plain for name in coding.names]
    refuse_wild_values(x, names, ranges=1 / sd)  # as coded, every column runs from 0 to 1
    found = iter(informative_columns(x, mean, plain) if plain else ())
    return [
        np.ones(len(coding.names), dtype=bool) if skipped else next(found)
        for coding, skipped in zip(codings, whole, strict=True)
    ]
