"""Every argument of every public call acts or is refused, on each path that the call can take.

A new argument fails here until it is given another value to try, or a reason to be idle.
"""

import dataclasses
import warnings
from functools import cache
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from conftest import simulate
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor

import cfmatch
from cfmatch import InputError
from cfmatch import geometry as g

# These never change a result, by design.
IDLE = {"threads", "progress"}
LINES = {"outcome_model": Ridge(), "propensity_model": LogisticRegression(), "folds": 3}


@cache
def table(seed=0):
    rng, found = np.random.default_rng(seed), simulate(seed, 180)
    found["g"], found["ward"] = rng.integers(3, size=180), rng.integers(30, size=180)
    found["u"], found["who"] = rng.permutation(found.t), np.arange(180) + 1000
    found["s"], found["r"] = found.m0.to_numpy() + rng.normal(size=(2, 180))
    return found


def seen(found):
    """Return all that a user can read of what a call gave."""
    if isinstance(found, pd.DataFrame | pd.Series):
        return found.to_csv()
    parts = [str(found)]
    for name in ("units", "pairs"):
        parts += [getattr(found, name).to_csv()] if hasattr(found, name) else []
    if isinstance(found, cfmatch.Representation):
        parts += [found.transform(table()).to_csv(), found.surrogate_index(table()).to_csv()]
    if isinstance(found, cfmatch.TrialResult):
        parts.append(found.targeting().to_csv())
    return "".join(parts)


def idle_arguments(call, usual, others, names=None):
    """Return the arguments whose other value gives the same result, and no refusal."""
    taken = {name for name, p in signature(call).parameters.items() if p.kind != p.VAR_KEYWORD}
    idle = set()
    with warnings.catch_warnings(action="ignore"):
        before = seen(call(**usual))
        for name in sorted(set(names or taken) - IDLE):
            assert usual.get(name) is not others[name], name
            try:
                idle |= {name} if seen(call(**usual | {name: others[name]})) == before else set()
            except InputError:
                continue
    return idle


OTHERS = {
    "data": table(1),
    "treatment": "u",
    "outcome": "s",
    "covariates": ["a", "b"],
    "treated": 0,
    "control": 1,
    "categorical": ["g"],
    "as_is": ["m1"],  # it acts only on a doubtful column, and an unused one is refused
    "id": "who",
    "missing": "guess",  # likewise, only where a value is missing
    "estimand": "ATC",
    "level": 0.8,
    "estimator": "matching",
    "geometry": "pca",
    "k": 2,
    "max_k": 3,
    "epsilon": 0.5,
    "abstain": 0.2,
    "replace": False,
    "method": "optimal",
    "exact": ["g"],
    "caliper": {"d": 0.2},
    "propensity_caliper": 0.01,
    "propensity_scale": "logit",
    "sampling_weights": "e",
    "cluster": "ward",
    "outcome_model": LinearRegression(),
    "propensity_model": LogisticRegression(C=0.01),
    "folds": 4,
    "repeats": 3,
    "seed": 1,
}
ROLES = {"data": table(), "treatment": "t", "covariates": ["a", "b", "c", "g"]}
PATHS = {
    "default": ({}, {}),
    "score": ({"geometry": "propensity"}, {}),
    "greedy": ({"geometry": "mahalanobis", "replace": False}, {"replace": True}),
    "optimal": (
        {"geometry": "euclidean", "method": "optimal"},
        {"method": "nearest", "replace": True},
    ),
    "fixed k": ({"geometry": "prognostic", "k": 3, "estimand": "ATE"}, {}),
}


@pytest.mark.parametrize("path", PATHS)
def test_match(path):
    usual, others = PATHS[path]
    usual = ROLES | LINES | {"outcome": "y", "repeats": 1} | usual
    assert not idle_arguments(cfmatch.match, usual, OTHERS | others)


@pytest.mark.parametrize("path", ["score", "greedy", "optimal"])
def test_design_and_analyze(path):
    usual, others = PATHS[path]
    # In a design the seed only settles ties, and the folds of a user's score.
    assert idle_arguments(cfmatch.design, ROLES | usual, OTHERS | others) <= {"seed"}
    plan = cfmatch.design(**ROLES | usual)
    assert not idle_arguments(plan.analyze, {"data": table(), "outcome": "y"} | LINES, OTHERS)


def test_match_arms():
    usual = ROLES | LINES | {"outcome": "y", "control": 0, "repeats": 1}
    assert not idle_arguments(cfmatch.match_arms, usual, OTHERS)
    assert not idle_arguments(cfmatch.match_arms, usual | {"k": 3}, OTHERS, ["max_k"])


