"""How strong a hidden confounder must be to explain a result away."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from cfmatch._checks import require_between
from cfmatch.cohort import Cohort
from cfmatch.cohort.wording import listed
from cfmatch.errors import InputError
from cfmatch.inference.sensitivity import (
    Exposure,
    Pair,
    covariate_shares,
    e_values,
    equal_share,
    has_risk_ratio,
    strength,
)
from cfmatch.inference.variance import effect
from cfmatch.report.summary import ESTIMATORS
from cfmatch.report.text import Block, Page, Table, number
from cfmatch.results.analysis import Analysis
from cfmatch.results.reporting import Shown
from cfmatch.results.sensitivity.gamma import Gamma, rosenbaum

_SHOWN = 5
_COLUMNS = ["outcome_share", "treatment_share", "low", "high", "conf_low", "conf_high"]


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Shown):
    """Bounds on the effect under hidden confounding, and the strength that would erase it."""

    estimand: str
    estimator: str
    estimate: float
    std_error: float
    level: float
    outcome_share: float
    treatment_share: float
    rho: float
    bounds: Pair
    conf_bounds: Pair
    robustness_value: float
    robustness_value_interval: float
    e_value: float
    e_value_interval: float
    notes: tuple[str, ...]
    _benchmarks: pd.DataFrame
    _gamma: Gamma

    @property
    def gamma(self) -> float:
        """Rosenbaum's Γ: the largest odds ratio of treatment in a set at which the test rejects."""
        return self._gamma.value

    @property
    def gamma_bounds(self) -> pd.DataFrame:
        """The largest two-sided p-value at a few values of Γ; empty where `gamma` is NaN."""
        return self._gamma.table()

    @property
    def benchmarks(self) -> pd.DataFrame:
        """Observed covariates' shares, and the bounds under a confounder as strong as each."""
        return self._benchmarks.copy()

    def _page(self) -> Page:
        title = (
            f"Sensitivity of the {self.estimand}, {number(self.estimate, self.std_error)} "
            f"by {ESTIMATORS[self.estimator]}, to a hidden confounder (rho = {self.rho:g})"
        )
        observed = [self._table()] * bool(len(self._benchmarks))
        sections: dict[str, Iterable[Block]] = {
            "A confounder as strong as an observed covariate": observed,
            "Rosenbaum's Gamma": () if math.isnan(self.gamma) else self._gamma.blocks(self.level),
            "Notes": self.notes,
        }
        return Page(title, self._findings(), sections)

    def _span(self, low: float, high: float) -> str:
        if math.isinf(low):
            return "unbounded"
        return f"{number(low, self.std_error)} to {number(high, self.std_error)}"

    def _findings(self) -> Iterator[str]:
        interval, needed = f"{100 * self.level:g}% interval", self.robustness_value_interval
        yield (
            f"Robustness value: to move the estimate to zero, it must explain "
            f"{self.robustness_value:.1%} of both the outcome's residual variance and the "
            "mean square of the treatment weights. "
        ) + (
            f"At {needed:.1%} the {interval} reaches zero."
            if needed
            else f"The {interval} includes zero with no confounder at all."
        )
        yield (
            f"If it explains {self.outcome_share:.1%} and {self.treatment_share:.1%} of them, the "
            f"effect is {self._span(*self.bounds)} ({interval} {self._span(*self.conf_bounds)})."
        )
        yield (
            f"E-value: it needs a risk ratio of {self.e_value:.2f} with both treatment and outcome "
            f"to explain away the estimate, and {self.e_value_interval:.2f} for the interval."
        )

    def _table(self) -> Table:
        rows = [
            (
                str(name),
                f"{row.outcome_share:.1%}",
                f"{row.treatment_share:.1%}",
                self._span(row.low, row.high),
                self._span(row.conf_low, row.conf_high),
            )
            for name, row in self._benchmarks.iterrows()
        ]
        return Table(("", "outcome", "treatment", "effect", "interval"), rows)


