"""The classical designs, against R's Matching and MatchIt."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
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

MATCHIT = """
formula <- t ~ a + b + c + d + g
scored <- geometry == "propensity" || !is.null(width)
widths <- c(c = near)
if (geometry == "mahalanobis" && exact && !is.null(near)) {
  # Here MatchIt 4.7.2 returns pairs outside the caliper. A second caliper states the same rule.
  widths <- c(widths, g = 0.5)
  exact <- FALSE
}
fit <- suppressWarnings(MatchIt::matchit(
  formula, data, method = method, estimand = estimand, ratio = k, replace = replace,
  distance = if (scored) "glm" else "mahalanobis",
  link = if (scale == "logit") "linear.logit" else "logit",
  distance.options = if (scored) list(control = list(epsilon = 1e-14)) else list(),
  mahvars = if (scored && geometry == "mahalanobis") formula[-2],
  m.order = if (!scored && !replace && method == "nearest") "closest",
  exact = if (exact) ~g, caliper = c(width, widths),
  std.caliper = rep(c(TRUE, FALSE), c(length(width), length(widths))), tol = 1e-9))
pairs <- fit$match.matrix
shown <- summary(fit, interactions = TRUE, pair.dist = FALSE)
list(id = as.integer(rownames(pairs))[row(pairs)[!is.na(pairs)]] - 1L,
     match_id = as.integer(pairs[!is.na(pairs)]) - 1L, weight = fit$weights,
     covariate = rownames(shown$sum.all),
     smd_before = shown$sum.all[, "Std. Mean Diff."],
     smd_matched = shown$sum.matched[, "Std. Mean Diff."],
     variance_ratio_before = shown$sum.all[, "Var. Ratio"],
     variance_ratio_matched = shown$sum.matched[, "Var. Ratio"],
     ks_before = shown$sum.all[, "eCDF Max"], ks_matched = shown$sum.matched[, "eCDF Max"])
"""
MATCHIT_DEFAULTS = {
    "method": "nearest",
    "estimand": "ATT",
    "k": 1,
    "replace": False,
    "scale": "probability",
    "exact": False,
    "width": None,
    "near": None,
}

pytestmark = pytest.mark.filterwarnings("ignore::cfmatch.errors.CfmatchWarning")


def roles(table, geometry="propensity"):
    """Models that are quick to fit. A propensity model would replace that geometry's own score."""
    return {
        "treatment": "t",
        "outcome": "y",
        "covariates": list(table.columns.drop(["t", "y"])),
        "outcome_model": LinearRegression(),
        "propensity_model": None if geometry == "propensity" else LogisticRegression(),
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
    elif name in ("ATT", "ATC"):  # the arm of this estimand is the smaller
        table, columns = simulate(4, 330).query("t == 0 or index % 3 > 0"), [*COVARIATES, "g"]
        table = table.assign(g=table.index % 5 < 2, t=table.t == (name == "ATT"))
    else:
        table, columns = simulate(3, 300), COVARIATES
        if name == "tied":
            table[columns] = table[columns].round().clip(-1, 1)
    return table[["t", "y", *columns]].astype(float).reset_index(drop=True)


def check_against_match(r, name, **options):
    table = cohort(name)
    fit = cfmatch.match(table, **roles(table, options["geometry"]), **options)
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


def beside_matchit(r, **options):
    """The table, our design and MatchIt's."""
    options = MATCHIT_DEFAULTS | options
    table = cohort(options["estimand"])
    scored = options["geometry"] == "propensity" or options["width"]
    plan = cfmatch.design(
        table,
        treatment="t",
        covariates=[*COVARIATES, "g"],
        exact=["g"] if options["exact"] else (),
        caliper=options["near"] and {"c": options["near"]},
        propensity_caliper=options["width"],
        propensity_scale=options["scale"] if scored else None,
        **{name: options[name] for name in ("geometry", "method", "estimand", "k", "replace")},
    )
    return table, plan, r(MATCHIT, data=table, **options)


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
@pytest.mark.parametrize("geometry", ["propensity", "mahalanobis"])
def test_pairs_weights_and_balance_equal_matchits(r, geometry, estimand, k, replace):
    design = {"geometry": geometry, "estimand": estimand, "k": k, "replace": replace}
    scores = [(None, "probability"), (0.1, "probability"), (0.2, "logit")]
    scores += [(None, "logit")] * (geometry == "propensity")
    for (width, scale), exact, near in product(scores, [False, True], [None, 0.4]):
        rules = {"width": width, "scale": scale, "exact": exact, "near": near}
        table, plan, theirs = beside_matchit(r, **design, **rules)
        pairs = sorted(zip(theirs.pop("id"), theirs.pop("match_id"), strict=True))
        assert sorted(zip(plan.pairs.id, plan.pairs.match_id, strict=True)) == pairs, rules
        weights = plan.matched_data().weight.reindex(table.index, fill_value=0)
        assert weights.tolist() == pytest.approx(theirs.pop("weight"), abs=1e-12), rules
        expected = pd.DataFrame(theirs).set_index("covariate").drop("distance", errors="ignore")
        expected.index = expected.index.str.replace("*", "×")
        ours = plan.balance(squares=True, interactions=True)[expected.columns]
        pd.testing.assert_frame_equal(ours, expected, check_like=True, rtol=0, atol=1e-8)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("estimand", "k"), [("ATT", 1), ("ATC", 2)])
