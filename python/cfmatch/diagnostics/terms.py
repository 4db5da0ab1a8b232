"""The rows of a balance table: covariates, their squares and their products."""

from collections.abc import Iterator

import numpy as np

from cfmatch._types import Floats
from cfmatch.cohort import Cohort
from cfmatch.cohort.coding import LevelCoding
from cfmatch.errors import InputError

MAX_PRODUCTS = 5_000


def balance_terms(
    cohort: Cohort, squares: bool, interactions: bool
) -> Iterator[tuple[str, Floats]]:
    """Names and raw values, in the cohort's order. A product is missing where a factor is."""
    if not (squares or interactions):
        yield from cohort.features()
        return
    if interactions:
        _refuse_too_many(cohort)
    features = list(cohort.features())
    yield from features
    owners = np.repeat(np.arange(len(cohort.encoder.codings)), _widths(cohort))
    for i, (name, values) in enumerate(features):
        if squares and not is_indicator(values):
            yield f"{name}²", values * values
        for j in np.flatnonzero(owners > owners[i]) if interactions else ():
            product = values * features[j][1]
            if (np.abs(product) > 0).any():
                yield f"{name} × {features[j][0]}", product


def is_indicator(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _widths(cohort: Cohort) -> list[int]:
    return [
        len(coding.levels) if isinstance(coding, LevelCoding) else 1 + coding.has_missing
        for coding in cohort.encoder.codings
    ]


def _refuse_too_many(cohort: Cohort) -> None:
    widths = _widths(cohort)
    products = (sum(widths) ** 2 - sum(width**2 for width in widths)) // 2
    if products > MAX_PRODUCTS:
        raise InputError(
            f"interactions=True would add {products:,} rows for the {sum(widths):,} covariates and "
            f"levels, and the limit is {MAX_PRODUCTS:,}. Ask for squares=True alone, or merge "
            "levels, or use fewer covariates."
        )
