"""The default call on real tables: how far it moves between seeds, and who carries it.

python benchmarks/ordinary_real.py --real FOLDER [--seeds 10]

FOLDER holds nsw_psid.csv. Rotterdam is read from R's `survival`, through the Rscript on the PATH.
"""

import argparse
import subprocess
import warnings
from collections.abc import Iterator
from importlib.resources import files
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from causaldata import castle
from common import print_table

import cfmatch

Found = dict[str, tuple[float, float, float]]  # estimate, standard error, heaviest share


def tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    psid = pd.read_csv(folder / "nsw_psid.csv")
    yield "NSW + PSID", psid, {"treatment": "trt", "outcome": "re78", "covariates": [*psid][1:-1]}
    command = ["Rscript", "-e", "write.csv(survival::rotterdam)"]
    rotterdam = pd.read_csv(StringIO(subprocess.check_output(command, text=True)))
    names = ["age", "meno", "size", "grade", "nodes", "pgr", "er", "chemo", "year"]
    roles = {"treatment": "hormon", "outcome": "death", "covariates": names}
    yield "Rotterdam", rotterdam, roles | {"categorical": ["size"]}
    roles = {"treatment": "post", "outcome": "l_homicide", "covariates": ["year", "sid"]}
    yield "Castle laws", castle.load_pandas().data, roles | {"cluster": "sid"}
    births = pd.read_csv(str(files("statsmodels") / "treatment/tests/results/cataneo2.csv"))
    heavy = births.msmoke.astype(str).str.startswith("11")
    births["smoking"] = np.select([births.mbsmoke_ == 0, heavy], ["none", "heavy"], "light")
    names = ["mmarried", "mhisp", "foreign", "alcohol", "deadkids", "mage", "medu", "fage", "fedu"]
    names += ["nprenatal", "monthslb", "order", "mrace", "fbaby", "prenatal1"]
    roles = {"treatment": "smoking", "outcome": "bweight", "covariates": names}
    yield "Smoking", births, roles | {"control": "none"}


def heaviest(units: pd.DataFrame) -> float:
    return float(units.weight.max() / units.weight.sum())


def ours(table: pd.DataFrame, roles: dict[str, Any], seed: int) -> Found:
    if "control" not in roles:
        fit = cfmatch.match(table, **roles, seed=seed)
        return {"": (fit.estimate, fit.std_error, heaviest(fit.units.query("~treated")))}
    arms = cfmatch.match_arms(table, **roles, seed=seed)
    return {
        f", {row.arm} less {row.against}": (
            row.estimate,
            row.std_error,
            heaviest(arms.units[arms.units.arm == row.arm]),
        )
        for row in arms.contrasts.reset_index().itertuples()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    rows = []
    for name, table, roles in tables(args.real):
        with warnings.catch_warnings(record=True, action="always") as caught:
            runs = [ours(table, roles, seed) for seed in range(args.seeds)]
        warned = sum(each.category is cfmatch.CfmatchWarning for each in caught)
        for contrast in runs[0]:
            estimate, error, share = np.array([run[contrast] for run in runs]).T
            moves = estimate.std(ddof=1) / error.mean()
            rows.append(
                [name + contrast, estimate.mean(), error.mean(), moves, share.max(), warned]
            )
    header = ["table", "estimate", "SE", "SD over seeds / SE", "heaviest share", "warnings"]
    print_table("Real tables", header, rows)


if __name__ == "__main__":
    main()
