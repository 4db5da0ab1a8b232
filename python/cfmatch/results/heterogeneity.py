"""Whether the predicted effects are real, judged out of fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch._checks import require_whole
from cfmatch.errors import InputError
from cfmatch.inference.heterogeneity import Validation, quantile_codes
from cfmatch.inference.variance import Estimate
from cfmatch.report.matching import POPULATIONS
from cfmatch.report.text import number, p_text, sentence
from cfmatch.results.analysis import Analysis
from cfmatch.results.subgroups import cells, groups_of, sizes

_MOST_GROUPS = 100
_STEPS = 10  # of the targeting curve


@dataclass(frozen=True, repr=False, eq=False)
class Heterogeneity:
    """AIPW scores set against predicted effects that never saw them."""

    _slope: Estimate
    _quantiles: pd.DataFrame
    _targeting: pd.DataFrame
    _population: str
    _level: float

    @property
    def slope(self) -> float:
        """1 if predicted differences are right on average, 0 if noise, NaN if there are none."""
        return self._slope.value

    @property
    def std_error(self) -> float:
        return self._slope.std_error

    @property
    def conf_int(self) -> tuple[float, float]:
        return self._slope.interval(self._level)

    @property
    def p_value(self) -> float:
        """One-sided: only a positive slope shows that the predictions tell units apart."""
        if np.isnan(self.slope):
            return 1.0
        half = self._slope.p_value / 2
        return half if self.slope > 0 else 1 - half

    @property
    def quantiles(self) -> pd.DataFrame:
        """Predicted and AIPW effects by quantile of the prediction, lowest first."""
        return self._quantiles.copy()

    @property
    def targeting(self) -> pd.DataFrame:
        """The effect in each top share, and its gain over treating as many at random."""
        return self._targeting.copy()

    def __repr__(self) -> str:
        title = f"Differences in the effect among {self._population}, judged out of fold"
        caution = "That does not show that the effect is constant."
        if np.isnan(self.slope):
            return f"{title}\n  The model predicts one effect for every unit.\n  {caution}"
        slope, low, high = (number(v, self.std_error) for v in (self.slope, *self.conf_int))
        verdict = f"There is no clear evidence that the predictions tell units apart. {caution}"
        if self.p_value < 1 - self._level:
            verdict = "The effect varies: units with larger predicted effects have larger effects."
        verdict += " A slope of 1 means that predicted differences are right on average; 0, noise."
        error = float(self._quantiles["std_error"].max())
        table = self._quantiles[["predicted", "estimate", "conf_low", "conf_high", "status"]]
        shown = table.reset_index().to_string(index=False, float_format=lambda v: number(v, error))
        return (
            f"{title}\n  calibration slope {slope}   {100 * self._level:g}% interval {low} to "
            f"{high}   one-sided {p_text(self.p_value)}\n"
            f"{sentence(verdict)}\n\n{shown}"
        )


def heterogeneity(analysis: Analysis, groups: int) -> Heterogeneity:
    require_whole("groups", groups, 2, _MOST_GROUPS)
    settings = analysis.settings
    if not analysis.nuisances.dealings:
        controls, treated = np.bincount(analysis.cohort.arm)
        raise InputError(
            f"There are {treated:,} treated and {controls:,} control units. Judging predicted "
            f"effects out of fold needs at least {settings.learning.smallest_arm} in each arm."
        )
    validation = Validation.of(groups_of(analysis))
    return Heterogeneity(
        validation.slope(),
        _quantiles(validation, groups, settings.level),
        _targeting(validation, settings.level),
        POPULATIONS[settings.estimand] + ", of those matched" * bool(analysis.dropped.any()),
        settings.level,
    )


def _quantiles(validation: Validation, count: int, level: float) -> pd.DataFrame:
    groups, codes, rows = validation.groups, quantile_codes(validation.ranks, count), []
    for code in range(count):
        inside = codes == code
        status, estimate, _ = validation.within(inside)
        target = groups.target * inside
        predicted = np.average(validation.predicted, weights=target) if target.any() else np.nan
        row = sizes(groups.cohort, inside) | {"predicted": predicted}
        rows.append(row | cells(estimate, level) | {"status": status})
    return pd.DataFrame(rows, index=pd.RangeIndex(1, count + 1, name="quantile"))


def _targeting(validation: Validation, level: float) -> pd.DataFrame:
    codes, target, rows = quantile_codes(validation.ranks, _STEPS), validation.groups.target, []
    # Tied units enter together, so ties leave fewer steps.
    for lowest in np.unique(codes[target > 0])[::-1]:
        inside = (codes >= lowest) | (lowest == codes[target > 0].min())
        status, estimate, gain = validation.within(inside)
        low, high = gain.interval(level)
        gains = {"gain": gain.value, "gain_low": low, "gain_high": high, "status": status}
        rows.append({"share": np.average(inside, weights=target)} | cells(estimate, level) | gains)
    return pd.DataFrame(rows)
