"""One partition's share of the tables and of the summary."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfmatch._types import Floats
from cfmatch.cohort.order import mix_bits
from cfmatch.distributed.scores import Weighing
from cfmatch.distributed.tasks import Rows, join, take
from cfmatch.inference import conformal
from cfmatch.results.analysis import Analysis
from cfmatch.results.prediction import predict
from cfmatch.results.tables import STATUSES


def _frame(rows: Rows, labels: pd.Series, start: int, gaps: bool, columns: Rows) -> pd.DataFrame:
    """With the rows that were left out. If any partition has such `gaps`, `treated` is nullable."""

    def spread(values: np.ndarray, fill: object) -> np.ndarray:
        whole = np.full(len(labels), fill, dtype=values.dtype)
        whole[rows["row"] - start] = values
        return whole

    cases = [rows["target"] == 0, rows.get("abstains", np.zeros_like(rows["arm"]))]
    codes = np.select(cases, [STATUSES.index("donor"), STATUSES.index("abstained")])
    codes, treated = spread(codes, STATUSES.index("dropped")), spread(rows["arm"], False)
    left_out = codes == STATUSES.index("dropped")
    table = {
        "id": labels.array,
        "treated": pd.arrays.BooleanArray(treated, left_out) if gaps else treated,
    }
    table |= {n: spread(v, 0 if n in ("k", "weight") else np.nan) for n, v in columns.items()}
    return pd.DataFrame(table | {"status": pd.Index(STATUSES).take(codes).array}, labels.index)


def design_units(
    rows: Rows, labels: pd.Series, start: int, gaps: bool, score: bool
) -> pd.DataFrame:
    columns = {"score": rows["z"][:, 0]} if score else {}
    columns |= {
        "k": rows["k"],
        "distance": rows["distance"],
        "weight": rows["target"] + rows["use"],
    }
    return _frame(rows, labels, start, gaps, columns)


def checks_of(rows: Rows) -> Rows:
    return take(
        {n: rows[n] for n in ("row", "arm", "weight", "e", "miss")}, ~np.isnan(rows["miss"])
    )


def result_units(
    rows: Rows,
    labels: pd.Series,
    start: int,
    gaps: bool,
    weighing: Weighing,
    estimator: str,
    scale: Floats,
    checks: Rows,
    score: bool,
) -> pd.DataFrame:
    arm, size, context = rows["arm"], len(rows["arm"]), weighing.context
    both = join([checks, rows | {"miss": np.full(size, np.nan)}])
    cohort = replace(context.blank, arm=both["arm"].view(), weights=both["weight"].view())
    multipliers = conformal.multipliers(cohort, both["e"], both["miss"], context.level)
    margin = multipliers[len(checks["row"]) :] * rows["scale"]
    counterfactual = np.where(rows["abstains"], np.nan, rows["counterfactual"])
    effects = np.where(arm, 1, -1) * (rows["y"] - counterfactual)
    widest = 1.0 if context.blank.binary else np.inf
    columns = {
        "outcome": rows["y"],
        "mu0": rows["mu"][:, 0],
        "mu1": rows["mu"][:, 1],
        "propensity": rows["e"],
        **({"score": rows["z"][:, 0]} if score else {}),
        **{name: rows[name] for name in ("cate", "k", "distance")},
        "counterfactual": counterfactual,
        "effect": effects,
        "effect_low": np.maximum(effects - margin, -widest),
        "effect_high": np.minimum(effects + margin, widest),
        "bias_bound": rows["bias_bound"],
        "rmse": rows["rmse"],
        "weight": weighing.weights(rows, estimator)[1] * scale[arm * 1],
    }
    return _frame(rows, labels, start, gaps, columns)


def pairs_frame(pairs: Rows, dtype: Any) -> pd.DataFrame:
    pairs = take(pairs, np.argsort(pairs["row"], kind="stable"))
    frame = pd.DataFrame({name: pairs[name] for name in ("id", "match_id", "weight", "distance")})
    return frame.astype({"id": dtype, "match_id": dtype})


def predictions(frame: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    return predict(analysis, frame).astype({"status": pd.Index(STATUSES).dtype})


def tallies(rows: Rows) -> dict[Any, Any]:
    """Sums for the summary; a whole number as a key counts the units with so many neighbours."""
    asking = rows["target"] > 0
    sums: dict[Any, Any] = {
        "used": np.bincount(rows["arm"][rows["target"] + rows["use"] > 0], minlength=2),
        "digest": int(mix_bits(mix_bits(rows["blind"]) + rows["signature"]).sum()),
    }
    if "mu" in rows:
        sums |= {"abstained": rows["abstains"].sum(), "unsupported": rows["unsupported"].sum()}
        sums |= {"bias": rows["target"][asking] @ rows["bias_bound"][asking]}
        sums |= {"target": rows["target"].sum()}
    counts, times = np.unique(rows["k"][asking], return_counts=True)
    return sums | dict(zip(counts.tolist(), times.tolist(), strict=True))


def heaviest_reuse(rows: Rows) -> float:
    return float(rows["reuse"].max(initial=0))
