"""The sections that several kinds of report share."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfmatch.diagnostics.disclosure import FEWEST_PEOPLE
from cfmatch.diagnostics.imbalance import shapes
from cfmatch.errors import CfmatchError
from cfmatch.report import html
from cfmatch.report.arms import against
from cfmatch.report.summary import STAGES, largest_differences
from cfmatch.report.text import Block, Table, label

WHO = "Who was and was not matched"
CONFOUNDING = "It is a causal effect only if the covariates hold every confounder."
IMBALANCE = 0.1  # the customary limit of a standardised difference
_UNEQUAL, _UNLIKE = 2, 0.2
_IN_SECTION = 25
_IN_APPENDIX = 1000


def or_why_not(blocks: Iterable[Block]) -> Iterator[Block]:
    """As many of the blocks as can be computed, and then the reason."""
    try:
        yield from blocks
    except CfmatchError as error:
        yield f"Not computed: {error}"


def figure(result: Any, kind: str) -> Iterator[Block]:
    def drawn() -> Iterator[Block]:
        yield html.figure(result._chart(kind, rows=False))

    return or_why_not(drawn())


def arm_names(treatment: Hashable, labels: Iterable[Any]) -> tuple[str, str]:
    control, treated = (f"{treatment} = {label(each)}" for each in labels)
    return control, treated


def doubt(low: float, high: float) -> Iterator[str]:
    if low <= 0 <= high:
        yield "The interval includes zero, so the data do not settle the effect's direction."


def imbalance(balance: pd.DataFrame, stage: str) -> Iterator[str]:
    """For the first page, of the weights that the answer rests on."""
    sizes = balance[f"smd_{stage}"].abs()
    if count := int((sizes > IMBALANCE).sum()):
        yield (
            f"Balance is imperfect: {STAGES[stage]}, {count:,} of {len(sizes):,} standardised "
            f"differences {'is' if count == 1 else 'are'} above {IMBALANCE}, the largest "
            f"{sizes.max():.2f}."
        )
    shape = shapes(balance, stage)
    if count := int(((shape["ks"] > _UNLIKE) | (shape["spread"] > np.log(_UNEQUAL) / 2)).sum()):
        yield (
            f"In spread or distribution the arms still differ, {STAGES[stage]}, on {count:,} of "
            f"{len(sizes):,} terms: by a variance ratio beyond {_UNEQUAL}, or a "
            f"Kolmogorov-Smirnov distance above {_UNLIKE}."
        )


def _cell(value: float, style: str) -> str:
    return "–" if np.isnan(value) else format(value, style)


def _mean(value: float, is_date: bool) -> str:
    if is_date and np.isfinite(value):
        return str(np.datetime64(round(value), "D"))
    return _cell(value, "z,.0f" if 1000 <= abs(value) < 1e12 else "z#.3g").rstrip(".")


def _balance_table(balance: pd.DataFrame, final: str, most: int) -> Table:
    stages = [stage for stage in STAGES if f"smd_{stage}" in balance]
    dates = balance.attrs.get("dates", ())
    differences = [f"smd_{stage}" for stage in stages]
    arms = balance.index.nlevels > 1
    means = {"arm": "first arm", "against": "second arm"}
    if not arms:
        means = {side: side for side in ("treated", "control")}
        means |= {f"{side}_matched": f"{side} matched" for side in means}
    caption = f"Means{' before matching' * arms}, and standardised differences (SMD)"
    caption += (
        f", with the variance ratio (VR) and Kolmogorov-Smirnov distance (KS) {STAGES[final]}"
    )
    shape = shapes(balance, final)
    balance = balance.assign(**{name: values.to_numpy() for name, values in shape.items()})
    if len(balance) > most:
        caption += f": the {most:,} of {len(balance):,} that stay furthest apart"
        worst = (
            balance[[*differences[1:], "ks", "spread"]].abs().max(axis=1).fillna(np.inf).to_numpy()
        )
        balance = balance.iloc[np.argsort(-worst, kind="stable")[:most]]
    rows = [
        (
            f"{name[2]} ({against(name)})" if isinstance(name, tuple) else str(name),
            *(_mean(row[f"mean_{side}"], (name[2] if arms else name) in dates) for side in means),
            *(_cell(row[column], "z.2f") for column in (*differences, "ratio", "ks")),
        )
        for name, row in balance.iterrows()
    ]
    header = "", *means.values(), *(f"SMD {stage}" for stage in stages), "VR", "KS"
    return Table(header, rows, caption=caption)


def balance_section(result: Any) -> Iterator[Block]:
    balance = result._shareable_balance
    if len(balance):
        # The largest differences are those of the whole table, even where they cannot be named.
        whole, shown = result._summary.balance, set(balance.index.get_level_values("covariate"))
        masked = whole.rename(
            lambda name: name if name in shown else "not shown", level="covariate"
        )
        yield " ".join(largest_differences(masked))
        yield from figure(result, "balance")
        yield _balance_table(balance, result._stage, _IN_SECTION)
    if hidden := len(result._summary.balance) - len(balance):
        yield (
            f"Not shown, because they may describe under {FEWEST_PEOPLE} people: "
            f"{hidden:,} of the balance table's {hidden + len(balance):,} rows."
        )


def appendix(result: Any) -> dict[str, Iterable[Block]]:
    if len(balance := result._shareable_balance) <= _IN_SECTION:
        return {}
    return {"Appendix: balance in full": [_balance_table(balance, result._stage, _IN_APPENDIX)]}
