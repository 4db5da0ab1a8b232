"""Taking out of a cohort's coding what only the rows that have left it held."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfmatch.cohort.coding import Coding, LevelCoding, NumberCoding, ShareCoding
from cfmatch.cohort.cohort import Cohort


def without_level_names(notes: Iterable[str]) -> list[str]:
    """Return the notes without the levels that they name, which a few people may hold."""
    named = r"(?s)Found in one arm only: .*\. (?=The other arm has no counterpart)"
    return [re.sub(named, "Some levels are found in one arm only. ", note) for note in notes]


def _held_levels(coding: LevelCoding, column: pd.Series) -> LevelCoding:
    held = np.bincount(coding.read(column)[0], minlength=len(coding.levels)) > 0
    levels = zip(coding.levels, held, np.cumsum(~held), strict=True)
    return replace(
        coding, levels=tuple(v if kept or v is None else f"(left out {n})" for v, kept, n in levels)
    )


def _confined(coding: Coding, column: pd.Series) -> Coding:
    if isinstance(coding, LevelCoding):
        return _held_levels(coding, column)
    if isinstance(coding, ShareCoding):
        return replace(coding, levels=_held_levels(coding.levels, column))
    if isinstance(coding, NumberCoding) and coding.span:
        values = coding.read(column)[0]
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        return replace(coding, low=low, span=high - low) if high > low else coding
    return coding


def forget_others(cohort: Cohort) -> Cohort:
    """Return the cohort with the level names and ranges of its own units. `x` stays as it is."""
    old = cohort.encoder
    columns = (column.take(cohort.rows) for _, column in cohort.covariates.items())
    codings = tuple(map(_confined, old.codings, columns))
    moved, names = {coding.name: coding for coding in codings}, old.names
    kept, mean, sd = [], old.mean.copy(), old.sd.copy()
    for coding, at in old.spans():
        new = moved[coding.name]
        if isinstance(coding, LevelCoding) and isinstance(new, LevelCoding):
            new = replace(new, places=coding.places)
        # The value's own column comes first, unless it was collinear with others.
        elif isinstance(new, NumberCoding) and new.span and names[at.start] == new.names[0]:
            assert isinstance(coding, NumberCoding)
            mean[at.start] = (coding.low - new.low + coding.span * mean[at.start]) / new.span
            sd[at.start] *= coding.span / new.span
        kept.append(new)
    encoder = replace(old, codings=codings, kept=tuple(kept), mean=mean, sd=sd)
    return replace(cohort, encoder=encoder, notes=tuple(without_level_names(cohort.notes)))
