"""What a page for other people must leave out, because it could single somebody out."""

import numpy as np
import pandas as pd

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.cohort.coding import FEW_LEVELS, LevelCoding

FEWEST_PEOPLE = 5
_MOST_NAMED = 10  # levels of an exact or cluster column; more may each be a person


def few_differ(values: Floats | Bools, people: Ints | None = None) -> bool:
    """Return whether the values are the same for all but a few rows, or all but a few `people`."""
    odd = values != np.median(values * 1.0)
    return bool(0 < (odd.sum() if people is None else len(np.unique(people[odd]))) < FEWEST_PEOPLE)


def inner_levels(levels: tuple[float, ...], count: int) -> Floats:
    """Return the levels of quantiles, moved in until none lies among the outermost few people."""
    least = min(FEWEST_PEOPLE / count, 0.5)
    return np.clip(levels, least, 1 - least)


def shareable(
    balance: pd.DataFrame, cohort: Cohort, arm: Bools | Ints, used: Bools
) -> pd.DataFrame:
    """Return the rows of a balance table that each describe enough people.

    `used` marks the units that the matches hold, in each `arm`.
    """
    roles, arms, hidden = cohort.roles, int(arm.max()) + 1, set[str]()
    # Many clusters may be people, each with several rows.
    many = cohort.cluster is not None and cohort.cluster.max() >= FEW_LEVELS
    people = cohort.cluster if many else None

    def too_few(seen: Bools) -> bool:
        return bool(np.bincount(arm[seen & used], minlength=arms).min() < FEWEST_PEOPLE)

    if too_few(used):
        return balance.iloc[:0]
    for at, coding in enumerate(cohort.encoder.codings):
        column = cohort.covariates.iloc[:, at].take(cohort.rows)
        if not isinstance(coding, LevelCoding):
            for name, values in coding.features(column):
                seen = ~np.isnan(values)
                if too_few(seen) or few_differ(
                    values[seen], None if people is None else people[seen]
                ):
                    hidden.add(name)
            continue
        codes, count = coding.read(column)[0], len(coding.levels)
        if people is not None:
            codes = np.unique(people.astype(np.int64) * count + codes) % count
        few = np.bincount(codes, minlength=count) < FEWEST_PEOPLE
        few |= coding.name in (*roles.exact, roles.cluster) and count > _MOST_NAMED
        hidden |= {name for name, rare in zip(coding.level_names, few, strict=True) if rare}
    hidden |= {f"{name} (missing)" for name, _, gaps in cohort.embedded() if few_differ(gaps)}
    return balance[~balance.index.get_level_values("covariate").isin(hidden)]
