"""Whether the predicted effects are real, judged out of fold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfmatch._checks import require_whole
from cfmatch.errors import InputError
from cfmatch.inference.heterogeneity import Validation, quantile_codes
from cfmatch.inference.variance import Estimate
from cfmatch.report.text import Facts, Page, Table, number, p_text, percent, span
from cfmatch.results.analysis import Analysis
from cfmatch.results.reporting import Shown
from cfmatch.results.subgroups import groups_of, sizes
from cfmatch.results.tables import cells

_MOST_GROUPS = 100
_STEPS = 10  # of the targeting curve


@dataclass(frozen=True, repr=False, eq=False)
class Heterogeneity(Shown):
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

    def _page(self) -> Page:
        title = f"Differences in the effect among {self._population}, judged by AIPW out of fold"
        caution = "That does not show that the effect is constant."
        if np.isnan(self.slope):
            return Page(title, ["The model predicts one effect for every unit.", caution], {})
        facts = [
            f"calibration slope {number(self.slope, self.std_error)}",
            f"{percent(self._level)} interval {span(*self.conf_int, self.std_error)}",
            f"one-sided {p_text(self.p_value)}",
        ]
        verdict = f"There is no clear evidence that the predictions tell units apart. {caution}"
        if self.p_value < 1 - self._level:
            verdict = "The effect varies: units with larger predicted effects have larger effects."
        verdict += " A slope of 1 means that predicted differences are right on average; 0, noise."
        error = float(self._quantiles["std_error"].max())
        numbers = ["predicted", "estimate", "conf_low", "conf_high"]
        rows = [
            (str(quantile), *(number(row[name], error) for name in numbers), row["status"])
            for quantile, row in self._quantiles.iterrows()
        ]
        table = Table(("quantile", *numbers, "status"), rows)
        return Page(title, [Facts(facts), verdict], {"By predicted effect": [table]})


def heterogeneity(analysis: Analysis, groups: int) -> Heterogeneity:
    require_whole("groups", groups, 2, _MOST_GROUPS)
    settings = analysis.settings
    if not analysis.nuisances.dealings:
        controls, treated = np.bincount(analysis.cohort.arm)
        raise InputError(
            f"There are {treated:,} treated and {controls:,} control units. Judging predicted "
            f"effects out of fold needs at least {settings.learning.smallest_arm} in each arm."
        )
    foreseen = analysis.foreseen and analysis.foreseen.validation
    validation = foreseen or Validation.of(groups_of(analysis))
    return Heterogeneity(
        validation.slope(),
        _quantiles(validation, groups, settings.level),
        _targeting(validation, settings.level),
        analysis.whose.remaining or settings.estimand.population,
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
        # Treating everyone gains nothing, by definition.
        low, high = gain.interval(level) if gain.std_error else (np.nan, np.nan)
        gains = {"gain": gain.value, "gain_low": low, "gain_high": high, "status": status}
        rows.append({"share": np.average(inside, weights=target)} | cells(estimate, level) | gains)
    return pd.DataFrame(rows)