def _names(cohort: Cohort, benchmarks: object) -> list[Hashable] | None:
    if benchmarks is None:
        return None
    if isinstance(benchmarks, str):
        benchmarks = [benchmarks]
    if not isinstance(benchmarks, Iterable):
        raise InputError(f"benchmarks is {benchmarks!r}. Use a list of covariates, or None.")
    names, kept = list(benchmarks), [coding.name for coding in cohort.encoder.kept]
    for name in names:
        if not isinstance(name, Hashable) or name not in cohort.roles.covariates:
            raise InputError(
                f"benchmarks names {name!r}, which is not a covariate. Choose from {listed(kept)}."
            )
        if name not in kept:
            raise InputError(
                f"benchmarks names {name!r}, which was left out as constant or collinear with "
                f"others, so it has no strength of its own. Choose from {listed(kept)}."
            )
    return names


def _benchmarks(
    analysis: Analysis, exposed: Exposure, rho: float, names: list[Hashable] | None
) -> pd.DataFrame:
    settings, kept, shares = analysis.settings, analysis.population, {}
    if (known := analysis.foreseen) is not None:
        shares = {name: known.shares[name] for name in (known.leading if names is None else names)}
    elif names != []:
        shares = covariate_shares(kept.cohort, kept.nuisances, settings.estimand, names)
    order = list(shares)
    if names is None:
        order.sort(key=lambda name: (strength(*shares[name], 1), shares[name]), reverse=True)
        del order[_SHOWN:]
    rows = []
    for name in order:
        size = strength(*shares[name], rho)
        rows.append([*shares[name], *exposed.bounds(size), *exposed.limits(size, settings.level)])
    index = pd.Index(order, name="covariate", tupleize_cols=False)
    return pd.DataFrame(rows, index=index, columns=_COLUMNS, dtype=float)


def _notes(analysis: Analysis, exposed: Exposure, benchmarks: pd.DataFrame) -> Iterator[str]:
    if exposed.unstable:
        yield (
            "A few extreme weights make their variance hard to estimate. The bounds use its "
            "larger, plain estimate, and are rough."
        )
    if (benchmarks["treatment_share"] < 0.0005).any():
        yield (
            "A treatment share of 0.0% means that the propensity model found no use for that "
            "covariate, as often on few units. Its narrow bounds are no sign of robustness."
        )
    if analysis.population.nuisances.assignment is None:
        yield "The propensity was given. If it truly assigned the arms, nothing confounds them."
    if not has_risk_ratio(exposed.cohort, exposed.scores):
        yield "The E-value is approximate: its risk ratio comes from the standardised effect."


def sensitivity(
    analysis: Analysis, outcome_share: float, treatment_share: float, rho: float, benchmarks: object
) -> Sensitivity:
    for name, share in (("outcome_share", outcome_share), ("treatment_share", treatment_share)):
        require_between(name, share, -1e-300, 1, "a share from 0 up to, but not including, 1")
    edge = math.nextafter(1, 2)
    require_between("rho", rho, -edge, edge, "a correlation from -1 to 1; 1 is the worst case")
    settings, exposed = analysis.settings, analysis.exposure
    cohort, scores = exposed.cohort, exposed.scores
    names = _names(cohort, benchmarks)
    size, found = strength(outcome_share, treatment_share, rho), effect(cohort, scores)
    to_erase, to_blur = exposed.strengths_to_zero(settings.level)
    e_value, e_value_interval = e_values(cohort, scores, settings.level)
    gamma, table = rosenbaum(analysis, found.value), _benchmarks(analysis, exposed, rho, names)
    return Sensitivity(
        estimand=analysis.estimand,
        estimator=settings.estimator,
        estimate=found.value,
        std_error=found.std_error,
        level=settings.level,
        outcome_share=float(outcome_share),
        treatment_share=float(treatment_share),
        rho=float(rho),
        bounds=exposed.bounds(size),
        conf_bounds=exposed.limits(size, settings.level),
        robustness_value=equal_share(to_erase, rho),
        robustness_value_interval=equal_share(to_blur, rho),
        e_value=e_value,
        e_value_interval=e_value_interval,
        notes=(*_notes(analysis, exposed, table), *gamma.notes),
        _benchmarks=table,
        _gamma=gamma,
    )
