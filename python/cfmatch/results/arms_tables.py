"""The tables of a result with several arms, under the user's labels."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from cfmatch.cohort.arms import Arms
from cfmatch.cohort.estimand import ATE
from cfmatch.diagnostics import balance
from cfmatch.inference.arms import ArmScores
from cfmatch.inference.variance import effective_sizes
from cfmatch.results import tables
from cfmatch.results.analysis import Analysis

_UNITS = [
    *("id", "arm", "received", "outcome", "mu", "propensity", "k", "distance", "counterfactual"),
    *("effect", "effect_low", "effect_high", "bias_bound", "rmse", "weight", "status"),
]


def _labels(arms: Arms) -> pd.Index:
    return pd.Index(arms.labels, tupleize_cols=False, name="arm")


def _contrasts(arms: Arms) -> list[tuple[int, int]]:
    return [(arm, against) for against, arm in combinations(arms.shown, 2)]


def contrasts_table(scores: ArmScores, level: float) -> pd.DataFrame:
    arms, family, rows = scores.arms, scores.family(), []
    joint = family.level_of_each(level)
    for pair in _contrasts(arms):
        estimate = scores.difference(*pair)
        row = {"arm": arms.labels[pair[0]], "against": arms.labels[pair[1]]}
        row |= tables.cells(estimate, level) | {"p_value": estimate.p_value}
        row |= zip(("joint_low", "joint_high"), estimate.interval(joint), strict=True)
        row |= {"p_adjusted": family.adjusted(estimate.p_value)}
        rows.append(row | tables.ratio_cells(*scores.pair(*pair), level))
    return pd.DataFrame(rows).set_index(["arm", "against"])


def means_table(scores: ArmScores, level: float) -> pd.DataFrame:
    arms, rows = scores.arms, []
    for arm in arms.shown:
        cohort, mean = arms.cohorts[arm], scores.mean(arm)
        low, high = np.clip(mean.interval(level), *((0, 1) if cohort.binary else (-np.inf, np.inf)))
        rows.append(
            {
                "estimate": mean.value,
                "std_error": mean.std_error,
                "conf_low": low,
                "conf_high": high,
                "unadjusted": np.average(cohort.y, weights=cohort.weights * cohort.arm),
                "size": cohort.arm.sum(),
                "effective_size": effective_sizes(cohort, scores.weights)[1],
            }
        )
    return pd.DataFrame(rows, index=_labels(arms).take(arms.shown))


def units_table(scores: ArmScores, analyses: Sequence[Analysis]) -> pd.DataFrame:
    arms, parts = scores.arms, []
    cohort, labels = arms.cohorts[0], _labels(arms)
    codes = tables.in_input_order(cohort, arms.received, -1)
    received = pd.Categorical.from_codes(codes, labels).reorder_categories(labels.take(arms.shown))
    weights = tables.in_input_order(cohort, scores.weights, 0.0)
    for arm in arms.shown:
        part, own = tables.units_table(analyses[arm]), codes == arm
        part = part.assign(
            arm=labels.take(np.full(len(part), arm)).array,
            received=received,
            mu=part["mu1"].array,
            counterfactual=np.where(own, part["outcome"], part["counterfactual"]),
            weight=weights * own,
            status=part["status"].mask(own, "observed").array,
        )
        parts.append(part[_UNITS])
    return pd.concat(parts)


def pairs_table(arms: Arms, analyses: Sequence[Analysis]) -> pd.DataFrame:
    parts = [tables.pairs_table(analyses[arm].matches) for arm in arms.shown]
    table = pd.concat(parts, ignore_index=True)
    table.insert(1, "arm", _labels(arms).take(np.repeat(arms.shown, [*map(len, parts)])))
    return table


def support_table(arms: Arms, analyses: Sequence[Analysis]) -> pd.DataFrame:
    rows = [
        {
            "units": each.found.matched.sum(),
            "abstained": each.trust.abstains.sum(),
            "unsupported": each.trust.unsupported.sum(),
            "neighbors": np.median(each.found.count[each.found.matched]),
        }
        for each in analyses
    ]
    return pd.DataFrame(rows, index=_labels(arms)).take(list(arms.shown))


def balance_table(scores: ArmScores, analyses: Sequence[Analysis]) -> pd.DataFrame:
    arms, parts = scores.arms, {}
    # A donor stands for itself, and for the units of every other arm that use it.
    matched = arms.cohorts[0].weights + sum(each.found.use(each.target) for each in analyses)
    for arm, against in _contrasts(arms):
        cohort, inside = arms.cohorts[arm], np.isin(arms.received, (arm, against))
        after = {"matched": matched * inside, "weighted": scores.weights * inside}
        pair = replace(cohort, weights=cohort.weights * inside)
        parts[arms.labels[arm], arms.labels[against]] = balance.balance_table(pair, ATE, after)
    table = pd.concat(parts, names=["arm", "against"])
    return table.rename(columns=lambda c: c.replace("treated", "arm").replace("control", "against"))


def explanation(arms: Arms, analyses: Sequence[Analysis], unit: Hashable) -> pd.DataFrame:
    cohort = arms.cohorts[0]
    at = tables.unit_with_id(cohort, unit)
    members, about = [at], [("unit", np.nan, np.nan)]
    for arm in arms.shown:
        if arm != arms.received[at]:
            _, donors, weight, distance = analyses[arm].found.pairs(np.array([at]))
            role = "abstained" if analyses[arm].trust.abstains[at] else "neighbor"
            members += donors.tolist()
            about += [(role, *both) for both in zip(weight, distance, strict=True)]
    table = pd.DataFrame(about, columns=["role", "weight", "distance"])
    table.insert(1, "arm", _labels(arms).take(arms.received[members]))
    table["outcome"] = cohort.y[members]
    for arm in arms.shown:
        table[f"mu_{arms.labels[arm]}"] = analyses[arm].nuisances.own.mu[members, 1]
    return tables.with_covariates(table, cohort, cohort.rows[members])
