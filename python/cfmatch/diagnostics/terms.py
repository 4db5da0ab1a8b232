"""The rows of a balance table: covariates, their squares and their products."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from cfmatch._types import Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.coding import LevelCoding
from cfmatch.errors import InputError

MAX_PRODUCTS = 5_000
_LARGEST_PRODUCT = 1e150  # its variance must not overflow

Terms = Iterator[tuple[str, Floats]]


def balance_terms(
    cohort: Cohort, units: Ints, squares: bool, interactions: bool
) -> list[Callable[[], Terms]]:
    """Batches of names and raw values for `units`, made on demand so that few are held at once.

    Covariates come first, then each one's square and products, missing where a factor is.
    """
    if interactions:
        _refuse_too_many(cohort)
    rows, codings = cohort.rows[units], cohort.encoder.codings
    columns = [cohort.covariates.iloc[:, i].array for i in range(len(codings))]

    def features(i: int) -> Terms:
        return codings[i].features(
            pd.Series(columns[i].take(rows), name=codings[i].name, copy=False)
        )

    def products(i: int) -> Terms:
        for name, values in features(i):
            if squares and not is_indicator(values[~np.isnan(values)]):
                yield f"{name}²", _product(name, name, values, values)
            for j in range(i + 1, len(codings)) if interactions else ():
                for other, factor in features(j):
                    product = _product(name, other, values, factor)
                    if (np.abs(product) > 0).any():
                        yield f"{name} × {other}", product

    kinds = [features, products] if squares or interactions else [features]
    return [partial(kind, i) for kind in kinds for i in range(len(codings))]


def is_indicator(values: Floats) -> bool:
    return all(((part == 0) | (part == 1)).all() for part in (values[:1000], values))


def _product(name: str, other: str, values: Floats, factor: Floats) -> Floats:
    with np.errstate(over="ignore"):
        product = values * factor
    if (np.abs(product) > _LARGEST_PRODUCT).any():
        raise InputError(
            f"The product of {name!r} and {other!r} is too large to use. Give them in larger units."
        )
    return product


def _refuse_too_many(cohort: Cohort) -> None:
    widths = [
        len(coding.levels) if isinstance(coding, LevelCoding) else 1 + coding.has_missing
        for coding in cohort.encoder.codings
    ]
    products = (sum(widths) ** 2 - sum(width**2 for width in widths)) // 2
    if products > MAX_PRODUCTS:
        raise InputError(
            f"interactions=True would add {products:,} rows for the {sum(widths):,} covariates and "
            f"levels, and the limit is {MAX_PRODUCTS:,}. Ask for squares=True alone, or merge "
            "levels, or use fewer covariates."
        )
