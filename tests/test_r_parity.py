"""The classical designs, against R's Matching and MatchIt."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from causaldata import cps_mixtape, nhefs_complete, nsw_mixtape
from conftest import COVARIATES, simulate
from sklearn.linear_model import LinearRegression, LogisticRegression

import cfmatch

# R finds its own coordinates. Match rescales them, and Weight.matrix has to allow for that.
MATCH = """
Z <- as.matrix(data[setdiff(names(data), c("t", "y"))])
if (geometry == "propensity") {
  X <- cbind(fitted(glm(data$t ~ Z, binomial, control = list(epsilon = 1e-14))))
} else {
  X <- Z
}
W <- solve(cov(scale(X) - apply(scale(X), 2, ave, data$t)))
fit <- Matching::Match(data$y, data$t, X, Z, estimand = estimand, M = k, BiasAdjust = correct,
                       Weight = 3, Weight.matrix = W, Var.calc = 1, distance.tolerance = 1e-20)
list(estimate = fit$est, std_error = fit$se)
"""


def roles(table):
    """Models that are quick to fit: they play no part in these estimators."""
    return {
        "treatment": "t",
        "outcome": "y",
        "covariates": list(table.columns.drop(["t", "y"])),
        "outcome_model": LinearRegression(),
        "propensity_model": LogisticRegression(),
        "repeats": 1,
        "threads": 1,
    }


@cache
def cohort(name):
    if name == "nhefs":
        table = nhefs_complete.load_pandas().data.rename(columns={"qsmk": "t", "wt82_71": "y"})
        columns = ["sex", "race", "age", "school", "smokeintensity", "smokeyrs", "wt71"]
    elif name.startswith("nsw"):
        cps = cps_mixtape.load_pandas().data[:: 1 if name == "nsw" else 8]
        table = pd.concat([nsw_mixtape.load_pandas().data.query("treat == 1"), cps])
        table = table.rename(columns={"treat": "t", "re78": "y"})
        columns = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    else:
        table, columns = simulate(3, 300), COVARIATES
        if name == "tied":
            table[columns] = table[columns].round().clip(-1, 1)
    return table[["t", "y", *columns]].astype(float).reset_index(drop=True)


def check_against_match(r, name, **options):
    table = cohort(name)
    fit = cfmatch.match(table, **roles(table), **options)
    for estimator in ("matching", "corrected"):
        expected = r(MATCH, data=table, correct=estimator == "corrected", **options)
        for figure, (value,) in expected.items():
            assert fit.estimates.loc[estimator, figure] == pytest.approx(value, rel=1e-6)


@pytest.mark.parametrize("geometry", ["propensity", "mahalanobis"])
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("estimand", ["ATT", "ATC", "ATE"])
@pytest.mark.parametrize("name", ["continuous", "tied"])
def test_estimates_and_errors_equal_matchs(r, name, estimand, k, geometry):
    check_against_match(r, name, geometry=geometry, estimand=estimand, k=k)


@pytest.mark.parametrize("geometry", ["propensity", "mahalanobis"])
@pytest.mark.parametrize(
    ("name", "estimand", "k"),
    [
        ("nhefs", "ATT", 1),
        ("nhefs", "ATE", 2),
        ("nsw_eighth", "ATT", 4),
        pytest.param("nsw", "ATT", 1, marks=pytest.mark.heavy),
    ],
)
def test_public_cohorts_give_matchs_numbers(r, name, estimand, k, geometry):
    check_against_match(r, name, geometry=geometry, estimand=estimand, k=k)
