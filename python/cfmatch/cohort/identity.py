"""Whether a table holds the units that a design was made on."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from cfmatch._types import Floats, Ints
from cfmatch.cohort.coding import LevelCoding
from cfmatch.cohort.cohort import Cohort
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.outcome import with_outcome
from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError


def _by_name(cohort: Cohort) -> tuple[Cohort, Ints]:
    """Return the units in the order that every release shares, and each one's place in it."""
    if cohort.named_rank is None:
        return cohort, np.arange(len(cohort.arm))
    order = np.argsort(cohort.named_rank)
    ordered = replace(cohort, cluster=cohort.named_cluster).take(order)
    return ordered, np.argsort(order)


def fingerprint(cohort: Cohort, estimand: Estimand, signatures: Callable[[Ints], Floats]) -> str:
    """Return a digest of the values as the user gave them, on which any machine agrees.

    `signatures` gives each unit a number for its donors, from the units' places.
    """
    cohort, places = _by_name(cohort)
    matches = signatures(places)[np.argsort(places)]
    digest = hashlib.sha256(estimand.name.encode())
    if cohort.roles.id is not None:
        digest.update("\0".join(_ids(cohort)).encode())
    features = sorted(cohort.features(), key=lambda feature: feature[0])
    parts = [cohort.arm, cohort.weights.astype(np.float32), cohort.strata, cohort.cluster, matches]
    for part in (*parts, *(values for _, values in features)):
        if part is not None:
            digest.update(np.nan_to_num(part + 0.0, nan=np.inf).astype("<f8").tobytes())
    return digest.hexdigest()


def _read_again(cohort: Cohort, data: Any) -> Cohort:
    """Read `data` with no doubts about its columns, which were settled when `cohort` was read."""
    roles = cohort.given_roles
    levels = [c.name for c in cohort.encoder.codings if isinstance(c, LevelCoding)]
    declared = [name for name in roles.covariates if name in levels]
    categorical = list(dict.fromkeys([*roles.categorical, *declared]))
    roles = replace(roles, categorical=categorical, as_is=roles.used)
    return Cohort.from_table(data, roles, cohort.encoder.threads)


def same_units(design: Cohort, data: Any, keep_order: bool) -> Cohort:
    """`design` under the row positions of `data`, which must hold the same units.

    Args:
        design: The cohort that was matched.
        data: The table to check.
        keep_order: Whether only their positions tell some units apart.
    """
    given, (ours, places) = _by_name(_read_again(design, data))[0], _by_name(design)
    if len(given.arm) != len(design.arm):
        _refuse(f"it has {len(given.arm):,} units, and the design has {len(design.arm):,}")
    if differing := _differences(ours, given):
        _refuse(f"the values differ in {listed(differing)}")
    moved = (np.argsort(given.rows) != np.argsort(ours.rows)).any()
    if moved and keep_order:
        raise InputError(
            "These rows are in another order than the design's, and some are identical, so they "
            "cannot be told apart. Restore the order, or make the design with id=."
        )
    return _placed(design, given, places)


def same_analysed_units(analysed: Cohort, data: Any) -> Cohort:
    """As `same_units`, for a result: the outcomes must agree too."""
    roles, given = analysed.roles, _read_again(analysed, data)
    if given.roles.outcome is None:  # a design's cohort, which took its outcome later
        given = with_outcome(given, data, replace(roles, as_is=[roles.outcome]))[0]
    given, (ours, places) = _by_name(given)[0], _by_name(analysed)
    problem, tied = None, roles.id is None and analysed.twin_group[-1] + 1 < len(analysed.arm)
    if len(given.arm) != len(analysed.arm):
        problem = f"it has {len(given.arm):,} units, and the result has {len(analysed.arm):,}"
    elif differing := _differences(ours, given):
        problem = f"the values differ in {listed(differing)}"
    elif not np.allclose(ours.y, given.y, rtol=1e-7, atol=0):
        problem = f"the values differ in {listed([roles.outcome])}"
    elif tied and (np.argsort(given.rows) != np.argsort(ours.rows)).any():
        problem = "their order has changed, and without id= it alone tells some of them apart"
    if problem:
        raise InputError(
            f"This table does not hold the result's rows: {problem}. "
            "Pass the table that was analysed; it may have gained columns."
        )
    return _placed(analysed, given, places)


def _placed(cohort: Cohort, given: Cohort, places: Ints) -> Cohort:
    names = ("n_input", "index", "ids", "covariates")
    return replace(
        cohort, rows=given.rows[places], **{name: getattr(given, name) for name in names}
    )


def _ids(cohort: Cohort) -> list[str]:
    ids = cohort.ids.take(cohort.rows)
    # Blank rows turn whole numbers into floats.
    whole = ids.dtype.kind == "f" and (ids == np.round(ids)).all()
    return [str(value) for value in (ids.astype(np.int64) if whole else ids)]


def _differences(design: Cohort, given: Cohort) -> list[object]:
    """Names of the columns that differ. One changed value moves every row, so sort first."""

    def parts(cohort: Cohort) -> dict[object, np.ndarray]:
        roles = cohort.roles
        named = {
            roles.treatment: cohort.arm,
            roles.sampling_weights: cohort.weights,
            roles.cluster: cohort.cluster,
            design.given_roles.propensity: cohort.propensity,
            "the exact columns": cohort.strata,
            roles.id: None if roles.id is None else pd.util.hash_array(np.array(_ids(cohort), "O")),
        }
        found = {n: v for n, v in named.items() if n is not None and v is not None}
        # A level that only rows without an outcome held may go by either of two names.
        found |= {name: values for name, values in cohort.features() if values.any()}
        return found | dict(zip(roles.coordinates, cohort.coordinates.T, strict=False))

    def same(first: np.ndarray, second: np.ndarray) -> bool:
        if first.dtype.kind != "f":
            return bool((first == second).all())
        # A trip through a text file may change the last digit, of a 32-bit float too.
        # An earlier release kept the 5e-79 that stands for a SAS zero.
        return np.allclose(first, second, rtol=1e-7, atol=1e-78, equal_nan=True)

    ours, theirs = parts(design), parts(given)
    if absent := [name for name in {**ours, **theirs} if (name in ours) != (name in theirs)]:
        return absent
    differing = [name for name in ours if not same(ours[name], theirs[name])]
    return [n for n in differing if not same(np.sort(ours[n]), np.sort(theirs[n]))] or differing


def _refuse(how: str) -> NoReturn:
    raise InputError(
        f"This table does not hold the design's rows: {how}. Pass the table that the design was "
        "made on, with the outcomes added. Keep rows that lack an outcome, and use missing='drop'."
    )
