"""How alike the arms are, before and after weighting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Event

import numpy as np
import pandas as pd

from cfmatch._checks import require_flag
from cfmatch._types import Bools, Floats, Ints, totals
from cfmatch.cohort import Cohort
from cfmatch.cohort.coding import FEW_LEVELS, LevelCoding
from cfmatch.cohort.estimand import Estimand
from cfmatch.cohort.threads import in_threads
from cfmatch.diagnostics.ecdf import ks_distances
from cfmatch.diagnostics.media import arm_score
from cfmatch.diagnostics.terms import balance_terms, is_indicator
from cfmatch.learn import serial_blas


@dataclass(frozen=True)
class _Arm:
    """One arm under one weighting."""

    units: slice
    total: float
    share: Floats  # sums to 1; NaN when no unit has weight
    heaviest: int
    concentration: float  # the sum of the squared shares

    @classmethod
    def of(cls, units: slice, weights: Floats) -> "_Arm":
        if not (total := weights[units].sum()) > 0:
            return cls(units, 0.0, np.full(len(weights[units]), np.nan), -1, np.nan)
        share = weights[units] / total
        return cls(units, total, share, int(share.argmax()), float(share @ share))

    def moments(self, values: Floats) -> tuple[float, float, float]:
        """An origin, the mean's distance from it, and the mean squared deviation."""
        if not self.total:
            return np.nan, np.nan, np.nan
        # From a unit's own value, an offset costs no precision and a constant has no spread.
        origin = values[self.units][self.heaviest]
        apart = values[self.units] - origin
        apart -= (mean := self.share @ apart)
        return origin, float(mean), float(self.share @ np.square(apart, out=apart))


Stages = Mapping[str, tuple[_Arm, _Arm]]  # control, treated


def column_variance(spread: float, concentration: float, binary: bool) -> float:
    """Unbiased, but p(1 − p) for a 0/1 column."""
    return spread if binary else spread / max(1 - concentration, 1e-300)


def _within_arms(arms: tuple[_Arm, _Arm], spreads: Sequence[float], binary: bool) -> float:
    """The variance about each arm's own mean, the arms counting by their size."""
    parts = np.array([arm.total for arm in arms]) / sum(arm.total for arm in arms)
    return column_variance(parts @ spreads, parts**2 @ [arm.concentration for arm in arms], binary)


def _compare(values: Floats, stages: Stages, estimand: Estimand) -> dict[str, float]:
    binary = is_indicator(values)
    row: dict[str, float] = {}
    for stage, arms in stages.items():
        (origin0, origin1), (mean0, mean1), spreads = zip(
            *(arm.moments(values) for arm in arms), strict=True
        )
        var0, var1 = (column_variance(spreads[a], arms[a].concentration, binary) for a in (0, 1))
        gap = (origin1 - origin0) + (mean1 - mean0)
        if stage == "before":
            variance = estimand.variance(np.array([var0, var1]))
            scale = np.sqrt(variance or _within_arms(arms, spreads, binary))
        suffix = "" if stage == "before" else f"_{stage}"
        row[f"mean_treated{suffix}"] = origin1 + mean1
        row[f"mean_control{suffix}"] = origin0 + mean0
        with np.errstate(divide="ignore", invalid="ignore"):
            row[f"smd_{stage}"] = 0.0 if gap == 0 else gap / scale
            row[f"variance_ratio_{stage}"] = np.nan if binary else np.divide(var1, var0)
        row[f"ks_{stage}"] = abs(gap)
    if not binary:
        shares = {
            f"ks_{stage}": (control.share, treated.share)
            for stage, (control, treated) in stages.items()
            if not np.isnan(row[f"ks_{stage}"])
        }
        row.update(zip(shares, ks_distances(values, list(shares.values())), strict=True))
    return row


