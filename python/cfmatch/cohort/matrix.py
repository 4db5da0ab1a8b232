"""The covariate matrix: redundant columns out, rows and columns in canonical order."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.coding import CodeCoding, Covariate, LevelCoding
from cfmatch.cohort.encoder import Encoder, blocks_of, embedded, encode, standardize
from cfmatch.cohort.order import Hashes, hash_rows, place_levels
from cfmatch.cohort.redundancy import informative_columns, refuse_wild_values
from cfmatch.cohort.separation import one_arm_levels, refuse_separation
from cfmatch.cohort.sorting import dense_ranks
from cfmatch.cohort.threads import in_threads
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError

Chosen = dict[Hashable, Bools]  # for each covariate that is kept, which of its columns


@dataclass(frozen=True, eq=False)
class Matrix:
    x: Floats
    encoder: Encoder
    order: Ints
    hashes: Hashes  # in input order
    named_hashes: Hashes  # the same, of the levels as they are named and the columns as listed
    one_arm_level: Bools
    notes: list[str]


def _in_canonical_order(
    covariates: Sequence[Covariate],
    arm: Bools | None,
    last: Collection[Hashable],
    threads: int | None,
) -> tuple[list[Covariate], set[Hashable], Hashes, Hashes]:
    """Order the covariates and their levels by what they hold, with those in `last` at the end.

    Return them, the two-valued ones whose larger value is the commoner, and both kinds of hash.
    """
    found, ranks = list(covariates), in_threads(dense_ranks, [c.key for c in covariates], threads)
    named, order = hash_rows(ranks)
    labelled = [
        j
        for j, each in enumerate(covariates)
        if isinstance(each.coding, LevelCoding)
        or (len(each.coding.names) == 1 and each.ranks is None and ranks[j].max() == 1)
    ]
    flipped, moved = set(), False
    for j, places in place_levels(ranks, labelled, arm).items():
        if (places[1:] < places[:-1]).any():
            ranks[j], coding, moved = places[ranks[j]], found[j].coding, True
            if isinstance(coding, LevelCoding) and len(places) > 2:
                found[j] = replace(found[j], coding=replace(coding, places=tuple(places.tolist())))
            else:
                flipped.add(coding.name)
    hashes, order = hash_rows(ranks) if moved else (named, order)
    ordered = sorted((found[j] for j in order), key=lambda each: each.coding.name in last)
    return ordered, flipped, hashes, named


def build_matrix(
    covariates: Sequence[Covariate],
    arm: Bools | None,
    sort: Callable[[Hashes], Ints],
    threads: int | None = 1,
    last: Collection[Hashable] = (),
) -> Matrix:
    """Encode the covariates, with those in `last` at the end. `sort` orders the rows' hashes."""
    varying = [covariate for covariate in covariates if covariate.varies]
    constant = [covariate.coding.name for covariate in covariates if not covariate.varies]
    if not varying:
        raise InputError(
            f"Every covariate is constant ({listed(constant)}), so there is nothing to adjust for. "
            "Add a covariate that varies."
        )
    if arm is not None:
        refuse_separation(varying, arm)
    codings = tuple(covariate.coding for covariate in covariates)

    def among(chosen: Chosen) -> list[Covariate]:
        return [covariate for covariate in varying if covariate.coding.name in chosen]

    def arrange(chosen: Chosen) -> tuple[Floats, Encoder, Ints, Hashes, Hashes]:
        ordered, flipped, hashes, named = _in_canonical_order(among(chosen), arm, last, threads)
        kept, order = tuple(covariate.coding for covariate in ordered), sort(hashes)
        columns = np.concatenate([chosen[coding.name] for coding in kept])
        x = encode(ordered, columns, order, threads)
        each = [-1.0 if coding.name in flipped else 1.0 for coding in kept]
        signs = np.repeat(each, [len(coding.names) for coding in kept])[columns]
        mean, sd = standardize(x, signs, blocks_of(embedded(kept, columns)))
        return x, Encoder(codings, kept, columns, mean, sd), order, hashes, named

    # Collinearity is judged on sorted rows too, so that no rounding depends on the input's order.
    every = {c.coding.name: np.ones(len(c.coding.names), dtype=bool) for c in varying}
    x, encoder, order, hashes, named = arrange(every)
    chosen, as_listed = _informative(x, encoder, last)
    if sum(own.sum() for own in chosen.values()) < x.shape[1]:
        del x
        x, encoder, order, hashes, named = arrange(chosen)
    if as_listed.keys() != chosen.keys():
        named = hash_rows([dense_ranks(covariate.key) for covariate in among(as_listed)])[0]

    collinear = [name for name in every if name not in chosen]
    lonely, lonely_notes = (
        (np.zeros(len(x), bool), []) if arm is None else one_arm_levels(among(chosen), arm)
    )
    notes = [note for covariate in covariates for note in covariate.notes]
    notes += [
        f"Left out {counted(len(names), 'covariate')} {why}: {listed(names)}."
        for names, why in [(constant, "with no variation"), (collinear, "collinear with others")]
        if names
    ]
    return Matrix(x, encoder, order, hashes, named, lonely[order], notes + lonely_notes)


def _informative(x: Floats, encoder: Encoder, last: Collection[Hashable]) -> list[Chosen]:
    """Return both choices of `informative_columns`. Embeddings and codes are kept unexamined."""
    spans = {coding.name: (coding, at) for coding, at in encoder.spans()}
    whole = {
        name: np.ones(at.stop - at.start, dtype=bool)
        for name, (coding, at) in spans.items()
        if isinstance(coding, VectorCoding | CodeCoding)
    }
    plain = [spans[c.name] for c in encoder.codings if c.name in spans and c.name not in whole]
    if not plain:
        return [whole, whole]
    columns = np.concatenate([np.arange(at.start, at.stop) for _, at in plain])
    codings = [coding for coding, _ in plain]
    names = [name for coding in codings for name in coding.names]
    # As coded, every column runs from 0 to 1.
    refuse_wild_values(x[:1000, columns], names, ranges=1 / np.abs(encoder.sd[columns]))
    mean, at = encoder.mean[columns], columns
    if whole:
        x, at = x[:, columns], np.arange(len(columns))
    return [
        whole | {c.name: own for c, own in zip(codings, found, strict=True) if own.any()}
        for found in informative_columns(x, at, mean, codings, last)
    ]