@pytest.mark.parametrize("truth", [{}, {"mu0": "m0", "mu1": "m1"}])
def test_compare_geometries(truth):
    usual = ROLES | LINES | truth | {"outcome": "y", "geometries": ["auto", "euclidean"]}
    others = OTHERS | {"geometries": ["pca"], "mu0": "s", "mu1": "r", "y0": "s", "y1": "r"}
    names = {
        *signature(cfmatch.match).parameters,
        *signature(cfmatch.compare_geometries).parameters,
    }
    # No unit is listed, and the ids only order identical rows. Placebos use both arms alike.
    allowed = {"id"} if truth else {"id", "treated"}
    assert idle_arguments(cfmatch.compare_geometries, usual, others, names - {"options"}) <= allowed


SETTINGS = {
    "method": "metric",
    "model": DecisionTreeRegressor(max_depth=2),
    "target": "pseudo_outcome",
    "trees": 7,
    "min_leaf": 3,
    "dim": 2,
    "out_of_bag": False,
    "standardize": False,
    "components": 1,
    "scale": "logit",
    "columns": ["b"],
    "metric": "l2",
    "alpha": 0.9,
    "stretch": g.Stretch("metric"),
    "counterfactual": g.Counterfactual(effect_weight=2),
    "surface_weight": 3,
    "occ_weight": 3,
    "occ": g.OCC(LinearRegression()),
    "score": "treated",
    "propensity_weight": 2,
    "effect_weight": 2,
    "relative": False,
    "w0": 5,
    "w1": 5,
    "hidden": [4],
    "steps": 3,
    "learning_rate": 0.1,
    "sparsity": 9,
    "device": "nowhere",
    "metric_weight": 5,
    "forest": g.Forest(trees=5),
}
NETWORKS = [g.Autoencoder, g.PropensityNet, g.Neural, g.Distilled]


@pytest.mark.parametrize(
    "kind",
    [
        *(g.Stretch, g.OCC, g.Forest, g.Euclidean, g.PCA, g.Propensity, g.Coordinates),
        *(g.Hybrid, g.HybridOCC, g.Prognostic, g.Counterfactual),
        *(pytest.param(kind, marks=pytest.mark.heavy) for kind in NETWORKS),
    ],
)
def test_a_geometrys_settings(kind):
    def call(**settings):
        return cfmatch.match(**ROLES | LINES, outcome="y", repeats=1, geometry=kind(**settings))

    usual = {"columns": ["a", "c"]} if kind is g.Coordinates else {}
    usual |= {"steps": 60} if kind in NETWORKS else {}
    assert not idle_arguments(call, usual, SETTINGS, [f.name for f in dataclasses.fields(kind)])


HISTORY = {
    "history": table(),
    "covariates": ["a", "b", "c", "g"],
    "surrogates": ["s", "m1"],
    "outcome": "y",
}


@pytest.mark.parametrize(
    "method",
    [
        "linear",
        "pls",
        "ica",
        "raw",
        *(pytest.param(m, marks=pytest.mark.heavy) for m in ("prediction", "autoencoder")),
    ],
)
def test_pretrain(method):
    others = OTHERS | {"history": table(1), "surrogates": ["r"], "outcome": "m0", "method": "pca"}
    others |= {"dim": 1, "index": "forest", "surrogate_weight": 5, "epochs": 2, "device": "nowhere"}
    usual = HISTORY | {"method": method} | ({"epochs": 3} if len(method) > 6 else {})
    idle = idle_arguments(cfmatch.pretrain, usual, others | {"as_is": ["d"]})
    # The methods in closed form draw nothing at random.
    assert idle <= ({"seed"} if method in ("linear", "pls", "raw") else set())


@pytest.mark.parametrize("target", ["outcome", "index"])
def test_trial_cate_and_diagnose(target):
    history = cfmatch.pretrain(**HISTORY, method="linear")
    others = OTHERS | {"trial": table(2), "outcome": "r", "strata": "g", "learner": "guess"}
    others |= {"representation": cfmatch.pretrain(**HISTORY, method="pca"), "as_is": ["d"]}
    others["target"] = "index" if target == "outcome" else "outcome"
    usual = {"trial": table(1), "representation": history, "treatment": "t", "target": target}
    assert not idle_arguments(cfmatch.trial_cate, usual, others)
    usual = {"trial": table(1)} | ({"treatment": "t"} if target == "outcome" else {})
    assert not idle_arguments(history.diagnose, usual, others | {"history": table(2)})


@pytest.mark.parametrize("replace", [True, False])
def test_a_results_methods(replace):
    fit = cfmatch.match(**ROLES | LINES, outcome="y", geometry="mahalanobis", replace=replace)
    others = {"squares": True, "interactions": True, "data": table(1), "by_set": True, "id": 1001}
    others |= {"weight": "w", "set": "pair", "column": "ward", "groups": 3, "table": table(1)}
    others |= {"outcome_share": 0.2, "treatment_share": 0.2, "rho": 0.5, "benchmarks": ["a"]}
    for call, usual in (
        (fit.balance, {}),
        (fit.matched_data, {}),
        (fit.by, {"column": "g"}),
        (fit.heterogeneity, {}),
        (fit.sensitivity, {}),
        (fit.predict, {"table": table()}),
    ):
        assert not idle_arguments(call, usual, others), call.__name__
