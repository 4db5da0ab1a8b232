"""Public tables. Those that no package carries are read from a folder that the caller names."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import pandas as pd

from ordinary.processes import Case, planted

_RHC = """age sex edu surv2md1 das2d3pc aps scoma1 meanbp1 wblc1 hrt1 resp1 temp1 pafi1 alb1 hema1
bili1 crea1 sod1 pot1 paco21 ph1 weight_kg no_resus cardiohx chfhx dementhx psychhx chrpulhx renalhx
liverhx gibledhx malighx immunhx transhx amihx resp card neuro gastr renal meta hema seps"""

Outcome = tuple[pd.DataFrame, pd.Series]


@cache
def assets(folder: Path) -> Outcome:
    """Return the covariates and net financial assets of the 401(k) study (SIPP 1991)."""
    table = pd.read_csv(folder / "401k.csv")
    return table.drop(columns=["net_tfa", "e401"]), table["net_tfa"]


@cache
def earnings(folder: Path) -> Outcome:
    """Return the covariates and 1978 earnings of the CPS controls (LaLonde 1986)."""
    from causaldata import cps_mixtape

    table = cps_mixtape.load_pandas().data
    return table.drop(columns=["data_id", "treat", "re78"]).astype(float), table["re78"]


@cache
def deaths(folder: Path) -> Outcome:
    """Return the covariates and 30-day deaths of the RHC study (Connors et al. 1996)."""
    table = pd.read_csv(folder / "rhc.csv")
    return pd.get_dummies(table[_RHC.split()], drop_first=True).astype(float), table["death_d30"]


def _plant(read: Callable[[Path], Outcome], folder: Path, varies: bool, seed: int) -> Case:
    return planted(seed, *read(folder), varies)


def planted_processes(folder: Path) -> dict[str, Callable[[int], Case]]:
    """Return a process for each real outcome, under a constant and under a varying effect."""
    return {
        f"{name}, {'varying' if varies else 'constant'}": partial(_plant, read, folder, varies)
        for name, read in {"401(k)": assets, "CPS": earnings, "RHC": deaths}.items()
        for varies in (False, True)
    }
