"""The samples that the match-quality benchmarks run on."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import unseen
from numpy.typing import ArrayLike

from cfmatch import datasets
from cfmatch.datasets import Sample

SIMULATIONS = ("nuisance", "equal_effect", "misspecified", "rotated", "noisy")
INSTANCES = range(1, 6)  # ACIC's other instances are kept back for checking


@dataclass(frozen=True)
class Design:
    name: str
    group: str
    load: Callable[[int], Sample]
    draws: range


def _semi_synthetic(x: ArrayLike, *columns: ArrayLike) -> Sample:
    """From the arm, y0, y1, mu0 and mu1. Neither source gives the propensity."""
    arm, y0, y1, mu0, mu1 = np.array(columns, dtype=float)
    y, unknown = np.where(arm == 1, y1, y0), np.full(len(arm), np.nan)
    return Sample(np.array(x, dtype=float), arm.astype(np.int64), y, mu0, mu1, unknown, y0, y1)


def ihdp(folder: Path, instance: int) -> Sample:
    """IHDP (Hill 2011), from the files distributed in AMLab-Amsterdam/CEVAE."""
    rows = np.loadtxt(folder / f"ihdp_npci_{instance}.csv", delimiter=",")
    arm, seen, missing, mu0, mu1 = rows[:, :5].T
    y0, y1 = np.where(arm == 1, [missing, seen], [seen, missing])
    return _semi_synthetic(rows[:, 5:], arm, y0, y1, mu0, mu1)


def acic(instance: int) -> Sample:
    """The ACIC 2016 data challenge, from the files distributed in causallib."""
    if instance not in INSTANCES:
        raise ValueError(f"The ACIC instance is {instance}. Use 1 to 5.")
    package = find_spec("causallib")
    if package is None:
        raise SystemExit("ACIC comes with causallib. Install it: pip install causallib")
    folder = Path(package.origin).parent / "datasets/data/acic_challenge_2016"
    x = pd.get_dummies(pd.read_csv(folder / "x.csv"))
    truth = pd.read_csv(folder / f"zymu_{instance}.csv")
    return _semi_synthetic(x, *(truth[name] for name in ("z", "y0", "y1", "mu0", "mu1")))


def command_line(description: str, only: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ihdp", type=Path, metavar="DIR", help="holds ihdp_npci_1.csv to 5")
    if only:
        parser.add_argument("--only", nargs="+", metavar="NAME", help="designs, known or unseen")
    return parser


def designs(ihdp_folder: Path | None, only: list[str] | None) -> list[Design]:
    """Those whose name or group is in `only`. Without `only`, all whose data are at hand."""
    every = [Design(name, "known", getattr(datasets, name), range(3)) for name in SIMULATIONS]
    if ihdp_folder is None:
        print("IHDP is left out. Give its folder: --ihdp DIR\n")
    else:
        every.append(Design("ihdp", "known", partial(ihdp, ihdp_folder), INSTANCES))
    every.append(Design("acic", "known", acic, INSTANCES))
    every += [Design(draw.__name__, "unseen", draw, range(2)) for draw in unseen.PROCESSES]
    choices = [design.name for design in every] + ["known", "unseen"]
    if unknown := set(only or ()) - set(choices):
        raise SystemExit(f"--only got {', '.join(sorted(unknown))}. Use {', '.join(choices)}.")
    return [design for design in every if not only or {design.name, design.group} & set(only)]
