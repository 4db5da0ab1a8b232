import pickle
from dataclasses import replace
from functools import cache
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from conftest import COVARIATES, match, simulate
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA as ReferencePCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from cfmatch import InputError, datasets
from cfmatch import geometry as g
from cfmatch.cohort import Cohort, Roles
from cfmatch.errors import CfmatchWarning
from cfmatch.geometry.diagonal import smoothing_loss
from cfmatch.geometry.forest import Partitions
from cfmatch.geometry.samples import bounded_rows, bounded_sample
from cfmatch.learn import Learning, Workers, fit_nuisances, serial_blas
from cfmatch.learn.crossfit import Training
from cfmatch.learn.occ import pseudo_outcomes
from cfmatch.neighbors import Points
from cfmatch.neighbors.placebo import placebo_errors

BLIND = [g.Euclidean(), g.Mahalanobis(), g.PCA(2), g.Propensity()]
LEARNED = [
    g.Prognostic(),
    g.Effect(),
    g.Counterfactual(),
    g.Stretch(),
    g.Stretch("metric"),
    g.Stretch(model=Lasso(0.02)),
    g.Hybrid(),
    g.RawOCC(),
    g.OCC(KNeighborsRegressor(15)),
    g.HybridOCC(occ=g.OCC(KNeighborsRegressor(15), "pseudo_outcome")),
    g.Forest(trees=15),
]


@pytest.fixture(autouse=True)
def one_blas_thread():
    with serial_blas():
        yield


def cohort_of(table, covariates=COVARIATES, **roles):
    return Cohort.from_table(table, Roles("t", "y", covariates, **roles))


def learned(cohort, model=None, threads=1):
    return fit_nuisances(cohort, Learning(model, repeats=1, workers=Workers(threads)))


@cache
def linear_case(unit=1.0, shuffled=False, threads=1):
    table = simulate(n=200)
    table = table.assign(y=unit * table.y, w=1 + np.arange(200) % 3)
    table = table.sample(frac=1, random_state=0) if shuffled else table
    cohort = cohort_of(table, sampling_weights="w")
    return cohort, learned(cohort, LinearRegression(), threads)


@cache
def simulated(design, linear=False):
    sample = getattr(datasets, design)(0)
    table = pd.DataFrame(sample.x).add_prefix("x")
    cohort = cohort_of(table.assign(t=sample.arm, y=sample.y), list(table))
    truth = np.column_stack([sample.mu0, sample.mu1])[cohort.rows]
    return cohort, learned(cohort, Ridge() if linear else None), truth


def distances(points):
    return cdist(points.z, points.z, {"l1": "cityblock", "l2": "euclidean"}[points.metric])


def oracle_distance(points, cohort, truth):
    apart = np.where(cohort.arm[:, None] == cohort.arm, np.inf, distances(points))
    nearest = np.argpartition(apart, 5, axis=1)[:, :5]
    return np.abs(truth[nearest] - truth[:, None]).sum(axis=2).mean()


@pytest.fixture
def mixed():
    """A table with a category, and its full-rank design in the cohort's order."""
    table = simulate(n=200).assign(site=list("pqrs") * 50)
    cohort = cohort_of(table, [*COVARIATES, "site"])
    design = pd.get_dummies(table[[*COVARIATES, "site"]], drop_first=True, dtype=float)
    return cohort, design.to_numpy()[cohort.rows]


def test_mahalanobis_uses_the_pooled_covariance_despite_a_full_set_of_levels(mixed):
    cohort, x = mixed
    pooled = sum(np.cov(x[side].T) * (side.sum() - 1) for side in (cohort.arm, ~cohort.arm)) / 198
    expected = cdist(x, x, "mahalanobis", VI=np.linalg.inv(pooled))
    assert np.allclose(distances(g.Mahalanobis().embed_blind(cohort, Learning()).points), expected)


@pytest.mark.parametrize("columns", [6, 60])
def test_pca_agrees_with_scikit_learn(columns):
    x = pd.DataFrame(
        np.random.default_rng(0).normal(size=(40, columns)) * np.arange(1, columns + 1)
    )
    cohort = cohort_of(x.assign(t=[0, 1] * 20, y=np.arange(40.0)), list(x))
    z = ReferencePCA(3, svd_solver="full").fit_transform(x.to_numpy()[cohort.rows])
    points = g.PCA(3, standardize=False).embed_blind(cohort, Learning()).points
    assert np.allclose(distances(points), cdist(z, z))
    if columns > 40:
        with pytest.raises(InputError, match="60 columns, and 40 rows"):
            g.Mahalanobis().embed_blind(cohort, Learning())


def test_the_propensity_is_the_maximum_likelihood_fit(mixed):
    cohort, x = mixed
    fit = sm.Logit(cohort.arm, sm.add_constant(x)).fit(disp=False, tol=1e-12)
    for scale, expected in (("probability", fit.predict()), ("logit", fit.fittedvalues)):
        z = g.Propensity(scale).embed_blind(cohort, Learning()).points.z
        assert np.abs(z[:, 0] - expected).max() < 1e-10