@np.errstate(divide="ignore", invalid="ignore")
def _compare_levels(
    codes: Ints, count: int, stages: Stages, estimand: Estimand
) -> list[dict[str, float]]:
    """Return what `_compare` would for each level's indicator, in one pass over the units."""
    columns: dict[str, Floats] = {}
    for stage, arms in stages.items():
        control, treated = means = np.array([totals(codes[a.units], a.share, count) for a in arms])
        if stage == "before":
            spreads, masses = means * (1 - means), [arm.total for arm in arms]
            variance = estimand.variance(spreads)
            scale = np.sqrt(np.where(variance > 1e-12, variance, np.average(spreads, 0, masses)))
        suffix, gap = "" if stage == "before" else f"_{stage}", treated - control
        columns |= {f"mean_treated{suffix}": treated, f"mean_control{suffix}": control}
        columns |= {
            f"smd_{stage}": np.where(gap == 0, 0.0, gap / scale),
            f"ks_{stage}": np.abs(gap),
        }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@serial_blas()
def balance_table(
    cohort: Cohort,
    estimand: Estimand,
    after: Mapping[str, Floats],
    *,
    squares: bool = False,
    interactions: bool = False,
    threads: int | None = None,
) -> pd.DataFrame:
    """One row per covariate, level or missingness indicator, scaled by the unmatched sample.

    The weights in `after` include the sampling weights. Those named "matched" get their means.
    An embedded covariate has one row, for its score for the arm, and adds the `auc_` columns.
    """
    require_flag("squares", squares)
    require_flag("interactions", interactions)
    units = np.r_[np.flatnonzero(~cohort.arm), np.flatnonzero(cohort.arm)]
    batches = balance_terms(cohort, units, squares, interactions)
    arm = cohort.arm[units]
    weights = {stage: each[units] for stage, each in {"before": cohort.weights, **after}.items()}

    def weigh(seen: Bools | slice) -> Stages:
        controls = np.count_nonzero(~arm[seen])
        return {
            stage: (
                _Arm.of(slice(controls), each[seen]),
                _Arm.of(slice(controls, None), each[seen]),
            )
            for stage, each in weights.items()
        }

    everyone, abandoned = weigh(slice(None)), Event()

    def measure(at: int) -> list[tuple[str, dict[str, float]]]:
        codings, rows = cohort.encoder.codings, []
        coding = codings[at] if at < len(codings) else None
        if isinstance(coding, LevelCoding) and len(coding.levels) > FEW_LEVELS:
            codes = coding.read(cohort.covariates.iloc[:, at].take(cohort.rows[units]))[0]
            found = _compare_levels(codes, len(coding.levels), everyone, estimand)
            return list(zip(coding.level_names, found, strict=True))
        for name, values in batches[at]():
            if abandoned.is_set():
                break
            if (seen := ~np.isnan(values)).all():
                rows.append((name, _compare(values, everyone, estimand)))
            elif seen.any():
                rows.append((name, _compare(values[seen], weigh(seen), estimand)))
        return rows

    try:
        measured = in_threads(measure, range(len(batches)), threads)
    finally:
        abandoned.set()  # after Ctrl-C, a long batch must not run on
    for name, block, missing in cohort.embedded():
        seen = ~missing[units]
        if block.shape[1]:
            stages = {stage: each[seen] for stage, each in weights.items()}
            score, aucs = arm_score(block[units[seen]], arm[seen], stages)
            measured.append([(name, _compare(score, weigh(seen), estimand) | aucs)])
        if missing.any():
            measured.append(
                [(f"{name} (missing)", _compare(1.0 - seen.astype(float), everyone, estimand))]
            )
    names, rows = zip(*(row for batch in measured for row in batch), strict=True)
    means = ["mean_treated", "mean_control"]
    means += [f"{mean}_matched" for mean in means if "matched" in after]
    measures = [f"{kind}_{stage}" for kind in ("smd", "variance_ratio", "ks") for stage in weights]
    measures += [f"auc_{stage}" for stage in weights if cohort.blocks]
    index = pd.Index(list(names), name="covariate", tupleize_cols=False)
    table = pd.DataFrame(list(rows), index=index, columns=[*means, *measures])
    table.attrs["dates"] = [
        str(n) for n, kind in cohort.covariates.dtypes.items() if kind.kind == "M"
    ]
    return table
