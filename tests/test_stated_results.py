"""A result is what its arguments asked for, and says whose effect it is and how it was found."""

import io
import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import COVARIATES, match, simulate
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor, VotingClassifier
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import cfmatch
from cfmatch import CfmatchWarning, InputError

QUICK = {"outcome_model": Ridge(), "propensity_model": LogisticRegression(), "folds": 3}
PAIRS = {"geometry": "propensity", "replace": False, "estimator": "matching"}


def design(table, **options):
    return cfmatch.design(table, **{"treatment": "t", "covariates": COVARIATES} | options)


def curved(n=3000):
    """The score is a function of a², which a logistic regression on a cannot see."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=COVARIATES)
    table["e"] = 0.05 + 0.6 / (1 + np.exp(2.5 - 1.5 * table.a**2))
    table["t"] = (rng.random(n) < table.e) * 1
    return table.assign(y=table.a**2 + table.t + rng.normal(size=n) / 2)


SCORES = ["e", make_pipeline(PolynomialFeatures(2), LogisticRegression())]


@pytest.mark.parametrize("model", SCORES, ids=["column", "classifier"])
def test_the_geometry_the_caliper_and_a_design_use_the_users_score(model, tmp_path):
    table, rules = curved(), {"propensity_model": model, "propensity_caliper": 0.05}
    fit = match(table, geometry="propensity", outcome_model=Ridge(), **rules)
    assert fit.estimate == pytest.approx(1, abs=0.15)
    other = match(table, geometry="euclidean", outcome_model=Ridge(), **rules)
    for found in (fit, other):
        score, pairs = found.units.propensity.to_numpy(), found.pairs
        assert found.units.score.to_numpy() == pytest.approx(score)
        assert np.abs(score[pairs.id] - score[pairs.match_id]).max() <= 0.05 * score.std(ddof=1)
    design(table.drop(columns="y"), **rules).save(tmp_path / "plan")
    plan = cfmatch.load(tmp_path / "plan")
    pd.testing.assert_frame_equal(plan.pairs, fit.pairs)
    analysed = plan.analyze(table, "y", outcome_model=Ridge())
    assert analysed.estimate == pytest.approx(fit.estimate)
    assert "propensity_model" in str(analysed)
    assert fit.predict(table[:20]).status.eq("matched").any()


def test_a_score_that_nothing_would_read_or_that_never_varies_is_refused(table):
    with pytest.raises(InputError, match="give it to analyze"):
        design(table, geometry="mahalanobis", propensity_model="e")
    with pytest.raises(InputError, match="same score"):
        design(table, propensity_model=0.5)
    with pytest.raises(InputError, match="was given the propensity"):
        design(table, propensity_model="e").analyze(table, "y", propensity_model=0.5)


WRAPPED = {
    "search": GridSearchCV(LogisticRegression(), {"C": [1, 10]}, cv=2, scoring="neg_log_loss"),
    "choice of a search": make_pipeline(
        StandardScaler(),
        GridSearchCV(DummyRegressor(strategy="constant"), {"constant": [0.3, 0.03]}, cv=2),
    ),
    "stack": StackingRegressor([("line", Ridge())], Ridge(), cv=2),
    "vote": VotingClassifier([("logit", LogisticRegression())], voting="soft"),
    "target": TransformedTargetRegressor(Ridge()),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_sampling_weights_reach_a_wrapped_model(name):
    table = simulate(0, 900)
    table["y"] = (np.arange(900) % 10 < 3) * 1
    table["w"] = np.where(table.y, 0.03 / 0.3, 0.97 / 0.7)
    fit = match(table, **QUICK | {"outcome_model": WRAPPED[name]}, sampling_weights="w", k=1)
    assert fit.predict(table[:1]).cate.notna().all()
    assert fit.units.mu0.mean() == pytest.approx(0.03, abs=0.02)


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsRegressor(),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1]}),
        GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [3]}),
        StackingRegressor([("near", KNeighborsRegressor())]),
        CalibratedClassifierCV(make_pipeline(StandardScaler(), LogisticRegression())),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_that_would_drop_the_weights_is_refused_by_every_call(table, model):
    roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "sampling_weights": "e"}
    for call in (
        lambda: cfmatch.match(table, **roles, propensity_model=model),
        lambda: cfmatch.match_arms(table, **roles, control=0, outcome_model=model),
        lambda: cfmatch.compare_geometries(table, **roles, outcome_model=model),
        lambda: design(table, sampling_weights="e").analyze(table, "y", outcome_model=model),
    ):
        with pytest.raises(InputError, match="cannot take sampling weights"):
            call()


def test_a_models_inner_folds_hold_out_no_whole_level():
    rng = np.random.default_rng(0)
    site, t = rng.integers(12, size=2400), rng.integers(2, size=2400)
    levels, effects = rng.normal(0, 2, (2, 12))
    y = levels[site] + t * effects[site] + rng.normal(size=2400) / 2
    table = pd.DataFrame({"site": site, "t": t, "y": y})
    models = QUICK | {"outcome_model": LassoCV(cv=5), "propensity_model": 0.5}
    fit = match(table, covariates=["site"], categorical=["site"], **models)
    assert np.abs(fit.units.cate - effects[site]).max() < 0.3


def test_the_seed_reaches_a_shuffled_splitter_and_leaves_the_users_own_alone(table):
    splitter = KFold(3, shuffle=True)
    model = StackingRegressor([("near", KNeighborsRegressor())], cv=splitter)
    first, second = (match(table, **QUICK | {"outcome_model": model}) for _ in range(2))
    assert first.estimate == second.estimate
    assert splitter.random_state is None


class FirstColumn(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        return self

    def predict(self, x):
        return x[:, 0]


def test_a_users_model_gets_the_columns_as_they_were_listed(table):
    table["common"] = table.d > -1
    for first in ("common", *COVARIATES):
        listed = list(dict.fromkeys([first, *COVARIATES]))
        fit = match(table, **QUICK | {"outcome_model": FirstColumn()}, covariates=listed)
        assert fit.units.mu0.corr(table[first]) == pytest.approx(1)


def test_a_geometrys_model_and_raw_dimensions_follow_the_listing_too(table):
    table["common"] = table.d > -1
    table["y"] += 9 * table.common
    listed, positive = ["c", "common", "a"], Ridge(positive=True)
    fit = match(
        table, **QUICK, covariates=listed, geometry=cfmatch.geometry.Stretch(model=positive)
    )
    assert fit.geometry_weights.index[0] == "common"
    raw = cfmatch.pretrain(table, covariates=listed, surrogates=["m0"], outcome="y", method="raw")
    for dimension, name in zip(raw.transform(table).to_numpy().T, listed, strict=True):
        assert np.corrcoef(dimension, table[name])[0, 1] == pytest.approx(1)


def test_dropping_rows_names_who_is_left_and_counts_losses_by_arm(table, tmp_path):
    table.loc[table.a > 0.5, "y"] = np.nan
    controls, treated = np.bincount(table.t[table.y.isna()])
    left = f"the {400 - controls - treated} of 400 units that have a known outcome"
    losses = f"{controls} with t = 0, {treated} with t = 1"
    roles = {"treatment": "t", "outcome": "y", "covariates": COVARIATES, "missing": "drop"}
    for fit in (
        cfmatch.match(table, **roles, **QUICK, estimand="ATE"),
        cfmatch.match_arms(table, **roles, **QUICK, control=0),
        design(table, estimand="ATE", k=40).analyze(table, "y", missing="drop", **QUICK),
    ):
        assert fit.estimand == f"effect on {left}"
        assert any(losses in note for note in fit.notes)
        assert f"{left} (not the ATE)" in " ".join(str(fit).split())
        assert "everyone (ATE)" not in fit.report(tmp_path / "r.html").read_text("utf-8")
    only_controls = table.assign(y=table.y.fillna(table.m1.where(table.t == 1)))
    assert cfmatch.match(only_controls, **roles, **QUICK).estimand == "ATT"
    unassigned = table.assign(t=table.t.mask(table.index < 9))
    assert "known treatment" in design(unassigned, missing="drop").estimand


def history_and_trial(rare):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1100, 4)), columns=COVARIATES)
    table["s"] = table.a + rng.normal(size=1100)
    table["y"] = (table.s > 3.6) * 1 if rare else table.s + rng.normal(size=1100)
    trial = table[1000:].assign(t=np.arange(100) % 2)
    roles = {"covariates": COVARIATES, "surrogates": ["s"], "outcome": "y", "method": "linear"}
    return cfmatch.pretrain(table[:1000], **roles, index="forest" if rare else "linear"), trial


def test_a_trial_with_losses_does_not_say_that_it_needs_nothing_more():
    history, trial = history_and_trial(rare=False)
    assert "needs nothing more" in str(cfmatch.trial_cate(trial, history, treatment="t"))
    trial = trial.assign(y=trial.y.mask((trial.t == 1) & (np.arange(100) < 30)))
    fit = cfmatch.trial_cate(trial, history, treatment="t", missing="drop")
    assert fit.estimand == "effect on the 85 of 100 units that remain"
    assert "needs nothing more" not in str(fit)
    assert "15 with t = 1" in fit.notes[0]


def test_surrogates_that_are_set_aside_are_announced_and_can_be_kept():
    history, trial = history_and_trial(rare=False)
    trial = trial.assign(s=trial.s + 20)
    with pytest.warns(CfmatchWarning, match="'s' is unlike the history's"):
        assert "as_is=['s']" in cfmatch.trial_cate(trial, history, treatment="t").notes[0]
    assert cfmatch.trial_cate(trial, history, treatment="t", target="index", as_is=["s"]).std_error


def test_a_forest_that_foretells_no_event_gives_the_error_of_two_events_in_each_arm():
    history, trial = history_and_trial(rare=True)
    trial = trial.assign(s=trial.s.clip(upper=1)).drop(columns="y")
    fit = cfmatch.trial_cate(trial, history, treatment="t")
    assert fit.std_error >= 0.99 * np.sqrt(2 * (2 / 54) * (52 / 54) / 50)
    for table in (fit.targeting().filter(like="conf_"), fit.units.filter(like="cate_")):
        assert (table.iloc[:, 1] - table.iloc[:, 0] > 0.05).all()


def test_no_interval_has_zero_width(table):
    table["y"] = np.where((table.t == 0) & (table.a < -2), 5.0 + table.b, 0.0)
    table["half"] = table.d > 0
    with pytest.warns(CfmatchWarning, match="no measure of its error"):
        fit = match(table, **PAIRS, caliper={"a": 0.05}, exact=["half"], folds=3)
    assert (fit.estimate, fit.conf_int, fit.p_value) == (0, (-np.inf, np.inf), 1)
    assert (fit.estimates.conf_low < fit.estimates.conf_high).all()
    assert not (fit.units.effect_low == fit.units.effect_high).any()
    assert set(fit.by("half").status) == {"constant outcome"}
    assert "inf" in str(fit)


@pytest.mark.parametrize("replace", [False, True])
def test_subgroups_of_exact_pairs_are_the_pairs_own_differences(table, replace):
    table["size"] = pd.qcut(table.c, 3, labels=["small", "middle", "large"])
    fit = match(table, **PAIRS | {"replace": replace}, exact=["size"], outcome_model=Ridge())
    pairs, found = fit.pairs, fit.by("size")
    gaps = pd.Series(table.y[pairs.id].to_numpy() - table.y[pairs.match_id].to_numpy())
    within = gaps.groupby(table["size"][pairs.id].to_numpy())
    assert found.estimate.to_dict() == pytest.approx(within.mean().to_dict())
    assert found.n_treated.to_dict() == within.size().to_dict()
    if not replace:
        assert found.std_error.to_dict() == pytest.approx(within.sem().to_dict(), rel=0.02)
    assert set(found.estimator) == {fit.estimator} == {"matching"}
    assert set(fit.by("d").estimator) == {"aipw"}


def mixed(seed, n=300):
    rng, table = np.random.default_rng(seed), simulate(seed, n)
    table["sex"] = rng.permutation(np.arange(n) % 2)
    table["site"] = rng.permutation(np.arange(n) % [4, 25][seed % 2]).astype(str).astype(object)
    table["site"] = "s" + table.site
    table["total"] = table.a + table.b
    table["c"] = table.c.mask(rng.random(n) < 0.1)
    return table.assign(y=table.y + table.sex + table.site.str[1].astype(int) / 4)


@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_covariates_and_the_names_of_levels_change_nothing(seed):
    rng, table = np.random.default_rng(seed), mixed(seed)
    names = [*COVARIATES, "sex", "site", "total"]
    levels = table.site.unique()
    renamed = table.assign(
        site=table.site.map(dict(zip(levels, rng.permutation(levels), strict=True))),
        sex=table.sex.map({0: "woman", 1: "man"}),
    )
    first = match(table, covariates=names, folds=3)
    second = match(renamed, covariates=names[::-1], folds=3)
    assert (second.estimate, second.std_error) == pytest.approx((first.estimate, first.std_error))
    pd.testing.assert_frame_equal(first.units, second.units, rtol=1e-5)
    assert first.pairs.match_id.equals(second.pairs.match_id)


def test_tied_donors_do_not_turn_on_names_or_order():
    table = mixed(0, 600).assign(a=lambda t: t.a > 0, home=np.arange(600) // 6)
    renamed = table.assign(site=table.site.str[::-1] + "x", a=~table.a, home=-table.home)
    for rules in ({}, {"exact": ["home"]}):
        first = design(table, covariates=["a", "site"], replace=False, **rules)
        second = design(renamed, covariates=["site", "a"], replace=False, **rules)
        assert first.pairs.match_id.equals(second.pairs.match_id)


def test_matched_data_warns_if_and_only_if_the_outcome_shaped_the_matches(fit, table):
    with pytest.warns(CfmatchWarning, match="standard errors would be wrong"):
        fit.matched_data()
    blind = match(table, geometry="mahalanobis", **QUICK)
    with warnings.catch_warnings(action="error"):
        assert len(blind.matched_data())


def test_a_method_that_gives_way_to_another_is_recorded(table):
    def notes(data, **options):
        return " ".join(match(data, **{"outcome_model": Ridge(), "folds": 3} | options).notes)

    assert notes(table, geometry="mahalanobis") == ""
    few = table.assign(cell=np.where(table.index < 9, 0, 1 + table.t))
    assert "use a logistic regression" in notes(few, **QUICK, exact=["cell"])
    assert "does not hold" in notes(table, propensity_model="e", caliper={"d": 0.005})
    steep = cfmatch.geometry.Coordinates(["c"])
    assert "correction's slopes" in notes(table.assign(a=table.a + table.t), geometry=steep)
    assert "under five events" in notes(table.assign(y=table.d > 2.3))
    assert "too few to cross-fit" in notes(table[:16], geometry="euclidean", outcome_model=None)


def skewed(seed, n=1000):
    """Weak overlap, skewed noise, and one effect for everyone."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=COVARIATES)
    table["t"] = rng.random(n) < 1 / (1 + np.exp(0.5 - 2 * table.a))
    return table.assign(y=table.a + table.b + table.t + rng.lognormal(0, 1.2, n))