@pytest.mark.parametrize("complete", [True, False])
def test_separation_gives_a_penalised_score_and_a_warning(table, complete):
    if complete:
        table["t"] = (table.a + table.b > 0).astype(int)
    else:
        table["d"] = (table.t == 0) & (table.d > 1)
    cohort = cohort_of(table)
    with pytest.warns(CfmatchWarning, match="penalised"):
        z = g.Propensity("logit").embed_blind(cohort, Learning()).points.z
    penalised = LogisticRegression().fit(cohort.x, cohort.arm).decision_function(cohort.x)
    assert np.corrcoef(z[:, 0], penalised)[0, 1] > 0.98


@pytest.mark.parametrize("geometry", BLIND[1:], ids=repr)
def test_a_weight_counts_as_copies_of_the_row(geometry):
    table = simulate(n=90).assign(w=[1, 2, 3] * 30)
    copies = table.loc[table.index.repeat(table.w)]
    geometry = replace(geometry, standardize=False) if geometry.name == "pca" else geometry
    found = []
    for rows, weights in ((table, "w"), (copies, None)):
        cohort = cohort_of(rows, sampling_weights=weights)
        first = np.unique(rows.index[cohort.rows], return_index=True)[1]
        apart = distances(geometry.embed_blind(cohort, Learning()).points)[np.ix_(first, first)]
        found.append(apart / apart.mean())
    assert np.allclose(*found)


@pytest.mark.parametrize("geometry", BLIND, ids=repr)
def test_blind_geometries_need_no_outcome(table, geometry):
    blind = Cohort.from_table(table, Roles("t", None, COVARIATES))
    assert not geometry.uses_outcomes
    expected = geometry.embed_blind(cohort_of(table), Learning()).points.z
    assert np.array_equal(geometry.embed_blind(blind, Learning()).points.z, expected)


def test_coordinates_match_on_the_given_columns(table):
    fit = match(table, geometry=g.Coordinates(["m0", "m1"]), outcome_model=Ridge(), threads=1)
    treated, controls = (table.loc[table.t == arm, ["m0", "m1"]] for arm in (1, 0))
    expected = controls.index[cdist(treated, controls, "cityblock").argmin(axis=1)]
    assert fit.pairs.sort_values("id").match_id.tolist() == expected.tolist()


def test_surface_geometries_follow_their_equations():
    cohort, nuisances = linear_case()
    (mu0, mu1), e = nuisances.own.mu.T, nuisances.own.propensity
    for geometry, expected in [
        (g.Prognostic(), [mu0]),
        (g.Effect(), [mu1 - mu0]),
        (g.Counterfactual(2, 3, 5, relative=False), [2 * mu0, 3 * mu1, 5 * e]),
    ]:
        assert np.allclose(geometry.embed(cohort, nuisances).points.z.T, expected)


def test_pseudo_outcomes_differ_by_the_aipw_score():
    cohort, nuisances = linear_case()
    (mu0, mu1), e, a, y = nuisances.own.mu.T, nuisances.own.propensity, cohort.arm, cohort.y
    score = mu1 - mu0 + a * (y - mu1) / e - ~a * (y - mu0) / (1 - e)
    assert np.allclose(np.diff(pseudo_outcomes(cohort, nuisances))[:, 0], score)


@pytest.mark.parametrize("geometry", LEARNED, ids=repr)
def test_units_row_order_and_threads_change_no_geometry(geometry):
    first, second = (
        distances(geometry.embed(*case).points)
        for case in (linear_case(), linear_case(1234.5, shuffled=True, threads=2))
    )
    assert np.allclose(first / first.mean(), second / second.mean())


@pytest.mark.parametrize("geometry", BLIND + LEARNED, ids=repr)
def test_a_pickled_map_places_the_cohort_at_its_points(geometry):
    cohort, nuisances = linear_case()
    embedding = geometry.embed(cohort, nuisances)
    if geometry.name == "occ_raw":
        assert embedding.place is None
        return
    z, placed = embedding.points.z, pickle.loads(pickle.dumps(embedding.place))(nuisances.own)
    if geometry.name in ("occ", "hybrid_occ", "forest"):  # new rows use every fold or tree
        assert np.corrcoef(placed.ravel(), z.ravel())[0, 1] > 0.8
    else:
        assert np.allclose(placed, z)


def test_placebo_errors_agree_with_brute_force():
    cohort, _ = linear_case()
    points = Points(cohort.x, "l2")
    apart = np.where(cohort.arm[:, None] == cohort.arm, distances(points), np.inf)
    nearest = np.argsort(apart, axis=1)[:, 1:4]
    predicted = np.average(cohort.y[nearest], axis=1, weights=cohort.weights[nearest])
    assert np.allclose(placebo_errors(points, cohort, k=3), (cohort.y - predicted) ** 2)


