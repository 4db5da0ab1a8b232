import numpy as np
import pandas as pd
import pytest
from r_session import RSession

import cfmatch

COVARIATES = ["a", "b", "c", "d"]


def simulate(seed=0, n=400):
    """A confounded table whose effect is 2 + a, with the truth in unused columns."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.standard_normal((n, 4)), columns=COVARIATES)
    table["e"] = 1 / (1 + np.exp(0.4 - 0.6 * table.a - 0.5 * table.b))
    table["t"] = (rng.random(n) < table.e).astype(int)
    table["m0"] = table.a + 2 * np.sin(table.b) + 0.5 * table.c**2
    table["m1"] = table.m0 + 2 + table.a
    table["y"] = np.where(table.t, table.m1, table.m0) + 0.5 * rng.standard_normal(n)
    return table


def match(table, **options):
    roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "repeats": 1}
    return cfmatch.match(table, **roles | options)


@pytest.fixture
def table():
    return simulate()


@pytest.fixture(scope="session")
def fit():
    return match(simulate(), estimand="ATE")


@pytest.fixture(scope="session")
def r():
    """Never skips: `make test` provides R and its packages."""
    with RSession() as session:
        yield session