@pytest.mark.parametrize("geometry", ["propensity", "mahalanobis"])
def test_the_optimal_total_equals_matchits(r, geometry, estimand, k, exact):
    design = {"geometry": geometry, "estimand": estimand, "k": k, "exact": exact}
    table, plan, theirs = beside_matchit(r, method="optimal", **design)
    x = table[[*COVARIATES, "g"]]
    if geometry == "propensity":
        z = sm.Logit(table.t, sm.add_constant(x)).fit(disp=False).predict()[:, None]
    else:
        within = (x - x.groupby(table.t).transform("mean")).cov(ddof=2)
        z = x.to_numpy() @ np.linalg.cholesky(np.linalg.inv(within))
    total = np.linalg.norm(z[theirs["id"]] - z[theirs["match_id"]], axis=1).sum()
    assert len(plan.pairs) == len(theirs["id"])
    assert plan.pairs.distance.sum() == pytest.approx(total, rel=1e-6)


@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_pairs_without_replacement_have_matchs_estimate_and_error(r, estimand):
    table = cohort(estimand)
    options = {"geometry": "propensity", "estimator": "matching", "estimand": estimand}
    fit = cfmatch.match(table, **roles(table), **options, replace=False)
    code = """
    score <- fitted(glm(t ~ . - y, binomial, data))
    at <- order(score, decreasing = estimand == "ATT")  # Match serves the rows in order
    fit <- Matching::Match(data$y[at], data$t[at], score[at], estimand = estimand,
                           replace = FALSE, distance.tolerance = 1e-20)
    list(figures = c(fit$est, fit$se.standard))
    """
    expected = r(code, data=table, estimand=estimand)["figures"]
    assert [fit.estimate, fit.std_error] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("estimator", ["matching", "corrected"])
@pytest.mark.parametrize("estimand", ["ATT", "ATC"])
def test_sets_of_varying_size_have_the_sandwich_error_clustered_by_set(estimand, estimator):
    table = cohort(estimand)
    options = {"geometry": "mahalanobis", "estimator": estimator, "estimand": estimand, "k": 3}
    fit = cfmatch.match(table, **roles(table), **options, replace=False, propensity_caliper=0.2)
    rows = fit.matched_data()
    y, x = rows.y, sm.add_constant(rows[[*COVARIATES, "g"]])
    if estimator == "corrected":
        donors = rows.t == (estimand == "ATC")
        y = y - sm.WLS(y[donors], x[donors], rows.weight[donors]).fit().predict(x)
    model = sm.WLS(y, sm.add_constant(rows.t), rows.weight)
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": rows.set, "use_correction": False})
    assert rows.groupby("set").size().nunique() == 3
    assert fit.estimate == pytest.approx(expected.params.t, rel=1e-6)
    assert fit.std_error == pytest.approx(expected.bse.t, rel=1e-6)


@pytest.mark.parametrize("estimand", ["ATT", "ATE"])
def test_differences_between_exact_strata_do_not_count_as_noise(r, estimand):
    table = cohort("continuous")
    options = roles(table) | {"geometry": "propensity", "estimator": "matching"}
    table = table.assign(g=table.index % 4, y=table.y + 10 * (table.index % 4))
    fit = cfmatch.match(table, **options, estimand=estimand, exact=["g"])
    code = """
    X <- cbind(fitted(glm(t ~ a + b + c + d, binomial, data)), data$g)
    fit <- Matching::Match(data$y, data$t, X, estimand = estimand, exact = c(FALSE, TRUE),
                           Var.calc = 1, distance.tolerance = 1e-20)
    list(figures = c(fit$est, fit$se))
    """
    expected = r(code, data=table, estimand=estimand)["figures"]
    assert [fit.estimate, fit.std_error] == pytest.approx(expected, rel=1e-6)


def test_strata_of_two_have_the_paired_error_though_no_donor_has_a_twin():
    table = cohort("continuous").assign(t=lambda rows: rows.index % 2)
    options = roles(table) | {"geometry": "propensity", "estimator": "matching", "estimand": "ATE"}
    fit = cfmatch.match(table.assign(g=table.index // 2), **options, exact=["g"])
    gaps = table.y.diff()[1::2]
    assert fit.std_error == pytest.approx(gaps.std(ddof=0) / np.sqrt(len(gaps)))