def test_a_bounded_sample_keeps_a_rare_arm_and_its_share():
    cohort = cohort_of(simulate(n=1000).assign(t=np.arange(1000) < 30))
    data = bounded_sample(cohort, bounded_rows(cohort, 100), cohort.y, 0)
    assert np.bincount(data.arm).tolist() == [100, 30]
    assert np.average(data.arm, weights=data.weights) == pytest.approx(0.03)


def test_the_metric_gradient_is_right():
    cohort, _ = linear_case()
    data = Training(cohort.x, cohort.arm, cohort.y, cohort.weights, 0)
    stretch = np.array([0.3, 1.0, 0.6, 0.1])
    expected = approx_fprime(stretch, lambda s: smoothing_loss(s, data)[0])
    assert np.allclose(smoothing_loss(stretch, data)[1], expected, rtol=1e-4)


@pytest.mark.parametrize(
    "stretch",
    [g.Stretch(), g.Stretch("metric"), g.Stretch(model=RandomForestRegressor(10))],
    ids=repr,
)
def test_stretch_weights_name_the_columns_that_matter(stretch):
    weights = stretch.embed(*linear_case()).learned
    assert sorted(weights) == COVARIATES
    assert sum(weights.values()) == pytest.approx(1)
    assert weights["d"] < 0.25 * min(weights["a"], weights["b"])


def test_at_full_rank_squared_forest_distance_is_one_minus_proximity():
    cohort, nuisances = linear_case()
    geometry = g.Forest(trees=8, dim=1000, out_of_bag=False)
    leaves = geometry._grow(cohort, nuisances, bounded_rows(cohort, 200)).apply(cohort.x)
    proximity = (leaves[:, None] == leaves).mean(axis=2)
    assert np.allclose(distances(geometry.embed(cohort, nuisances).points) ** 2, 1 - proximity)


@pytest.mark.heavy
@pytest.mark.parametrize("module", ["grf", "dml"])
def test_an_econml_forest_is_copied_and_gives_its_own_leaves(module):
    econml = import_module(f"econml.{module}")
    if module == "grf":
        model = econml.CausalForest(n_estimators=8)
    else:
        model = econml.CausalForestDML(model_y=Ridge(), model_t=Ridge(), n_estimators=8)
    cohort, nuisances = linear_case()
    forest = g.Forest(model)._grow(cohort, nuisances, bounded_rows(cohort, 200))
    leaves, indicators = forest.apply(cohort.x), Partitions.of(forest).indicators(cohort.x)
    assert np.array_equal((indicators @ indicators.T).toarray(), (leaves[:, None] == leaves).sum(2))
    assert model.random_state is None
    first, second = (g.Forest(model).embed(cohort, nuisances).points.z for _ in range(2))
    assert np.array_equal(first, second)


@pytest.mark.parametrize("design", ["nuisance", "equal_effect", "misspecified"])
def test_geometries_aimed_at_the_surfaces_beat_raw_matching_by_a_quarter(design):
    cohort, nuisances, truth = simulated(design)
    raw = oracle_distance(g.Euclidean().embed(cohort, nuisances).points, cohort, truth)
    for geometry in (g.Stretch(), g.Stretch("metric"), g.Hybrid(), g.OCC()):
        points = geometry.embed(cohort, nuisances).points
        assert oracle_distance(points, cohort, truth) < 0.75 * raw, geometry


def test_denoised_occ_halves_the_regret_of_linear_surfaces():
    cohort, nuisances, truth = simulated("misspecified", linear=True)
    best, direct, denoised = (
        oracle_distance(points, cohort, truth)
        for points in (
            Points(truth),
            Points(nuisances.own.mu),
            g.OCC().embed(cohort, nuisances).points,
        )
    )
    assert denoised - best < 0.5 * (direct - best)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: g.Euclidean("yes"), "standardize"),
        (lambda: g.PCA(0), "components"),
        (lambda: g.Propensity("odds"), "'logit'"),
        (lambda: g.Coordinates([]), "Name the columns"),
        (lambda: g.Coordinates("a", "cosine"), "metric"),
        (lambda: g.Prognostic("both"), "score"),
        (lambda: g.Counterfactual(0, 0), "both 0"),
        (lambda: g.Counterfactual(propensity_weight=float("nan")), "propensity_weight"),
        (lambda: g.Stretch("metric", Ridge()), "fits no model"),
        (lambda: g.Stretch(model=KNeighborsRegressor()), "feature_importances_"),
        (lambda: g.Hybrid(-1), "alpha"),
        (lambda: g.HybridOCC(stretch="stretch"), "Stretch"),
        (lambda: g.OCC(Ridge), "scikit-learn estimator"),
        (lambda: g.Forest(Ridge()), "CausalForest"),
        (lambda: g.Forest(dim=0), "dim"),
    ],
)
def test_a_bad_setting_is_refused_at_once(build, message):
    with pytest.raises(InputError, match=message):
        build()
