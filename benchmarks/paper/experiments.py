"""One draw of each experiment. The paper's rows use its models; the default uses its own."""

from typing import Any

import pandas as pd
from boosted import FIXED, Study
from cate_peers import dr_learner
from common import ORACLE, K, compare, match_everyone, pehe
from lightgbm import LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from cfmatch import datasets, geometry
from cfmatch._types import Floats
from cfmatch.datasets import Sample
from cfmatch.geometry import Geometry
from paper import published
from paper.published import Table

DEFAULT, DEFAULT_CATE = "cfmatch default", "cfmatch default, cate"
BOOSTED = {
    "outcome_model": LGBMRegressor(n_estimators=120, num_leaves=8, **FIXED),
    "propensity_model": LogisticRegression(max_iter=1000),
    "repeats": 1,
}
LINEAR = BOOSTED | {"outcome_model": Ridge()}


def eq_16(effect_weight: float = 0.0) -> Geometry:
    return geometry.Counterfactual(
        propensity_weight=1.0, relative=False, effect_weight=effect_weight
    )


# The paper asks for "a richer fixed nonlinear basis" and does not name it.
_BASIS = make_union(SplineTransformer(n_knots=4), PolynomialFeatures(2, include_bias=False))
_DENOISED = geometry.OCC(make_pipeline(_BASIS, RidgeCV((1, 10, 100, 1000))), "pseudo_outcome")
GEOMETRIES = {
    "Oracle": ORACLE,
    "Raw": geometry.Euclidean(),
    "PCA": geometry.PCA(),
    "Propensity": geometry.Propensity(),
    "Prognostic": geometry.Prognostic(),
    "Effect": geometry.Effect(),
    "Counterfactual": eq_16(),
    "MALTS-style": geometry.Stretch("metric"),
    "Model-to-Match-style": geometry.Stretch("importance"),
    "Hybrid": geometry.Hybrid(stretch=geometry.Stretch("metric"), counterfactual=eq_16()),
    "Forest proximity": geometry.Forest(),
    "Distilled, α = 0.25": geometry.Distilled(alpha=0.25),
    "Distilled, forest alone": geometry.Distilled(alpha=1.0),
    "Raw OCC": geometry.RawOCC(),
    "Denoised OCC": _DENOISED,
    "Hybrid OCC": geometry.HybridOCC(occ=_DENOISED),
}


def _geometries(*tables: Table) -> dict[str, Geometry]:
    names = [name for table in tables for name in table.figures]
    return {name: GEOMETRIES[name] for name in names if name in GEOMETRIES}


def _scores(
    sample: Sample, geometries: dict[str, Geometry], k: int = K, models: dict[str, Any] = BOOSTED
) -> pd.DataFrame:
    default = compare(sample, {DEFAULT: geometry.Auto()}, k)
    return pd.concat([compare(sample, geometries, k, **models), default])


def nuisance_columns(seed: int) -> dict[Table, pd.DataFrame]:
    table, columns = published.TABLE_2, {}
    for dims in table.columns:
        sample = datasets.nuisance(seed, nuisance_dims=dims)
        columns[dims] = _scores(sample, _geometries(table))["pehe_matching"]
        columns[dims]["DR-learner"] = pehe(sample, dr_learner(Study(sample)))
    return {table: pd.DataFrame(columns)}


def equal_effects(seed: int) -> dict[Table, pd.DataFrame]:
    sample = datasets.equal_effect(seed)
    tables, by_k, sweep = (published.TABLE_3, published.TABLE_4), published.TABLE_5, published.SWEEP
    weighted = {str(weight): eq_16(weight) for weight in sweep.columns}
    scores = _scores(sample, _geometries(*tables) | weighted)
    forest = RandomForestRegressor(100, min_samples_leaf=10, max_features=1 / 3, random_state=0)
    scores.loc["Forest's own CATE", "pehe_matching"] = pehe(
        sample, dr_learner(Study(sample), forest)
    )
    regrets = {
        k: (scores if k == K else _scores(sample, _geometries(by_k), k))["cnr_realized"]
        for k in by_k.columns
    }
    swept = scores.loc[list(weighted), ["pehe_matching", "cnr_realized"]].set_axis(sweep.columns)
    found = dict.fromkeys(tables, scores) | {by_k: pd.DataFrame(regrets)}
    return {t: frame.loc[[*t.figures, DEFAULT]] for t, frame in found.items()} | {sweep: swept.T}


def misspecification(seed: int) -> dict[Table, pd.DataFrame]:
    table = published.TABLE_7
    ours = {
        "OCC, the basis on the correction": geometry.OCC(_DENOISED.model),
        "cfmatch default OCC": geometry.OCC(),
    }
    return {table: _scores(datasets.misspecified(seed), _geometries(table) | ours, 1, LINEAR)}


def _effect_errors(sample: Sample, table: Table) -> pd.DataFrame:
    """The PEHE of each method's unit effects, and the error of their mean."""
    effects: dict[str, Floats] = {
        name: match_everyone(sample, geometry=each, **BOOSTED).units["effect"]
        for name, each in _geometries(table).items()
    }
    default = match_everyone(sample).units
    effects["DR-learner"] = dr_learner(Study(sample))
    effects |= {DEFAULT: default["effect"], DEFAULT_CATE: default["cate"]}
    truth = (sample.mu1 - sample.mu0).mean()
    errors = {name: (pehe(sample, tau), abs(tau.mean() - truth)) for name, tau in effects.items()}
    return pd.DataFrame.from_dict(errors, orient="index", columns=["PEHE", "ATE error"])


def hidden_confounder(seed: int) -> dict[Table, pd.DataFrame]:
    table = published.HIDDEN
    samples = datasets.nuisance(seed, nuisance_dims=20), datasets.hidden_confounding(seed)
    errors = pd.concat([_effect_errors(sample, table) for sample in samples], axis=1)
    return {table: errors.set_axis(table.columns, axis=1)}


def ihdp(sample: Sample) -> dict[Table, pd.DataFrame]:
    return {published.TABLE_6: _effect_errors(sample, published.TABLE_6)}


SIMULATED = (nuisance_columns, equal_effects, hidden_confounder, misspecification)