@pytest.mark.heavy
def test_subgroups_keep_their_level_under_weak_overlap_and_skewed_noise():
    models = QUICK | {"outcome_model": LinearRegression(), "threads": 1, "estimand": "ATE"}
    fits = (match(skewed(seed).assign(high=lambda t: t.a > 0), **models) for seed in range(300))
    p_values = [fit.by(name).p_difference.iloc[0] for fit in fits for name in ("a", "high")]
    assert np.mean(np.array(p_values) < 0.05) <= 0.065


def test_questions_out_of_scope_get_the_tool_that_answers_them(table):
    for options, advice in (
        ({"estimand": "LATE"}, "ivreg"),
        ({"instrument": "d"}, "ivreg"),
        ({"antiexact": ["d"]}, "MatchIt can"),
        ({"estimator": "did"}, "difference-in-differences"),
        ({"treatment": "e"}, "continuous dose"),
        ({"estimand": "CATE"}, "cate"),
        ({"method": "full"}, "MatchIt has full"),
    ):
        with pytest.raises(InputError, match=advice) as refusal:
            match(table, **options)
        assert "Did you mean" not in str(refusal.value)


def test_a_report_under_the_name_of_another_format_is_refused(fit, tmp_path):
    with pytest.raises(InputError, match="HTML"):
        fit.report(tmp_path / "x.docx")
    assert not list(tmp_path.iterdir())


def test_every_summary_prints_under_cp1252(table):
    fit = match(table, **PAIRS, propensity_caliper=0.2, outcome_model=Ridge())
    history, trial = history_and_trial(rare=False)
    out = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    print(fit, fit.heterogeneity(), history, design(table), file=out)
    print(cfmatch.trial_cate(trial, history, treatment="t"), file=out)
    print(fit.sensitivity(), file=out, flush=True)
    assert b"Rosenbaum" in out.buffer.getvalue()
