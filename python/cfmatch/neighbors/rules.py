"""The rules that every match must meet."""

from dataclasses import dataclass

import numpy as np

from cfmatch._types import Bools, Floats, Ints
from cfmatch.cohort import Cohort
from cfmatch.kernels import Eligibility

_ROUNDING = 4 * np.finfo(float).eps  # 0.4 − 0.1 lies within a caliper of 0.3
_MOST_SLACK = 1e-3  # of a width, for the rounding of 32-bit floats


@dataclass(frozen=True)
class Rules:
    k: int | str = "auto"
    max_k: int = 30
    epsilon: float | None = None
    threads: int | None = None
    replace: bool = True
    method: str = "nearest"
    caliper: tuple[float, ...] = ()  # a width for each of the cohort's caliper columns
    propensity_caliper: float | None = None
    propensity_scale: str = "probability"
    own_score: bool = False  # the geometry or the caliper reads the user's propensity_model


@dataclass(frozen=True)
class Limits:
    """A cohort's strata and calipers."""

    strata: Ints
    values: Floats
    widths: Floats

    @classmethod
    def of(cls, cohort: Cohort, rules: Rules, score: Floats | None) -> "Limits | None":
        """None when any unit may stand in for any other."""
        values, widths = cohort.calipers, np.array(rules.caliper, dtype=float)
        single = np.minimum(cohort.caliper_slack or 0.0, _MOST_SLACK * widths)
        slack = np.maximum(_ROUNDING * np.abs(values).max(axis=0), single)
        widths += slack * (widths > 0)
        if score is not None and rules.propensity_caliper is not None:
            values = np.column_stack([values, score])
            widths = np.r_[widths, rules.propensity_caliper * score.std(ddof=1)]
        if cohort.strata is None and not len(widths):
            return None
        strata = np.zeros(len(values), dtype=np.intp) if cohort.strata is None else cohort.strata
        return cls(strata, values, widths)

    def between(self, queries: Bools | Ints, donors: Bools | Ints) -> Eligibility:
        strata, values = self.strata, self.values
        return Eligibility(
            strata[queries], strata[donors], values[queries], values[donors], self.widths
        )
