"""The columns that `exact` and `caliper` name."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort.levels import read_levels
from cfmatch.cohort.numbers import numbers_if_any, read_numbers
from cfmatch.cohort.roles import Roles
from cfmatch.cohort.table import Columns
from cfmatch.cohort.text import refuse_spellings
from cfmatch.cohort.wording import counted, listed
from cfmatch.errors import InputError

MODELLED_LEVELS = 50  # an exact column with more is too fine for indicators


@dataclass(frozen=True, eq=False)
class Strata:
    codes: Ints | None  # a missing value is a level, in a caliper column too
    calipers: Floats  # units x caliper columns, 0 where missing
    roles: Roles  # whose covariates now include the rules' columns
    fine: list[Hashable]  # those of them that have too many levels
    slack: tuple[float, ...]  # by how much rounding may have moved a difference in each caliper


def read_strata(columns: Columns, roles: Roles, arm: Bools) -> Strata:
    levels = {name: _levels(columns[name], roles) for name in roles.exact}
    values = [read_numbers(columns[name]) for name in roles.caliper]
    calipers = np.column_stack([np.empty((len(arm), 0)), *(v.values / v.per_unit for v in values)])
    codes = None
    for part in (*levels.values(), *(gaps for gaps in np.isnan(calipers).T if gaps.any())):
        joint = part if codes is None else codes * (int(part.max()) + 1) + part
        codes = pd.factorize(joint, sort=True)[0]
    if codes is not None and not np.isin(codes[arm], codes[~arm]).any():
        raise InputError(
            f"None of the {counted(codes.max() + 1, 'group')} made by "
            f"{listed([*roles.exact, *roles.caliper])} holds both arms, so no unit can be matched. "
            "Use fewer or coarser columns in exact=."
        )
    added = [n for n in dict.fromkeys([*roles.exact, *roles.caliper]) if n not in roles.covariates]
    fine = [n for n in added if n not in roles.caliper and levels[n].max() >= MODELLED_LEVELS]
    categories = [n for n in added if n not in roles.caliper and n not in roles.categorical]
    widened = replace(
        roles,
        covariates=(*roles.covariates, *added),
        categorical=(*roles.categorical, *categories),
    )
    calipers = np.nan_to_num(calipers)
    return Strata(codes, calipers, widened, fine, tuple(map(_slack, calipers.T)))


def _slack(values: Floats) -> float:
    """Fractions that were once 32-bit floats, as Stata's are, lie off their decimals."""
    if (largest := np.abs(values).max()) > 2**24 or (values % 1 == 0).all():
        return 0.0
    return float(2 * np.spacing(np.float32(largest))) * (values == values.astype("f4")).all().item()


def _levels(column: pd.Series, roles: Roles) -> Ints:
    name: Hashable = column.name
    declared = name in roles.categorical or isinstance(column.dtype, pd.CategoricalDtype)
    if not declared and (numbers := numbers_if_any(column)) is not None:
        return pd.factorize(numbers.values, sort=True, use_na_sentinel=False)[0]
    levels = read_levels(column)
    if not declared:
        refuse_spellings(name, levels.names)
    return np.where(levels.missing, len(levels.names), levels.codes).astype(np.intp)
